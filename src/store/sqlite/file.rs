//! The store's file as the system sees it: who may read it, and whether it is still there.

use std::{
    fs::{self, File, Metadata},
    io,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;

use crate::{StoreError, StoreErrorKind};

/// Makes an empty file that only its owner can read, unless there is a file. SQLite gives its log the same mode.
pub(super) fn create_private(path: &Path) -> io::Result<()> {
    // Closing a file drops all of this process's locks on it. So no other thread may open the new file before it is closed.
    static CREATING: Mutex<()> = Mutex::new(());
    let _guard = CREATING.lock();

    let mut options = File::options();
    options.write(true).create_new(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Which file a path led to when the store was opened.
///
/// SQLite goes on writing to a file that has been deleted, and all of that is lost when it is closed.
#[derive(Debug)]
pub(super) struct FileIdentity {
    path: PathBuf,
    number: u64,
}

impl FileIdentity {
    pub fn of(path: &Path) -> io::Result<Self> {
        let path = path.canonicalize()?;
        let number = file_number(&fs::metadata(&path)?);
        Ok(Self { path, number })
    }

    /// Fails if the path no longer leads to that file.
    pub fn check(&self) -> Result<(), StoreError> {
        let is_gone = match fs::metadata(&self.path) {
            Ok(metadata) => file_number(&metadata) != self.number,
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        };
        if is_gone {
            let detail = format!("{} is gone: it was deleted or moved while it was in use", self.path.display());
            return Err(StoreError::new(StoreErrorKind::NotFound, detail));
        }
        Ok(())
    }
}

#[cfg(unix)]
fn file_number(file: &Metadata) -> u64 {
    std::os::unix::fs::MetadataExt::ino(file)
}

/// Windows lets nobody delete a file that is open.
#[cfg(not(unix))]
fn file_number(_: &Metadata) -> u64 {
    0
}
