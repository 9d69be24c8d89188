//! Turning the errors of SQLite and of the file system into a [`StoreError`] that names the file and a remedy.

use std::{io, path::Path};

use rusqlite::{ErrorCode, ffi};

use crate::{StoreError, StoreErrorKind};

pub(super) type DbResult<T> = Result<T, DbError>;

/// An error that has not been given the file's path yet.
#[derive(Debug, thiserror::Error)]
pub(super) enum DbError {
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl DbError {
    pub fn is_disk_full(&self) -> bool {
        match self {
            Self::Sql(error) => error.sqlite_error_code() == Some(ErrorCode::DiskFull),
            Self::Io(error) => error.kind() == io::ErrorKind::StorageFull,
            Self::Store(error) => error.kind() == StoreErrorKind::Full,
        }
    }

    pub fn into_store_error(self, path: &Path) -> StoreError {
        let kind = match &self {
            Self::Store(error) => return error.clone(),
            Self::Io(error) => kind_of_io_error(error),
            Self::Sql(rusqlite::Error::SqliteFailure(error, _)) => kind_of_sqlite_error(error),
            Self::Sql(_) => StoreErrorKind::Other,
        };
        let hint = match (kind, &self) {
            (StoreErrorKind::ReadOnly, _) => "; the file and its folder must both be writable",
            (StoreErrorKind::NotAStore, _) => "; choose another path",
            (StoreErrorKind::Full, Self::Sql(_)) => "; free some space and try again",
            (_, Self::Sql(error)) if error.sqlite_error_code() == Some(ErrorCode::SystemIoFailure) => {
                "; the disk may be full, or over a quota or size limit"
            }
            _ => "",
        };
        StoreError::new(kind, format!("{}: {self}{hint}", path.display()))
    }
}

fn kind_of_io_error(error: &io::Error) -> StoreErrorKind {
    match error.kind() {
        io::ErrorKind::NotFound => StoreErrorKind::NotFound,
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => StoreErrorKind::ReadOnly,
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => StoreErrorKind::Full,
        _ => StoreErrorKind::Other,
    }
}

fn kind_of_sqlite_error(error: &ffi::Error) -> StoreErrorKind {
    // SQLite reports an I/O error when the disk has no room for its shared-memory file.
    if error.extended_code.get() == ffi::SQLITE_IOERR_SHMSIZE {
        return StoreErrorKind::Full;
    }
    match error.code {
        ErrorCode::NotADatabase => StoreErrorKind::NotAStore,
        ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied => StoreErrorKind::ReadOnly,
        ErrorCode::DiskFull => StoreErrorKind::Full,
        ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked => StoreErrorKind::Unavailable,
        ErrorCode::DatabaseCorrupt => StoreErrorKind::Corrupt,
        _ => StoreErrorKind::Other,
    }
}
