//! The table `gates`.

use rusqlite::{Connection, params};

use crate::store::{
    StoredGate,
    sqlite::{
        columns::{number_at, select, to_integer},
        error::DbResult,
    },
};

pub fn read(db: &Connection, name: &str) -> DbResult<Option<StoredGate>> {
    let sql = "SELECT version, body FROM gates WHERE name = ?1";
    let mut gates = select(db, sql, [name], |row| Ok(StoredGate::new(number_at(row, 0)?, row.get(1)?)))?;
    Ok(gates.pop())
}

pub fn swap(db: &Connection, name: &str, version: u64, body: &[u8]) -> DbResult<bool> {
    let sql = match version {
        0 => "INSERT INTO gates VALUES (?1, ?2 + 1, ?3) ON CONFLICT DO NOTHING",
        _ => "UPDATE gates SET version = ?2 + 1, body = ?3 WHERE name = ?1 AND version = ?2",
    };
    let changed_rows = db.prepare_cached(sql)?.execute(params![name, to_integer(version), body])?;
    Ok(changed_rows == 1)
}
