//! Who may touch a workspace. Runners share its lock, and making, saving and removing need it alone.
//!
//! The lock is a file's, so it holds between processes, and ends with its process.

use std::{
    fs::TryLockError,
    io::Result,
    path::Path,
    time::{Duration, Instant},
};

use fs_err as fs;

use super::{disk, git::Supervisor};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum LockMode {
    Shared,
    Exclusive,
}

/// The lock is held until this is dropped.
#[derive(Debug)]
pub(crate) struct Lock {
    file: std::fs::File,
}

impl Lock {
    /// Gives `None` if somebody is in the way. `folder` is the workspace's private folder, and is made if it is missing.
    pub(super) fn try_take(folder: &Path, mode: LockMode) -> Result<Option<Self>> {
        fs::create_dir_all(folder)?;
        let path = folder.join("lock");
        let opened = fs::OpenOptions::new().create(true).truncate(false).write(true).read(true).open(&path);
        let Some(file) = disk::if_found(opened)? else { return Ok(None) };
        let file = std::fs::File::from(file);
        let locked = match mode {
            LockMode::Shared => file.try_lock_shared(),
            LockMode::Exclusive => file.try_lock(),
        };
        match locked {
            // Whoever had the lock before may have removed the workspace, and this file with it.
            Ok(()) if is_deleted(&file)? => Ok(None),
            Ok(()) => {
                // The programs of a runner that has just let go may not have been killed yet.
                crate::program::wait_for_kills();
                Ok(Some(Self { file }))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Waits for the lock. Gives `None` after `max_wait`, and fails if the job is stopped first.
    pub(super) fn take(
        folder: &Path,
        mode: LockMode,
        max_wait: Duration,
        supervisor: &Supervisor,
    ) -> Result<Option<Self>> {
        let started = Instant::now();
        loop {
            let lock = Self::try_take(folder, mode)?;
            if lock.is_some() || started.elapsed() >= max_wait {
                return Ok(lock);
            }
            supervisor.pause("the wait for others to leave the folder")?;
        }
    }
}

impl Drop for Lock {
    /// To close the file is not enough, since a program that is just starting may have a copy of it.
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

#[cfg(unix)]
fn is_deleted(file: &std::fs::File) -> Result<bool> {
    Ok(std::os::unix::fs::MetadataExt::nlink(&file.metadata()?) == 0)
}

#[cfg(not(unix))]
fn is_deleted(_: &std::fs::File) -> Result<bool> {
    Ok(false)
}
