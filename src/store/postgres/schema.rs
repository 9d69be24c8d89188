//! Checking the schema, and creating or upgrading it.

use deadpool_postgres::{Pool, Transaction};
use tokio_postgres::{IsolationLevel, Row, error::SqlState};

use super::{
    connection::transactions::MAKE_DURABLE,
    error::{pool_error, sql_error},
};
use crate::{
    StoreError, StoreErrorKind,
    store::{
        FORMAT, StoreResult,
        opening::{OpenMode, check_not_newer, check_readable_without_upgrade, in_use_by_older_release},
    },
};

/// Any number will do that other programs are unlikely to lock. These bytes spell "SUBA".
const SCHEMA_LOCK: i64 = 0x5355_4241;
/// How errors name the store.
const PLACE: &str = "the schema `subagents`";

/// Each migration makes its format from the one before it. A new schema goes through all of them.
const MIGRATIONS: [&str; FORMAT as usize] = [
    concat!(include_str!("format-1.sql"), "INSERT INTO subagents.format VALUES (1)"),
    // The two large statements are functions, so that the server keeps their plans even behind a pooler.
    concat!(include_str!("format-2.sql"), include_str!("commit.sql"), include_str!("poll.sql")),
    include_str!("format-3.sql"),
];

/// Checks the schema, and creates or upgrades it as far as `mode` allows. All of it is one transaction, and processes
/// that start together take turns.
pub(super) async fn prepare(pool: &Pool, mode: OpenMode) -> StoreResult<()> {
    let mut client = pool.get().await.map_err(pool_error)?;
    // At a stricter level, the transaction would not see a schema that was made while it waited for the lock.
    let builder = client.build_transaction().isolation_level(IsolationLevel::ReadCommitted);
    let transaction = builder.start().await.map_err(sql_error)?;
    if mode != OpenMode::ReadOnly {
        execute(&transaction, &format!("SELECT pg_advisory_xact_lock({SCHEMA_LOCK}), {MAKE_DURABLE}")).await?;
    }

    match (mode, stored_format(&transaction).await?) {
        (OpenMode::Create, None) => create(&transaction).await?,
        (OpenMode::Existing | OpenMode::ReadOnly, None) => {
            return Err(StoreError::new(StoreErrorKind::NotFound, "this database has no `subagents` schema"));
        }
        (OpenMode::ReadOnly, Some(format)) => check_readable_without_upgrade(PLACE, format)?,
        (OpenMode::Create | OpenMode::Existing, Some(format)) => {
            if format < FORMAT.into() {
                upgrade(&transaction, format).await?;
            }
        }
    }
    transaction.commit().await.map_err(sql_error)
}

/// The store's format, or `None` if the schema is missing or empty. Another program's schema, or a newer format, is an
/// error.
async fn stored_format(transaction: &Transaction<'_>) -> StoreResult<Option<i64>> {
    let tables = select(transaction, "SELECT tablename::text FROM pg_tables WHERE schemaname = 'subagents'").await?;
    if tables.is_empty() {
        return Ok(None);
    }
    let not_ours = || StoreError::new(StoreErrorKind::NotAStore, format!("{PLACE} has another program's tables"));
    let is_format_table = |table: &Row| table.try_get::<_, &str>(0).is_ok_and(|name| name == "format");
    if !tables.iter().any(is_format_table) {
        return Err(not_ours());
    }
    let versions = select(transaction, "SELECT version FROM subagents.format").await?;
    let format: i64 = versions.first().and_then(|row| row.try_get(0).ok()).ok_or_else(not_ours)?;
    check_not_newer(PLACE, format)?;
    Ok(Some(format))
}

async fn create(transaction: &Transaction<'_>) -> StoreResult<()> {
    // `IF NOT EXISTS` would need the right to create schemas, which a role that was given this one may lack.
    if select(transaction, "SELECT FROM pg_namespace WHERE nspname = 'subagents'").await?.is_empty() {
        let remedy = "have an administrator run: CREATE SCHEMA subagents AUTHORIZATION your_role";
        transaction.batch_execute("CREATE SCHEMA subagents").await.map_err(|error| match error.as_db_error() {
            Some(refusal) if *refusal.code() == SqlState::INSUFFICIENT_PRIVILEGE => {
                StoreError::new(StoreErrorKind::Denied, format!("PostgreSQL: {}; {remedy}", refusal.message()))
            }
            _ => sql_error(error),
        })?;
    }
    migrate(transaction, 0).await
}

async fn upgrade(transaction: &Transaction<'_>, old_format: i64) -> StoreResult<()> {
    // With this lock, no worker can join between the count and the commit.
    execute(transaction, "LOCK subagents.workers IN EXCLUSIVE MODE").await?;
    let live_workers = select(transaction, "SELECT FROM subagents.live").await?.len();
    if live_workers > 0 {
        let workers = format!("live workers: {live_workers}; a killed one counts until its lease ends");
        return Err(in_use_by_older_release(PLACE, old_format, &workers));
    }
    migrate(transaction, old_format).await
}

/// Runs the migrations that follow `old_format`, which is 0 for a new schema.
async fn migrate(transaction: &Transaction<'_>, old_format: i64) -> StoreResult<()> {
    for (format, migration) in (1..).zip(MIGRATIONS) {
        if format > old_format {
            execute(transaction, migration).await?;
        }
    }
    Ok(())
}

async fn execute(transaction: &Transaction<'_>, sql: &str) -> StoreResult<()> {
    transaction.batch_execute(sql).await.map_err(sql_error)
}

async fn select(transaction: &Transaction<'_>, sql: &str) -> StoreResult<Vec<Row>> {
    transaction.query_typed(sql, &[]).await.map_err(sql_error)
}
