//! [`SqliteStore`], which runs each method of the [`Store`] trait on a thread that may block.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use rusqlite::Connection;
use tokio::sync::watch;

use super::{
    database::Database,
    error::DbResult,
    locks::WorkerLocks,
    space,
    statements::{commit, gates, mail, reads, roots, workers},
};
use crate::{
    AgentId, StoreError, StoreErrorKind, Timestamp, WorkerId,
    store::{Lease, Mail, Page, Poll, RootEntry, Store, StoreResult, StoredGate, Write, opening::OpenMode},
};

/// A store in one SQLite file, in WAL mode with `synchronous=FULL`.
///
/// Any number of processes on one machine can share the file. Each tree has one owner among them, and a dead
/// owner's trees are free at once. The file must not be on a network file system.
///
/// A new store's files can be read by their owner alone. Once the file is deleted or moved, every call fails.
#[derive(Clone, Debug)]
pub struct SqliteStore {
    database: Arc<Database>,
}

impl SqliteStore {
    /// Opens the store at `path`, creates it if there is no such file, and upgrades it if it has an older format.
    ///
    /// # Errors
    /// The file is not a store, has a newer format or is in use by an older release,
    /// its folder is missing or read-only, or the disk is full.
    /// The file is then left as it was.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        Self::open_as(path.as_ref(), OpenMode::Create)
    }

    /// Like [`open`](Self::open), but does not create the store.
    ///
    /// # Errors
    /// As for `open`, or the file is missing.
    pub fn open_existing(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        Self::open_as(path.as_ref(), OpenMode::Existing)
    }

    /// Opens an existing store for an [`Observer`](crate::observe::Observer). Every write fails.
    ///
    /// # Errors
    /// The file is missing, is not a store, or has a newer format. A store of format 1 is an error of the kind
    /// [`ReadOnly`](StoreErrorKind::ReadOnly), until [`open_existing`](Self::open_existing) has upgraded it.
    pub fn open_read_only(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        Self::open_as(path.as_ref(), OpenMode::ReadOnly)
    }

    fn open_as(path: &Path, mode: OpenMode) -> StoreResult<Self> {
        let database = Database::open(path, mode).map_err(|error| error.into_store_error(path))?;
        Ok(Self { database: Arc::new(database) })
    }

    /// Runs `job` on a thread that may block. If the file is gone afterwards, that is the error, whatever the job gave.
    async fn blocking<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Database) -> DbResult<T> + Send + 'static,
    ) -> StoreResult<T> {
        let database = self.database.clone();
        let task = tokio::task::spawn_blocking(move || {
            let result = job(&database);
            database.identity.check()?;
            result.map_err(|error| error.into_store_error(&database.path))
        });
        task.await.map_err(|error| StoreError::new(StoreErrorKind::Other, error))?
    }

    async fn read<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Connection, &WorkerLocks) -> DbResult<T> + Send + 'static,
    ) -> StoreResult<T> {
        self.blocking(|database| job(&database.reader.lock(), &database.locks)).await
    }

    /// Runs `job` in a transaction. On a full disk it may be run twice.
    async fn write<T: Send + 'static>(
        &self,
        job: impl Fn(&Connection, &WorkerLocks) -> DbResult<T> + Send + 'static,
    ) -> StoreResult<T> {
        self.blocking(move |database| database.transact(|db| job(db, &database.locks))).await
    }
}

#[async_trait]
impl Store for SqliteStore {
    fn now(&self) -> Timestamp {
        SystemTime::now().into()
    }

    fn lease(&self) -> Option<Duration> {
        None
    }

    fn doorbell(&self) -> Option<watch::Receiver<()>> {
        None
    }

