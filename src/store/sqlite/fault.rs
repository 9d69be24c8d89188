//! Naming what goes wrong with the file.

use std::{io, path::Path};

use rusqlite::{ErrorCode, ffi};

use crate::{StoreError, StoreErrorKind as Kind};

const MUST_BE_WRITABLE: &str = "; the file and its folder must both be writable";

/// A failure that does not know its file yet.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Fault {
    pub fn is_disk_full(&self) -> bool {
        match self {
            Self::Sql(error) => error.sqlite_error_code() == Some(ErrorCode::DiskFull),
            Self::Io(error) => error.kind() == io::ErrorKind::StorageFull,
            Self::Store(error) => error.kind() == Kind::Full,
        }
    }

    pub fn at(self, path: &Path) -> StoreError {
        let (kind, hint) = match &self {
            Self::Store(error) => return error.clone(),
            Self::Io(error) => match error.kind() {
                io::ErrorKind::NotFound => (Kind::NotFound, ""),
                io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                    (Kind::ReadOnly, MUST_BE_WRITABLE)
                }
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => (Kind::Full, ""),
                _ => (Kind::Other, ""),
            },
            Self::Sql(rusqlite::Error::SqliteFailure(error, _)) => match error.code {
                ErrorCode::NotADatabase => (Kind::NotAStore, "; choose another path"),
                ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied => {
                    (Kind::ReadOnly, MUST_BE_WRITABLE)
                }
                ErrorCode::DiskFull => (Kind::Full, "; free some space and try again"),
                _ if error.extended_code.get() == ffi::SQLITE_IOERR_SHMSIZE => {
                    (Kind::Full, "; free some space and try again")
                }
                ErrorCode::SystemIoFailure => (Kind::Other, "; the disk may be full, or over a quota or size limit"),
                ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked => (Kind::Unavailable, ""),
                ErrorCode::DatabaseCorrupt => (Kind::Corrupt, ""),
                _ => (Kind::Other, ""),
            },
            Self::Sql(_) => (Kind::Other, ""),
        };
        StoreError::new(kind, format!("{}: {self}{hint}", path.display()))
    }
}
