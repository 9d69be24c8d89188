//! Giving each transaction the settings that the store relies on, whatever the database's defaults are.
//!
//! The statements are written for `read committed`, and a commit must be on disk when it is acknowledged. A pooler
//! lets no session keep a setting. So where a default does not fit, each statement goes out between a `BEGIN` and a
//! `COMMIT`, in the same round trip.

use std::time::Duration;

use tokio_postgres::{
    Client, Error, Row,
    types::{ToSql, Type},
};

/// An SQL expression that makes its transaction wait for the disk. A setting that waits for replicas too is kept.
pub const MAKE_DURABLE: &str = "set_config('synchronous_commit', \
    coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), true)";

/// A query for whether a statement on its own has both settings.
pub const DEFAULTS_FIT: &str = "SELECT current_setting('synchronous_commit') <> 'off' \
    AND current_setting('default_transaction_isolation') IN ('read committed', 'read uncommitted')";

/// Runs one statement with both settings. Should this process be paused before its `COMMIT` is sent, the server ends
/// the transaction after `idle_limit`, so that its locks hold nobody up for good.
pub async fn query_with_settings(
    client: &Client,
    idle_limit: Duration,
    sql: &str,
    params: &[(&(dyn ToSql + Sync), Type)],
) -> Result<Vec<Row>, Error> {
    let begin = format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = {}; SELECT {MAKE_DURABLE}",
        idle_limit.as_millis()
    );
    // Each statement is sent when its future is first polled, so they go out in this order.
    // After an error, the `COMMIT` rolls back.
    let (begun, rows, committed) = tokio::join!(
        biased;
        client.batch_execute(&begin),
        client.query_typed(sql, params),
        client.batch_execute("COMMIT"),
    );
    begun?;
    let rows = rows?;
    committed?;
    Ok(rows)
}
