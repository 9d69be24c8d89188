//! Never filling the disk to its last byte, and freeing space on one that is nearly full.
//!
//! Deleting needs room too: it goes through the log, and the log can only be emptied if the file has room to grow.

use std::{io, path::Path};

use rusqlite::{Connection, OptionalExtension};

use super::{
    columns::number_at,
    error::{DbError, DbResult},
};

/// A commit leaves this much free, so that the store can still be opened and pruned.
const RESERVE_BYTES: u64 = 256 << 10;
const MOST_ROWS_DELETED_AT_ONCE: i64 = 1 << 16;

/// Each table that has rows of a tree, with the columns that identify a row in it.
const TABLES_OF_A_TREE: [(&str, &str); 5] = [
    ("recent", "weight"),
    ("pages", "page"),
    ("marks", "tree, agent, last"),
    ("agents", "tree, agent"),
    ("snapshots", "rowid"),
];

/// Fails if the open transaction would leave less than the reserve. Call it at the end of the transaction.
pub(super) fn check_room(db: &Connection, path: &Path) -> DbResult<()> {
    let Some(free) = free_bytes(path) else { return Ok(()) };
    let read_number = |pragma: &str| db.prepare_cached(pragma)?.query_row([], |row| number_at(row, 0));
    let new_size = read_number("PRAGMA page_count")?.saturating_mul(read_number("PRAGMA page_size")?);
    // Each new page is written twice, to the log and later to the file.
    let fits = |growth: u64| free >= growth.saturating_mul(2).saturating_add(RESERVE_BYTES);
    // If even the whole store would fit again, the file's present size need not be asked for.
    if fits(new_size) || fits(new_size.saturating_sub(path.metadata()?.len())) {
        return Ok(());
    }
    let remedy = "too little room is left; free some space, or remove trees with `prune` or `delete`";
    Err(io::Error::new(io::ErrorKind::StorageFull, remedy).into())
}

/// By how much the store can still grow, as [`check_room`] counts.
pub(super) fn room(path: &Path) -> Option<u64> {
    Some(free_bytes(path)?.saturating_sub(RESERVE_BYTES) / 2)
}

#[cfg(unix)]
fn free_bytes(path: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(path).ok()?;
    // Some file systems report no size at all.
    if disk.f_blocks == 0 {
        return None;
    }
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

#[cfg(not(unix))]
fn free_bytes(_: &Path) -> Option<u64> {
    None
}

/// Moves the log into the file, and gives the log's space back. An error is ignored, since the next write will
/// meet the same error.
pub(super) fn empty_log(db: &Connection) {
    let _ = db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
}

/// Deletes the rows of removed trees, in transactions as large as the disk has room for.
pub(super) fn delete_removed_trees(db: &Connection) -> DbResult<()> {
    let mut rows_at_once = MOST_ROWS_DELETED_AT_ONCE;
    let mut log_is_empty = false;
    while let Some(tree) = db.query_row("SELECT tree FROM removed", [], |row| row.get(0)).optional()? {
        let Err(error) = delete_some_rows(db, tree, rows_at_once) else {
            log_is_empty = false;
            continue;
        };
        // On a full disk, the first remedy is to empty the log. If that was not enough, the transactions get smaller.
        let has_no_remedy_left = log_is_empty && rows_at_once <= 1;
        if !error.is_disk_full() || has_no_remedy_left {
            return Err(error);
        }
        if log_is_empty {
            rows_at_once /= 4;
        }
        empty_log(db);
        log_is_empty = true;
    }
    Ok(())
}

/// Deletes at most `limit` of the tree's rows from each table. Once none are left, the tree leaves the table `removed`.
fn delete_some_rows(db: &Connection, tree: i64, limit: i64) -> DbResult<()> {
    let transaction = db.unchecked_transaction()?;
    let mut deleted = 0;
    for (table, key) in TABLES_OF_A_TREE {
        let sql = format!("DELETE FROM {table} WHERE ({key}) IN (SELECT {key} FROM {table} WHERE tree = ?1 LIMIT ?2)");
        deleted += transaction.prepare_cached(&sql)?.execute([tree, limit])?;
    }
    if deleted == 0 {
        transaction.execute("DELETE FROM removed WHERE tree = ?1", [tree])?;
    }
    transaction.commit()?;
    Ok(())
}

/// Shrinks the file, if the disk has room for a copy. If not, the file's free pages are used again all the same.
pub(super) fn shrink(db: &Connection) -> DbResult<()> {
    empty_log(db);
    let result = db.execute_batch("VACUUM").map_err(DbError::from);
    empty_log(db);
    match result {
        Err(error) if error.is_disk_full() => Ok(()),
        result => result,
    }
}
