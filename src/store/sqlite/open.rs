//! Opening the file: checking that it is ours, creating the schema, and naming what goes wrong.

use std::{
    io,
    path::Path,
    time::{Duration, Instant},
};

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior, ffi};

use crate::{
    StoreError, StoreErrorKind as Kind,
    store::{FORMAT, StoreResult, check_format},
};

/// "SUBA", in the file's header.
const APPLICATION_ID: i64 = 0x5355_4241;
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mode {
    Create,
    Existing,
    ReadOnly,
}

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
    pub fn at(self, path: &Path) -> StoreError {
        let (kind, hint) = match &self {
            Self::Store(error) => return error.clone(),
            Self::Io(error) => match error.kind() {
                io::ErrorKind::NotFound => (Kind::NotFound, ""),
                io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => (Kind::ReadOnly, ""),
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => (Kind::Full, ""),
                _ => (Kind::Other, ""),
            },
            Self::Sql(rusqlite::Error::SqliteFailure(error, _)) => match error.code {
                ErrorCode::NotADatabase => (Kind::NotAStore, "; choose another path"),
                ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied => {
                    (Kind::ReadOnly, "; the file and its folder must both be writable")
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

/// Connects, and changes nothing in a file that is not our store.
pub(super) fn connect(path: &Path, mode: Mode) -> Result<Connection, Fault> {
    let refuse = |kind: Kind, why: &str| Fault::from(StoreError::new(kind, format!("{}: {why}", path.display())));
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    if path.is_dir() {
        return Err(refuse(Kind::NotAStore, "this is a folder; name a file"));
    } else if folder.is_some_and(|folder| !folder.is_dir()) {
        return Err(refuse(Kind::NotFound, "its folder does not exist"));
    } else if mode != Mode::Create && !path.exists() {
        return Err(refuse(Kind::NotFound, "no such file"));
    }
    let access = match mode {
        Mode::Create => OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE,
        Mode::Existing => OpenFlags::SQLITE_OPEN_READ_WRITE,
        Mode::ReadOnly => OpenFlags::SQLITE_OPEN_READ_ONLY,
    };
    // An absolute path cannot be taken for `:memory:` or a URI.
    let mut db = Connection::open_with_flags(std::path::absolute(path)?, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.set_prepared_statement_cache_capacity(32);
    let is_empty = is_empty(&db, path)?;
    if is_empty && mode != Mode::Create {
        return Err(refuse(Kind::NotAStore, "the file is empty"));
    }
    if mode != Mode::ReadOnly {
        if db.is_readonly("main")? {
            return Err(refuse(Kind::ReadOnly, "the file cannot be written"));
        }
        use_wal(&db)?;
        db.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 67108864")?;
        if is_empty {
            create(&mut db, path)?;
        }
    }
    Ok(db)
}

/// False for our store, and an error for anybody else's database.
fn is_empty(db: &Connection, path: &Path) -> Result<bool, Fault> {
    let (application, format, tables): (i64, i64, i64) = db.query_row(
        "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )?;
    let verdict: StoreResult<bool> = match (application, format, tables) {
        (0, 0, 0) => Ok(true),
        (APPLICATION_ID, ..) => check_format(path.display(), format).map(|()| false),
        _ => Err(StoreError::new(Kind::NotAStore, format!("{} is another program's database", path.display()))),
    };
    Ok(verdict?)
}

/// SQLite does not apply its busy timeout to this change, and two processes may create a store at once.
fn use_wal(db: &Connection) -> rusqlite::Result<()> {
    let started = Instant::now();
    loop {
        match db.pragma_update(None, "journal_mode", "WAL") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && started.elapsed() < BUSY_TIMEOUT =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            done => return done,
        }
    }
}

fn create(db: &mut Connection, path: &Path) -> Result<(), Fault> {
    let tx = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if is_empty(&tx, path)? {
        tx.execute_batch(include_str!("schema.sql"))?;
        tx.pragma_update(None, "application_id", APPLICATION_ID)?;
        tx.pragma_update(None, "user_version", FORMAT)?;
    }
    Ok(tx.commit()?)
}
