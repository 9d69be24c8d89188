//! Which workers are alive. Each holds a lock on a file of its own, which the system drops when its process dies.

use std::{
    collections::BTreeMap,
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;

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

    fn path(&self, worker: WorkerId) -> PathBuf {
        let mut path = self.database.clone().into_os_string();
        path.push(format!("-worker-{worker}"));
        path.into()
    }

    pub fn take(&self, worker: WorkerId) -> io::Result<()> {
        let file = File::create_new(self.path(worker))?;
        file.lock()?;
        self.held.lock().insert(worker, file);
        Ok(())
    }

    pub fn is_alive(&self, worker: WorkerId) -> io::Result<bool> {
        if self.held.lock().contains_key(&worker) {
            return Ok(true);
        }
        match File::open(self.path(worker)).map(|file| file.try_lock_shared()) {
            Ok(Ok(())) => Ok(false),
            Ok(Err(TryLockError::WouldBlock)) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            Ok(Err(TryLockError::Error(error))) | Err(error) => Err(error),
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
