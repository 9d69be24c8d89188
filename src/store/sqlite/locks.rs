//! Which workers are alive. Each holds a lock on a file of its own, which the system drops when its process dies.

use std::{
    collections::BTreeMap,
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension};

use super::error::DbResult;
use crate::WorkerId;

#[derive(Debug)]
pub(super) struct WorkerLocks {
    database: PathBuf,
    /// The locked files of the workers that joined through this store.
    held: Mutex<BTreeMap<WorkerId, File>>,
}

/// The state of a worker's lock file.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LockFile {
    Locked,
    Unlocked,
    Missing,
}

impl WorkerLocks {
    pub fn beside(database: &Path) -> io::Result<Self> {
        // Every process must arrive at the same files, whatever links it came through.
        Ok(Self { database: database.canonicalize()?, held: Mutex::default() })
    }

    pub fn path(&self, worker: WorkerId) -> PathBuf {
        let mut path = self.database.clone().into_os_string();
        path.push(format!("-worker-{worker}"));
        path.into()
    }

    /// Creates and locks the worker's file. Returns the descriptor to store with the worker.
    pub fn lock(&self, worker: WorkerId) -> io::Result<String> {
        if let Some(file) = self.held.lock().get(&worker) {
            return Ok(descriptor_of(file));
        }
        let file = File::create_new(self.path(worker))?;
        file.set_permissions(fs::metadata(&self.database)?.permissions())?;
        file.lock()?;
        let descriptor = descriptor_of(&file);
        self.held.lock().insert(worker, file);
        Ok(descriptor)
    }

    pub fn is_alive(&self, db: &Connection, worker: WorkerId) -> DbResult<bool> {
        if self.held.lock().contains_key(&worker) {
            return Ok(true);
        }
        match self.inspect(worker)? {
            LockFile::Locked => Ok(true),
            LockFile::Unlocked => Ok(false),
            LockFile::Missing => self.holds_deleted_file(db, worker),
        }
    }

    pub fn inspect(&self, worker: WorkerId) -> io::Result<LockFile> {
        let file = match File::open(self.path(worker)) {
            Ok(file) => file,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(LockFile::Missing),
            Err(error) => return Err(error),
        };
        match file.try_lock_shared() {
            Ok(()) => Ok(LockFile::Unlocked),
            Err(TryLockError::WouldBlock) => Ok(LockFile::Locked),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Whether the worker still has its file open. Somebody may have deleted the file of a live worker.
    fn holds_deleted_file(&self, db: &Connection, worker: WorkerId) -> DbResult<bool> {
        let mut select = db.prepare_cached("SELECT descriptor FROM workers WHERE id = ?1")?;
        let descriptor: Option<String> = select.query_row([worker.as_bytes()], |row| row.get(0)).optional()?;
        let Some(descriptor) = descriptor else { return Ok(false) };

        // By now the descriptor may belong to another process and another file, so its target is compared.
        let mut deleted = self.path(worker).into_os_string();
        deleted.push(" (deleted)");
        Ok(fs::read_link(descriptor).is_ok_and(|target| target == deleted))
    }

    /// Removes the files of dead workers. A process that was killed as it joined has left a file that no row names.
    pub fn remove_unlocked_files(&self) {
        let Some(folder) = self.database.parent() else { return };
        let Some(database_name) = self.database.file_name() else { return };
        let Ok(entries) = fs::read_dir(folder) else { return };
        let prefix = format!("{}-worker-", database_name.display());
        for entry in entries.filter_map(Result::ok) {
            if let Some(id) = entry.file_name().to_string_lossy().strip_prefix(&prefix)
                && let Ok(worker) = id.parse::<WorkerId>()
                && let Ok(LockFile::Unlocked) = self.inspect(worker)
            {
                let _ = fs::remove_file(self.path(worker));
            }
        }
    }

    /// Ends one of our workers, or clears up after a dead one.
    pub fn remove(&self, worker: WorkerId) {
        // A file that stays behind is unlocked, and so reads as dead all the same.
        let _ = fs::remove_file(self.path(worker));
        self.held.lock().remove(&worker);
    }
}

impl Drop for WorkerLocks {
    fn drop(&mut self) {
        for worker in std::mem::take(self.held.get_mut()).into_keys() {
            self.remove(worker);
        }
    }
}

/// Another path to an open file, which still leads to it after it is deleted.
#[cfg(target_os = "linux")]
fn descriptor_of(file: &File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), std::os::fd::AsRawFd::as_raw_fd(file))
}

#[cfg(not(target_os = "linux"))]
fn descriptor_of(_: &File) -> String {
    String::new()
}
