//! The store in one SQLite file.

mod commit;
mod fault;
mod file;
mod indexes;
mod locks;
mod open;
mod space;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, Params, Row, TransactionBehavior, params};
use tokio::sync::watch;

use self::{fault::Fault, file::Identity, locks::Locks, open::Mode};
use super::{
    FORMAT, Lease, Letter, Mail, Page, Poll, RootEntry, Store, StoreResult, StoredGate, Write, async_trait,
    no_such_root,
};
use crate::{AgentId, StoreError, StoreErrorKind, Timestamp, WorkerId};

/// A store in one SQLite file, in WAL mode with `synchronous=FULL`.
///
/// Any number of processes on one machine can share the file. Each tree has one owner among them, and a dead
/// owner's trees are free at once. The file must not be on a network file system.
///
/// A new store's files can be read by their owner alone. Once the file is deleted or moved, every call fails.
#[derive(Clone, Debug)]
pub struct SqliteStore {
    file: Arc<File>,
}

#[derive(Debug)]
struct File {
    path: PathBuf,
    identity: Identity,
    // Dropped first, so that the writer is the last to close and can remove the log.
    reader: Mutex<Connection>,
    writer: Mutex<Connection>,
    locks: Locks,
}

impl SqliteStore {
    /// Opens the store at `path`, creates it if there is no such file, and upgrades it if it has an older format.
    ///
    /// # Errors
    /// The file is not a store, has a newer format or is in use by an older release,
    /// its folder is missing or read-only, or the disk is full.
    /// The file is then left as it was.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        Self::open_as(path.as_ref(), Mode::Create)
    }

    /// Like [`open`](Self::open), but does not create the store.
    ///
    /// # Errors
    /// As for `open`, or the file is missing.
    pub fn open_existing(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        Self::open_as(path.as_ref(), Mode::Existing)
    }

    /// Opens an existing store for an [`Observer`](crate::observe::Observer). Every write fails.
    ///
    /// # Errors
    /// The file is missing, is not a store, or has a newer format.
    pub fn open_read_only(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        Self::open_as(path.as_ref(), Mode::ReadOnly)
    }

    fn open_as(path: &Path, mode: Mode) -> StoreResult<Self> {
        let open = || -> Result<File, Fault> {
            let writer = Mutex::new(open::connect(path, mode)?);
            let reader = Mutex::new(open::connect(path, Mode::ReadOnly)?);
            Ok(File { path: path.into(), identity: Identity::of(path)?, reader, writer, locks: Locks::beside(path)? })
        };
        open().map(|file| Self { file: Arc::new(file) }).map_err(|fault| fault.at(path))
    }

    async fn blocking<T: Send + 'static>(
        &self,
        job: impl FnOnce(&File) -> Result<T, Fault> + Send + 'static,
    ) -> StoreResult<T> {
        let file = self.file.clone();
        let job = tokio::task::spawn_blocking(move || {
            let result = job(&file).map_err(|fault| fault.at(&file.path));
            file.identity.check().and(result)
        });
        job.await.map_err(|error| StoreError::new(StoreErrorKind::Other, error))?
    }

    async fn read<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Connection, &Locks) -> Result<T, Fault> + Send + 'static,
    ) -> StoreResult<T> {
        self.blocking(|file| job(&file.reader.lock(), &file.locks)).await
    }

    async fn write<T: Send + 'static>(
        &self,
        job: impl Fn(&Connection, &Locks) -> Result<T, Fault> + Send + 'static,
    ) -> StoreResult<T> {
        self.blocking(move |file| file.transact(|db| job(db, &file.locks))).await
    }
}

impl File {
    /// On a full disk the log may be what takes the room, so it is emptied and the job is tried once more.
    fn transact<T>(&self, job: impl Fn(&Connection) -> Result<T, Fault>) -> Result<T, Fault> {
        let mut db = self.writer.lock();
        let once = |db: &mut Connection| -> Result<T, Fault> {
            let tx = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let result = job(&tx)?;
            tx.commit()?;
            Ok(result)
        };
        match once(&mut db) {
            Err(fault) if fault.is_disk_full() => {
                space::empty_log(&db);
                once(&mut db).inspect_err(|_| space::empty_log(&db))
            }
            done => done,
        }
    }

