//! Reaching the server: TLS, the pool, the schema, the listening connection, and errors that hold no password.

use std::{
    collections::BTreeSet,
    error::Error as _,
    sync::{Arc, Weak},
    time::Duration,
};

use deadpool_postgres::{Manager, Pool, PoolError};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_postgres::{AsyncMessage, Config, error::SqlState};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{
    StoreError, StoreErrorKind as Kind, WorkerId,
    store::{FORMAT, StoreResult, check_format},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const RECONNECT_PAUSE: Duration = Duration::from_millis(500);

/// Any number that other programs are unlikely to lock: "SUBA".
const SCHEMA_LOCK: i64 = 0x5355_4241;

pub(super) fn configure(url: &str, read_only: bool) -> StoreResult<(Config, MakeRustlsConnect)> {
    // The parser's own message can quote a part of the password.
    let malformed = "the PostgreSQL URL is malformed; write postgres://user:password@host:port/database, percent-encode \
                     special characters, and use an sslmode of disable, prefer or require";
    let mut config: Config = url.parse().map_err(|_| StoreError::new(Kind::Other, malformed))?;
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    if config.get_application_name().is_none() {
        config.application_name("subagents");
    }
    if read_only {
        config.options(format!("{} -c default_transaction_read_only=on", config.get_options().unwrap_or_default()));
    }
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let tls = rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .map_err(|error| StoreError::new(Kind::Other, error))?;
    Ok((config, MakeRustlsConnect::new(tls.with_root_certificates(roots).with_no_client_auth())))
}

pub(super) fn pool(config: Config, tls: MakeRustlsConnect, size: usize) -> StoreResult<Pool> {
    let builder = Pool::builder(Manager::new(config, tls)).runtime(deadpool_postgres::Runtime::Tokio1);
    let builder = builder.max_size(size).create_timeout(Some(CONNECT_TIMEOUT * 2));
    builder.build().map_err(|error| StoreError::new(Kind::Other, error))
}

/// Checks the schema, and creates it if `create` allows. Workers that start together take turns.
pub(super) async fn migrate(pool: &Pool, create: bool) -> StoreResult<()> {
    let mut client = pool.get().await.map_err(pool_error)?;
    let tx = client.transaction().await.map_err(sql_error)?;
    if create {
        tx.execute("SELECT pg_advisory_xact_lock($1)", &[&SCHEMA_LOCK]).await.map_err(sql_error)?;
    }
    let sql =
        "SELECT count(*), count(*) FILTER (WHERE tablename = 'format') FROM pg_tables WHERE schemaname = 'subagents'";
    let tables = tx.query_one(sql, &[]).await.map_err(sql_error)?;
    match (tables.get::<_, i64>(0), tables.get::<_, i64>(1)) {
        (0, _) if create => {
            let sql = format!("{} INSERT INTO subagents.format VALUES ({FORMAT})", include_str!("schema.sql"));
            tx.batch_execute(&sql).await.map_err(sql_error)?;
        }
        (0, _) => return Err(StoreError::new(Kind::NotFound, "this database has no `subagents` schema")),
        (_, 0) => return Err(StoreError::new(Kind::NotAStore, "the schema `subagents` has another program's tables")),
        _ => {
            let row = tx.query_one("SELECT version FROM subagents.format", &[]).await.map_err(sql_error)?;
            check_format("the schema `subagents`", row.try_get(0).map_err(sql_error)?)?;
        }
    }
    tx.commit().await.map_err(sql_error)
}

/// Rings `bell` for each notification that is for everyone or for one of `workers`, until the store is dropped.
pub(super) async fn listen(
    config: Config,
    tls: MakeRustlsConnect,
    bell: watch::Sender<()>,
    workers: Weak<Mutex<BTreeSet<WorkerId>>>,
) {
    let is_for_us = |whom: &str| match (whom.parse(), workers.upgrade()) {
        (Ok(worker), Some(workers)) => workers.lock().contains(&worker),
        _ => true,
    };
    loop {
        if let Ok((client, mut connection)) = config.connect(tls.clone()).await {
            let subscribe = async {
                // What was sent while nobody listened is found by this first poll.
                let _ = client.batch_execute("LISTEN subagents").await;
                bell.send_replace(());
            };
            let receive = async {
                while let Some(Ok(message)) = std::future::poll_fn(|cx| connection.poll_message(cx)).await {
                    if matches!(message, AsyncMessage::Notification(hint) if is_for_us(hint.payload())) {
                        bell.send_replace(());
                    }
                }
                drop(connection);
            };
            tokio::join!(subscribe, receive);
        }
        tokio::time::sleep(RECONNECT_PAUSE).await;
    }
}

pub(super) fn pool_error(error: PoolError) -> StoreError {
    match error {
        PoolError::Backend(error) => sql_error(error),
        other => StoreError::new(Kind::Unavailable, format!("PostgreSQL: {other}")),
    }
}

pub(super) fn sql_error(error: tokio_postgres::Error) -> StoreError {
    let Some(server) = error.as_db_error() else {
        let cause = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
        if cause.contains("invalid peer certificate") {
            let remedy = "name its certificate authority's file in SSL_CERT_FILE, or add sslmode=disable on a network that you trust";
            return StoreError::new(Kind::Denied, format!("PostgreSQL: {error}{cause}; {remedy}"));
        }
        let kind = if cause.contains("password missing") { Kind::Denied } else { Kind::Unavailable };
        return StoreError::new(kind, format!("PostgreSQL: {error}{cause}"));
    };
    let kind = match server.code() {
        &SqlState::DISK_FULL => Kind::Full,
        &SqlState::READ_ONLY_SQL_TRANSACTION => Kind::ReadOnly,
        &SqlState::INVALID_CATALOG_NAME => Kind::NotFound,
        &SqlState::INSUFFICIENT_PRIVILEGE => Kind::Denied,
        code => match code.code().get(..2) {
            Some("28") => Kind::Denied,
            Some("08" | "40" | "53" | "55" | "57") => Kind::Unavailable,
            _ => Kind::Other,
        },
    };
    StoreError::new(kind, format!("PostgreSQL: {}", server.message()))
}
