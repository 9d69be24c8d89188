//! Never filling the disk to its last byte, and freeing space on one that is nearly full.
//!
//! Deleting needs room too: it goes through the log, and the log can only be emptied if the file has room to grow.

use std::{io, path::Path};

use rusqlite::{Connection, OptionalExtension};

use super::fault::Fault;

/// What a commit leaves free, so that the store can still be opened and pruned.
const RESERVE_BYTES: u64 = 256 << 10;

/// Call this at the end of a transaction. Each new page is written twice, to the log and later to the file.
pub(super) fn check_room(db: &Connection, path: &Path) -> Result<(), Fault> {
    let Some(free) = free_bytes(path) else { return Ok(()) };
    let number = |pragma: &str| db.prepare_cached(pragma)?.query_row([], |row| row.get(0).map(i64::cast_unsigned));
    let size = number("PRAGMA page_count")?.saturating_mul(number("PRAGMA page_size")?);
    let fits = |growth: u64| free >= growth.saturating_mul(2).saturating_add(RESERVE_BYTES);
    if fits(size) || fits(size.saturating_sub(path.metadata()?.len())) {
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
    // Some file systems report no size at all.
    let disk = rustix::fs::statvfs(path).ok().filter(|disk| disk.f_blocks > 0)?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

#[cfg(not(unix))]
fn free_bytes(_: &Path) -> Option<u64> {
    None
}

/// Moves the log into the file, and gives the log's space back. Whatever stops that will stop the next write too.
pub(super) fn empty_log(db: &Connection) {
    let _ = db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
}

/// Deletes the rows of removed trees, in transactions as large as the disk has room for.
pub(super) fn sweep(db: &Connection) -> Result<(), Fault> {
    let mut rows_at_once = 1 << 16;
    let mut log_was_empty = false;
    while let Some(tree) = db.query_row("SELECT tree FROM removed", [], |row| row.get::<_, i64>(0)).optional()? {
        match sweep_some(db, tree, rows_at_once) {
            Ok(()) => log_was_empty = false,
            Err(fault) if fault.is_disk_full() && (rows_at_once > 1 || !log_was_empty) => {
                if log_was_empty {
                    rows_at_once /= 4;
                }
                empty_log(db);
                log_was_empty = true;
            }
            Err(fault) => return Err(fault),
        }
    }
    Ok(())
}

fn sweep_some(db: &Connection, tree: i64, most: i64) -> Result<(), Fault> {
    let tx = db.unchecked_transaction()?;
    let mut deleted = 0;
    for (table, key) in [
        ("recent", "weight"),
        ("pages", "page"),
        ("marks", "tree, agent, last"),
        ("agents", "tree, agent"),
        ("snapshots", "rowid"),
    ] {
        let sql = format!("DELETE FROM {table} WHERE ({key}) IN (SELECT {key} FROM {table} WHERE tree = ?1 LIMIT ?2)");
        deleted += tx.prepare_cached(&sql)?.execute([tree, most])?;
    }
    if deleted == 0 {
        tx.execute("DELETE FROM removed WHERE tree = ?1", [tree])?;
    }
    Ok(tx.commit()?)
}

/// Shrinks the file, if the disk has room for a copy. If not, its free pages are used again all the same.
pub(super) fn shrink(db: &Connection) -> Result<(), Fault> {
    empty_log(db);
    let shrunk = db.execute_batch("VACUUM").map_err(Fault::from);
    empty_log(db);
    shrunk.or_else(|fault| if fault.is_disk_full() { Ok(()) } else { Err(fault) })
}
