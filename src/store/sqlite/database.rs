//! An open store file: its two connections, and running a transaction on it. Everything here blocks its thread.

use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rusqlite::{Connection, TransactionBehavior};

use super::{error::DbResult, file::FileIdentity, locks::WorkerLocks, open, space};
use crate::store::opening::OpenMode;

#[derive(Debug)]
pub(super) struct Database {
    pub path: PathBuf,
    pub identity: FileIdentity,
    // The reader is dropped first, so that the writer is the last to close and can remove the log.
    pub reader: Mutex<Connection>,
    pub writer: Mutex<Connection>,
    pub locks: WorkerLocks,
}

impl Database {
    pub fn open(path: &Path, mode: OpenMode) -> DbResult<Self> {
        // The writer connects first, because it creates or upgrades the store.
        let writer = Mutex::new(open::connect(path, mode)?);
        let reader = Mutex::new(open::connect(path, OpenMode::ReadOnly)?);
        let identity = FileIdentity::of(path)?;
        let locks = WorkerLocks::beside(path)?;
        Ok(Self { path: path.into(), identity, reader, writer, locks })
    }

    /// Runs `job` in a transaction that writes.
    ///
    /// On a full disk the log may be what takes the room, so the log is emptied and the job is tried once more.
    pub fn transact<T>(&self, job: impl Fn(&Connection) -> DbResult<T>) -> DbResult<T> {
        let mut writer = self.writer.lock();
        match transact_once(&mut writer, &job) {
            Err(error) if error.is_disk_full() => space::empty_log(&writer),
            result => return result,
        }
        let result = transact_once(&mut writer, &job);
        if result.is_err() {
            space::empty_log(&writer);
        }
        result
    }

    /// Copies the log into the file. SQLite does that by itself only when the last connection closes, and not if that
    /// connection is read-only. This waits for nobody, and if it fails the log still holds everything.
    pub fn checkpoint(&self) {
        let _ = self.writer.lock().execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.checkpoint();
    }
}

fn transact_once<T>(writer: &mut Connection, job: impl Fn(&Connection) -> DbResult<T>) -> DbResult<T> {
    let transaction = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let value = job(&transaction)?;
    transaction.commit()?;
    Ok(value)
}
