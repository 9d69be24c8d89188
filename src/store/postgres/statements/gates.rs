//! The table `gates`.

use crate::store::{
    StoreResult, StoredGate,
    postgres::{
        columns::{get, number_at, to_bigint},
        connection::pool::TimeLimit,
        server::Server,
    },
};

pub async fn read(server: &Server, name: &str) -> StoreResult<Option<StoredGate>> {
    let sql = "SELECT version, body FROM subagents.gates WHERE name = $1";
    let rows = server.connections.query(TimeLimit::Short, sql, &[&name]).await?;
    let Some(row) = rows.first() else { return Ok(None) };
    Ok(Some(StoredGate::new(number_at(row, 0)?, get(row, 1)?)))
}

pub async fn swap(server: &Server, name: &str, version: u64, body: Vec<u8>) -> StoreResult<bool> {
    let sql = match version {
        0 => "INSERT INTO subagents.gates VALUES ($1, $2 + 1, $3) ON CONFLICT DO NOTHING RETURNING 1",
        _ => "UPDATE subagents.gates SET version = $2 + 1, body = $3 WHERE name = $1 AND version = $2 RETURNING 1",
    };
    let changed = server.write(TimeLimit::Short, sql, &[&name, &to_bigint(version), &body]).await?;
    Ok(!changed.is_empty())
}
