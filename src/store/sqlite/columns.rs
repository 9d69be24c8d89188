//! Converting between our values and SQLite's columns.

use rusqlite::{Connection, Params, Row};

use super::error::DbResult;
use crate::{AgentId, WorkerId};

/// Runs a query, and makes a value of each row with `read`.
pub(super) fn select<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
) -> DbResult<Vec<T>> {
    let mut statement = db.prepare_cached(sql)?;
    let values = statement.query_map(params, read)?.collect::<Result<_, _>>()?;
    Ok(values)
}

pub(super) fn agent_at(row: &Row<'_>, column: usize) -> rusqlite::Result<AgentId> {
    row.get(column).map(AgentId::from_bytes)
}

pub(super) fn worker_at(row: &Row<'_>, column: usize) -> rusqlite::Result<WorkerId> {
    row.get(column).map(WorkerId::from_bytes)
}

pub(super) fn number_at(row: &Row<'_>, column: usize) -> rusqlite::Result<u64> {
    row.get(column).map(i64::cast_unsigned)
}

/// Reads a row of two columns: an agent's id, and the bytes that are stored under it.
pub(super) fn agent_and_body(row: &Row<'_>) -> rusqlite::Result<(AgentId, Vec<u8>)> {
    Ok((agent_at(row, 0)?, row.get(1)?))
}

/// SQLite's integers are signed. A number that is too large for them becomes the largest one.
pub(super) fn to_integer(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
