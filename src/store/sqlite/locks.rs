//! Which workers are alive. Each holds a lock on a file of its own, which the system drops when its process dies.

use std::{
    collections::BTreeMap,
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension};

use super::fault::Fault;
use crate::WorkerId;

#[derive(Debug)]
pub(super) struct Locks {
    database: PathBuf,
    held: Mutex<BTreeMap<WorkerId, File>>,
}

impl Locks {
    pub fn beside(database: &Path) -> io::Result<Self> {
        // Every process must arrive at the same files, whatever links it came through.
        Ok(Self { database: database.canonicalize()?, held: Mutex::default() })
    }

    pub fn path(&self, worker: WorkerId) -> PathBuf {
        let mut path = self.database.clone().into_os_string();
        path.push(format!("-worker-{worker}"));
        path.into()
    }

    /// Gives the descriptor to store with the worker.
    pub fn take(&self, worker: WorkerId) -> io::Result<String> {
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

    pub fn is_alive(&self, db: &Connection, worker: WorkerId) -> Result<bool, Fault> {
        if self.held.lock().contains_key(&worker) {
            return Ok(true);
        }
        match File::open(self.path(worker)) {
            Ok(file) => Ok(is_locked(&file)?),
            Err(error) if error.kind() == io::ErrorKind::NotFound => self.holds_deleted_file(db, worker),
            Err(error) => Err(error.into()),
        }
    }

    /// Somebody may have tidied the file away under a live worker.
    fn holds_deleted_file(&self, db: &Connection, worker: WorkerId) -> Result<bool, Fault> {
        // Format 1 has no descriptor.
        let mut select = db.prepare_cached("SELECT * FROM workers WHERE id = ?1")?;
        let descriptor = select.query_row([worker.as_bytes()], |row| Ok(row.get::<_, String>(1).ok())).optional()?;
        let Some(descriptor) = descriptor.flatten() else { return Ok(false) };

        // By now the descriptor may be another process's, for any other file.
        let mut deleted = self.path(worker).into_os_string();
        deleted.push(" (deleted)");
        Ok(fs::read_link(descriptor).is_ok_and(|target| target == deleted))
    }

    /// A process that was killed as it joined has left a file, and no row that names it.
    pub fn remove_unlocked_files(&self) {
        let (Some(folder), Some(name)) = (self.database.parent(), self.database.file_name()) else { return };
        let prefix = format!("{}-worker-", name.display());
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if let Some(worker) = entry.file_name().to_string_lossy().strip_prefix(&prefix)
                && let Ok(worker) = worker.parse::<WorkerId>()
                && let Ok(file) = File::open(self.path(worker))
                && let Ok(false) = is_locked(&file)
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

impl Drop for Locks {
    fn drop(&mut self) {
        for worker in std::mem::take(self.held.get_mut()).into_keys() {
            self.remove(worker);
        }
    }
}

fn is_locked(file: &File) -> io::Result<bool> {
    match file.try_lock_shared() {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

#[cfg(target_os = "linux")]
fn descriptor_of(file: &File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), std::os::fd::AsRawFd::as_raw_fd(file))
}

#[cfg(not(target_os = "linux"))]
fn descriptor_of(_: &File) -> String {
    String::new()
}
