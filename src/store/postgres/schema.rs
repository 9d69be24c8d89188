//! Checking the schema, and creating or upgrading it.

use deadpool_postgres::{Pool, Transaction};
use tokio_postgres::{IsolationLevel, Row};

use super::{
    error::{pool_error, sql_error},
    transactions::MAKE_DURABLE,
};
use crate::{
    StoreError, StoreErrorKind as Kind,
    store::{FORMAT, StoreResult, check_format, in_use_by_older_release},
};

/// Any number that other programs are unlikely to lock: "SUBA".
const SCHEMA_LOCK: i64 = 0x5355_4241;
/// The two large statements are functions, so that the server keeps their plans even behind a pooler.
const FORMAT_2: &str = concat!(include_str!("format-2.sql"), include_str!("commit.sql"), include_str!("poll.sql"));
const PLACE: &str = "the schema `subagents`";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mode {
    Create,
    Existing,
    ReadOnly,
}

/// One transaction. Processes that start together take turns.
pub(super) async fn prepare(pool: &Pool, mode: Mode) -> StoreResult<()> {
    let mut client = pool.get().await.map_err(pool_error)?;
    // At a stricter level, it would not see the schema that another has made while it waited for the lock.
    let tx = client.build_transaction().isolation_level(IsolationLevel::ReadCommitted);
    let tx = tx.start().await.map_err(sql_error)?;
    if mode != Mode::ReadOnly {
        run(&tx, &format!("SELECT pg_advisory_xact_lock({SCHEMA_LOCK}), {MAKE_DURABLE}")).await?;
    }
    match (format(&tx).await?, mode) {
        (None, Mode::Create) => create(&tx).await?,
        (None, _) => return Err(StoreError::new(Kind::NotFound, "this database has no `subagents` schema")),
        (Some(format), Mode::Create | Mode::Existing) if format < FORMAT.into() => upgrade(&tx, format).await?,
        (Some(format), _) => check_format(PLACE, format)?,
    }
    tx.commit().await.map_err(sql_error)
}

/// `None` if the schema is missing or empty.
async fn format(tx: &Transaction<'_>) -> StoreResult<Option<i64>> {
    let tables = rows(tx, "SELECT tablename::text FROM pg_tables WHERE schemaname = 'subagents'").await?;
    if tables.is_empty() {
        return Ok(None);
    }
    let not_ours = || StoreError::new(Kind::NotAStore, format!("{PLACE} has another program's tables"));
    if !tables.iter().any(|table| table.try_get::<_, &str>(0).is_ok_and(|name| name == "format")) {
        return Err(not_ours());
    }
    let version = rows(tx, "SELECT version FROM subagents.format").await?;
    version.first().and_then(|row| row.try_get(0).ok()).map(Some).ok_or_else(not_ours)
}

async fn create(tx: &Transaction<'_>) -> StoreResult<()> {
    // `IF NOT EXISTS` would need the right to create schemas, which a role that was given this one may lack.
    if rows(tx, "SELECT FROM pg_namespace WHERE nspname = 'subagents'").await?.is_empty() {
        let remedy = "have an administrator run: CREATE SCHEMA subagents AUTHORIZATION your_role";
        tx.batch_execute("CREATE SCHEMA subagents").await.map_err(|error| match error.as_db_error() {
            Some(refusal) if refusal.code().code() == "42501" => {
                StoreError::new(Kind::Denied, format!("PostgreSQL: {}; {remedy}", refusal.message()))
            }
            _ => sql_error(error),
        })?;
    }
    run(tx, include_str!("format-1.sql")).await?;
    run(tx, "INSERT INTO subagents.format VALUES (1)").await?;
    run_steps_after(tx, 1).await
}

async fn upgrade(tx: &Transaction<'_>, found: i64) -> StoreResult<()> {
    // No worker can join between the count and the commit.
    run(tx, "LOCK subagents.workers IN EXCLUSIVE MODE").await?;
    let live = rows(tx, "SELECT FROM subagents.live").await?.len();
    if live > 0 {
        return Err(in_use_by_older_release(
            PLACE,
            found,
            &format!("live workers: {live}; a killed one counts until its lease ends"),
        ));
    }
    run_steps_after(tx, found).await
}

async fn run_steps_after(tx: &Transaction<'_>, found: i64) -> StoreResult<()> {
    for (format, statements) in [(2, FORMAT_2), (3, include_str!("format-3.sql"))] {
        if format > found {
            run(tx, statements).await?;
        }
    }
    Ok(())
}

async fn run(tx: &Transaction<'_>, sql: &str) -> StoreResult<()> {
    tx.batch_execute(sql).await.map_err(sql_error)
}

async fn rows(tx: &Transaction<'_>, sql: &str) -> StoreResult<Vec<Row>> {
    tx.query_typed(sql, &[]).await.map_err(sql_error)
}
