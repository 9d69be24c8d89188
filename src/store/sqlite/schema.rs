//! Finding the file's format, and creating or upgrading its tables.

use std::path::Path;

use rusqlite::{Connection, TransactionBehavior};

use super::{
    columns::{select, worker_at},
    error::DbResult,
    locks::{LockFile, WorkerLocks},
};
use crate::{
    StoreError, StoreErrorKind,
    store::{
        FORMAT,
        opening::{check_not_newer, in_use_by_older_release},
    },
};

/// These bytes spell "SUBA". They stand in the file's header.
const APPLICATION_ID: i64 = 0x5355_4241;
/// Each migration makes its format from the one before it. A new store goes through all of them.
const MIGRATIONS: [&str; FORMAT as usize] =
    [include_str!("format-1.sql"), include_str!("format-2.sql"), include_str!("format-3.sql")];

/// The store's format, or `None` for an empty file. Another program's database, or a newer format, is an error.
pub(super) fn format_of(db: &Connection, path: &Path) -> DbResult<Option<i64>> {
    let sql = "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version";
    let (application_id, format, tables): (i64, i64, i64) = db.query_row(sql, [], |row| row.try_into())?;
    if application_id == 0 && format == 0 && tables == 0 {
        return Ok(None);
    }
    if application_id != APPLICATION_ID {
        let detail = format!("{} is another program's database", path.display());
        return Err(StoreError::new(StoreErrorKind::NotAStore, detail).into());
    }
    check_not_newer(path.display(), format)?;
    Ok(Some(format))
}

/// Brings the file to this release's format in one transaction, which also keeps any worker from joining meanwhile.
pub(super) fn create_or_upgrade(db: &mut Connection, path: &Path) -> DbResult<()> {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let old_format = format_of(&transaction, path)?.unwrap_or(0);
    if old_format == i64::from(FORMAT) {
        // Another process was quicker.
        return Ok(());
    }
    if old_format == 0 {
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    } else {
        clear_older_workers(&transaction, path, old_format)?;
    }
    for (format, migration) in (1..).zip(MIGRATIONS) {
        if format > old_format {
            transaction.execute_batch(migration)?;
        }
    }
    transaction.pragma_update(None, "user_version", FORMAT)?;
    transaction.commit()?;
    Ok(())
}

/// Removes the lock files of the older release's workers. Fails if one of those workers is alive.
fn clear_older_workers(db: &Connection, path: &Path, format: i64) -> DbResult<()> {
    let locks = WorkerLocks::beside(path)?;
    for worker in select(db, "SELECT id FROM workers", [], |row| worker_at(row, 0))? {
        let is_alive = match format {
            // Format 1 does not store the descriptor by which `is_alive` finds a lock file that was deleted.
            1 => locks.inspect(worker)? == LockFile::Locked,
            _ => locks.is_alive(db, worker)?,
        };
        if is_alive {
            let holder = format!("the process that holds {}", locks.path(worker).display());
            return Err(in_use_by_older_release(path.display(), format, &holder).into());
        }
        locks.remove(worker);
    }
    Ok(())
}