    /// SQLite folds the log into the file only when the last connection closes, and not if that one is read-only.
    /// This waits for nobody. Where it fails, the log still holds everything.
    fn fold_log(&self) {
        let _ = self.writer.lock().execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
    }
}

impl Drop for File {
    fn drop(&mut self) {
        self.fold_log();
    }
}

fn select<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
) -> Result<Vec<T>, Fault> {
    Ok(db.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
}

fn agent_at(row: &Row<'_>, column: usize) -> rusqlite::Result<AgentId> {
    row.get(column).map(AgentId::from_bytes)
}

fn number_at(row: &Row<'_>, column: usize) -> rusqlite::Result<u64> {
    row.get(column).map(i64::cast_unsigned)
}

fn page(row: &Row<'_>) -> rusqlite::Result<Page> {
    Ok(Page::new(number_at(row, 0)?, row.get_ref(1)?.as_bytes()?.to_vec()))
}

fn keyed_body(row: &Row<'_>) -> rusqlite::Result<(AgentId, Vec<u8>)> {
    Ok((agent_at(row, 0)?, row.get(1)?))
}

fn id_range(only: Option<AgentId>) -> [[u8; 16]; 2] {
    only.map_or([[0; 16], [0xff; 16]], |id| [*id.as_bytes(); 2])
}

fn bound(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn roots(db: &Connection, locks: &Locks, only: Option<AgentId>) -> Result<Vec<RootEntry>, Fault> {
    let sql = "SELECT id, name, owner, position, updated, at_rest FROM roots WHERE id BETWEEN ?1 AND ?2 ORDER BY tree";
    let mut roots = select(db, sql, id_range(only), |row| {
        Ok(RootEntry {
            id: agent_at(row, 0)?,
            name: row.get(1)?,
            owner: row.get::<_, Option<[u8; 16]>>(2)?.map(WorkerId::from_bytes),
            position: number_at(row, 3)?,
            updated: Timestamp::from_millis(number_at(row, 4)?),
            at_rest: row.get(5)?,
        })
    })?;
    for root in &mut roots {
        if let Some(owner) = root.owner
            && !locks.is_alive(db, owner)?
        {
            root.owner = None;
        }
    }
    Ok(roots)
}

fn forget(db: &Connection, locks: &Locks, worker: WorkerId) -> Result<(), Fault> {
    locks.remove(worker);
    db.execute("DELETE FROM workers WHERE id = ?1", [worker.as_bytes()])?;
    db.execute("DELETE FROM mail WHERE worker = ?1", [worker.as_bytes()])?;
    Ok(())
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

    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }

    fn file(&self) -> Option<&Path> {
        Some(&self.file.path)
    }

    fn room(&self) -> Option<u64> {
        space::room(&self.file.path)
    }

    async fn join(&self) -> StoreResult<WorkerId> {
        let worker = WorkerId::generate();
        let joined = self.write(move |db, locks| {
            // Only one joins at a time, so no file is taken for a dead worker's in the moment before it is locked.
            locks.remove_unlocked_files();
            let descriptor = locks.take(worker)?;
            for other in select(db, "SELECT id FROM workers", [], |row| row.get(0).map(WorkerId::from_bytes))? {
                if !locks.is_alive(db, other)? {
                    forget(db, locks, other)?;
                }
            }
            db.execute("INSERT INTO workers VALUES (?1, ?2, ?3)", params![worker.as_bytes(), descriptor, FORMAT])?;
            Ok(worker)
        });
        joined.await.inspect_err(|_| self.file.locks.remove(worker))
    }

    async fn renew(&self, worker: WorkerId) -> StoreResult<bool> {
        Ok(self.dead(vec![worker]).await?.is_empty())
    }

    async fn leave(&self, worker: WorkerId) -> StoreResult<()> {
        // The lock goes first: that frees the trees even if the database cannot be written.
        self.file.locks.remove(worker);
        self.write(move |db, locks| forget(db, locks, worker)).await?;
        // The process may end before the last handle on the store is dropped.
        self.blocking(|file| {
            file.fold_log();
            Ok(())
        })
        .await
    }

    async fn dead(&self, workers: Vec<WorkerId>) -> StoreResult<Vec<WorkerId>> {
        self.read(|db, locks| {
            let mut dead = Vec::new();
            for worker in workers {
                if !locks.is_alive(db, worker)? {
                    dead.push(worker);
                }
            }
            Ok(dead)
        })
        .await
    }

    async fn create_root(&self, name: &str) -> StoreResult<AgentId> {
        let name = name.to_owned();
        let now = bound(self.now().as_millis());
        self.write(move |db, _| {
            let insert = "INSERT INTO roots (tree, id, name, updated)
                          VALUES (1 + max(coalesce((SELECT max(tree) FROM roots), 0), coalesce((SELECT max(tree) FROM removed), 0)), ?1, ?2, ?3)
                          ON CONFLICT (name) DO NOTHING";
            db.prepare_cached(insert)?.execute(params![AgentId::generate().as_bytes(), name, now])?;
            Ok(db.prepare_cached("SELECT id FROM roots WHERE name = ?1")?.query_row([&name], |row| agent_at(row, 0))?)
        })
        .await
    }

    async fn roots(&self, only: Option<AgentId>) -> StoreResult<Vec<RootEntry>> {
        self.read(move |db, locks| roots(db, locks, only)).await
    }

    async fn claim(&self, root: AgentId, worker: WorkerId) -> StoreResult<Option<Lease>> {
        self.write(move |db, locks| {
            let entry = roots(db, locks, Some(root))?.pop().ok_or_else(|| no_such_root(root))?;
            if entry.owner.is_some_and(|owner| owner != worker) || !locks.is_alive(db, worker)? {
                return Ok(None);
            }
            let sql = "UPDATE roots SET owner = ?2, generation = generation + 1 WHERE id = ?1 RETURNING generation";
            let generation =
                db.prepare_cached(sql)?.query_row([root.as_bytes(), worker.as_bytes()], |row| number_at(row, 0));
            Ok(generation.optional()?.map(|generation| Lease::new(root, worker, generation)))
        })
        .await
    }

    async fn release(&self, lease: Lease) -> StoreResult<()> {
        self.write(move |db, _| {
            let sql = "UPDATE roots SET owner = NULL WHERE id = ?1 AND generation = ?2";
            Ok(db.prepare_cached(sql)?.execute(params![lease.root.as_bytes(), bound(lease.generation)]).map(drop)?)
        })
        .await
    }

    async fn commit(&self, writes: Vec<Write>) -> StoreResult<Vec<AgentId>> {
        self.blocking(move |file| {
            file.transact(|db| {
                let refused = commit::write_all(db, &file.locks, &writes)?;
                space::check_room(db, &file.path).map(|()| refused)
            })
        })
        .await
    }

    async fn pages(&self, root: AgentId, after: u64, limit: usize) -> StoreResult<Vec<Page>> {
        let sql = "SELECT first, body FROM pages WHERE tree = (SELECT tree FROM roots WHERE id = ?1) AND first > ?2
                   ORDER BY first LIMIT ?3";
        self.read(move |db, _| select(db, sql, params![root.as_bytes(), bound(after), bound(limit)], page)).await
    }

    async fn journal(&self, root: AgentId, agent: AgentId, after: u64, limit: usize) -> StoreResult<Vec<Page>> {
        self.read(move |db, _| indexes::journal(db, root, agent, after, limit)).await
    }

    async fn rows_from(&self, root: AgentId, from: AgentId, limit: usize) -> StoreResult<Vec<(AgentId, Vec<u8>)>> {
        self.read(move |db, _| indexes::rows(db, root, from, limit)).await
    }

    async fn summaries(&self, only: Option<AgentId>) -> StoreResult<Vec<(AgentId, Vec<u8>)>> {
        let sql = "SELECT id, summary FROM roots WHERE id BETWEEN ?1 AND ?2 AND summary IS NOT NULL";
        self.read(move |db, _| {
            let is_format_1 = !db.column_exists(None, "roots", "summary")?;
            if is_format_1 { Ok(Vec::new()) } else { select(db, sql, id_range(only), keyed_body) }
        })
        .await
    }

    async fn snapshot(&self, root: AgentId, parts: Vec<u64>) -> StoreResult<Vec<(u64, Vec<u8>)>> {
        let sql = "SELECT part, body FROM snapshots WHERE tree = (SELECT tree FROM roots WHERE id = ?1) AND part = ?2";
        self.read(move |db, _| {
            let mut found = Vec::new();
            // Format 1 has no such table.
            for part in if db.table_exists(None, "snapshots")? { parts } else { Vec::new() } {
                found.extend(select(db, sql, params![root.as_bytes(), bound(part)], |row| {
                    Ok((number_at(row, 0)?, row.get(1)?))
                })?);
            }
            Ok(found)
        })
        .await
    }

    async fn search(&self, digits: &str, limit: usize) -> StoreResult<Vec<(AgentId, AgentId)>> {
        let digits = digits.to_owned();
        self.read(move |db, _| indexes::search(db, &digits, limit)).await
    }

    async fn post(&self, from: WorkerId, calls: Vec<(AgentId, Vec<u8>)>) -> StoreResult<()> {
        self.write(move |db, _| {
            let mut add = db.prepare_cached(commit::ADD_MAIL)?;
            for (root, body) in &calls {
                add.execute(params![root.as_bytes(), from.as_bytes(), true, body])?;
            }
            Ok(())
        })
        .await
    }

    async fn poll(&self, poll: Poll) -> StoreResult<Mail> {
        let Poll { worker, read, in_hand, .. } = poll;
        if !read.is_empty() {
            let delete = move |db: &Connection, _: &Locks| {
                read.iter()
                    .try_for_each(|&id| Ok(db.execute("DELETE FROM mail WHERE id = ?1", [bound(id)]).map(drop)?))
            };
            self.write(delete).await?;
        }
        self.read(move |db, locks| {
            let sql = "SELECT id, root, body, worker, is_call FROM mail
                       WHERE ?1 = iif(is_call, (SELECT owner FROM roots WHERE roots.id = root), worker) ORDER BY id";
            let found = select(db, sql, [worker.as_bytes()], |row| {
                let letter = Letter::new(number_at(row, 0)?, agent_at(row, 1)?, row.get(2)?);
                Ok((letter, WorkerId::from_bytes(row.get(3)?), row.get::<_, bool>(4)?))
            })?;
            let mut mail = Mail::default();
            for (letter, sender, is_call) in found {
                if !is_call {
                    mail.letters.push(letter);
                } else if !in_hand.contains(&letter.id) && locks.is_alive(db, sender)? {
                    mail.calls.push(letter);
                }
            }
            Ok(mail)
        })
        .await
    }

    async fn remove(&self, root: AgentId, position: u64) -> StoreResult<bool> {
        let is_removed = self
            .write(move |db, locks| {
                if !roots(db, locks, Some(root))?
                    .iter()
                    .any(|entry| entry.owner.is_none() && entry.position == position)
                {
                    return Ok(false);
                }
                db.execute("INSERT INTO removed SELECT tree FROM roots WHERE id = ?1", [root.as_bytes()])?;
                db.execute("DELETE FROM roots WHERE id = ?1", [root.as_bytes()])?;
                db.execute("DELETE FROM mail WHERE root = ?1", [root.as_bytes()])?;
                Ok(true)
            })
            .await?;
        self.blocking(|file| space::sweep(&file.writer.lock())).await?;
        Ok(is_removed)
    }

    async fn compact(&self) -> StoreResult<()> {
        self.blocking(|file| space::shrink(&file.writer.lock())).await
    }

    async fn gate(&self, name: &str) -> StoreResult<Option<StoredGate>> {
        let (name, sql) = (name.to_owned(), "SELECT version, body FROM gates WHERE name = ?1");
        self.read(move |db, _| {
            Ok(select(db, sql, [name], |row| Ok(StoredGate::new(number_at(row, 0)?, row.get(1)?)))?.pop())
        })
        .await
    }

    async fn swap_gate(&self, name: &str, version: u64, body: Vec<u8>) -> StoreResult<bool> {
        let name = name.to_owned();
        let sql = match version {
            0 => "INSERT INTO gates VALUES (?1, ?2 + 1, ?3) ON CONFLICT DO NOTHING",
            _ => "UPDATE gates SET version = ?2 + 1, body = ?3 WHERE name = ?1 AND version = ?2",
        };
        self.write(move |db, _| Ok(db.prepare_cached(sql)?.execute(params![name, bound(version), body])? == 1)).await
    }
}