    fn is_in_process(&self) -> bool {
        false
    }

    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }

    fn file(&self) -> Option<&Path> {
        Some(&self.database.path)
    }

    fn room(&self) -> Option<u64> {
        space::room(&self.database.path)
    }

    async fn join(&self) -> StoreResult<WorkerId> {
        let worker = WorkerId::generate();
        if let Err(error) = self.write(move |db, locks| workers::join(db, locks, worker)).await {
            self.database.locks.remove(worker);
            return Err(error);
        }
        Ok(worker)
    }

    async fn renew(&self, worker: WorkerId) -> StoreResult<bool> {
        self.read(move |db, locks| locks.is_alive(db, worker)).await
    }

    async fn leave(&self, worker: WorkerId) -> StoreResult<()> {
        // The lock is removed first, because that frees the trees even if the database cannot be written.
        self.database.locks.remove(worker);
        self.write(move |db, locks| workers::remove(db, locks, worker)).await?;
        // The process may end before the last handle on the store is dropped.
        self.blocking(|database| {
            database.checkpoint();
            Ok(())
        })
        .await
    }

    async fn dead(&self, workers: Vec<WorkerId>) -> StoreResult<Vec<WorkerId>> {
        self.read(|db, locks| workers::dead(db, locks, workers)).await
    }

    async fn create_root(&self, name: &str) -> StoreResult<AgentId> {
        let name = name.to_owned();
        let now = self.now();
        self.write(move |db, _| roots::create(db, &name, now)).await
    }

    async fn roots(&self, only: Option<AgentId>) -> StoreResult<Vec<RootEntry>> {
        self.read(move |db, locks| roots::list(db, locks, only)).await
    }

    async fn claim(&self, root: AgentId, worker: WorkerId) -> StoreResult<Option<Lease>> {
        self.write(move |db, locks| roots::claim(db, locks, root, worker)).await
    }

    async fn release(&self, lease: Lease) -> StoreResult<()> {
        self.write(move |db, _| roots::release(db, lease)).await
    }

    async fn commit(&self, writes: Vec<Write>) -> StoreResult<Vec<AgentId>> {
        self.blocking(move |database| {
            database.transact(|db| {
                let refused = commit::write_all(db, &database.locks, &writes)?;
                space::check_room(db, &database.path)?;
                Ok(refused)
            })
        })
        .await
    }

    async fn pages(&self, root: AgentId, after: u64, limit: usize) -> StoreResult<Vec<Page>> {
        self.read(move |db, _| reads::pages(db, root, after, limit)).await
    }

    async fn journal(&self, root: AgentId, agent: AgentId, after: u64, limit: usize) -> StoreResult<Vec<Page>> {
        self.read(move |db, _| reads::journal(db, root, agent, after, limit)).await
    }

    async fn rows_from(&self, root: AgentId, from: AgentId, limit: usize) -> StoreResult<Vec<(AgentId, Vec<u8>)>> {
        self.read(move |db, _| reads::status_rows(db, root, from, limit)).await
    }

    async fn summaries(&self, only: Option<AgentId>) -> StoreResult<Vec<(AgentId, Vec<u8>)>> {
        self.read(move |db, _| roots::summaries(db, only)).await
    }

    async fn snapshot(&self, root: AgentId, parts: Vec<u64>) -> StoreResult<Vec<(u64, Vec<u8>)>> {
        self.read(move |db, _| reads::snapshot(db, root, parts)).await
    }

    async fn search(&self, digits: &str, limit: usize) -> StoreResult<Vec<(AgentId, AgentId)>> {
        let digits = digits.to_owned();
        self.read(move |db, _| reads::search(db, &digits, limit)).await
    }

    async fn post(&self, from: WorkerId, calls: Vec<(AgentId, Vec<u8>)>) -> StoreResult<()> {
        self.write(move |db, _| mail::post_calls(db, from, &calls)).await
    }

    async fn poll(&self, poll: Poll) -> StoreResult<Mail> {
        let Poll { worker, read, in_hand, .. } = poll;
        if !read.is_empty() {
            self.write(move |db, _| mail::delete(db, &read)).await?;
        }
        self.read(move |db, locks| mail::read(db, locks, worker, &in_hand)).await
    }

    async fn remove(&self, root: AgentId, position: u64) -> StoreResult<bool> {
        let is_removed = self.write(move |db, locks| roots::remove(db, locks, root, position)).await?;
        self.blocking(|database| space::delete_removed_trees(&database.writer.lock())).await?;
        Ok(is_removed)
    }

    async fn compact(&self) -> StoreResult<()> {
        self.blocking(|database| space::shrink(&database.writer.lock())).await
    }

    async fn gate(&self, name: &str) -> StoreResult<Option<StoredGate>> {
        let name = name.to_owned();
        self.read(move |db, _| gates::read(db, &name)).await
    }

    async fn swap_gate(&self, name: &str, version: u64, body: Vec<u8>) -> StoreResult<bool> {
        let name = name.to_owned();
        self.write(move |db, _| gates::swap(db, &name, version, &body)).await
    }
}
