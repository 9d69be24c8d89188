//! Who may touch a workspace. Runners share its lock, and making, saving and removing need it alone.
//!
//! The lock is a file's, so it holds between processes, and ends with its process.

use std::{
    fs::TryLockError,
    io::Result,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use fs_err as fs;

use super::{disk, supervisor::Supervisor};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Shared,
    Alone,
}

/// Dropping it lets go.
#[derive(Debug)]
pub(crate) struct Lock {
    file: std::fs::File,
}

impl Lock {
    /// `None` if somebody is in the way. It makes the folder, which is the workspace's private one.
    pub(super) fn try_take(folder: &Path, access: Access) -> Result<Option<Self>> {
        fs::create_dir_all(folder)?;
        let path = file_in(folder);
        let opened = fs::OpenOptions::new().create(true).truncate(false).write(true).read(true).open(&path);
        let Some(file) = disk::if_found(opened)? else { return Ok(None) };
        let file = std::fs::File::from(file);
        let locked = if access == Access::Alone { file.try_lock() } else { file.try_lock_shared() };
        match locked {
            // Whoever had it before may have removed the workspace, and this file with it.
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

    /// Waits until the job is stopped, or gives `None` after `patience`.
    pub(super) fn take(
        folder: &Path,
        access: Access,
        patience: Duration,
        supervisor: &Supervisor,
    ) -> Result<Option<Self>> {
        let started = Instant::now();
        loop {
            let lock = Self::try_take(folder, access)?;
            if lock.is_some() || started.elapsed() >= patience {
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

fn file_in(folder: &Path) -> PathBuf {
    folder.join("lock")
}

#[cfg(unix)]
fn is_deleted(file: &std::fs::File) -> Result<bool> {
    Ok(std::os::unix::fs::MetadataExt::nlink(&file.metadata()?) == 0)
}

#[cfg(not(unix))]
fn is_deleted(_: &std::fs::File) -> Result<bool> {
    Ok(false)
}
