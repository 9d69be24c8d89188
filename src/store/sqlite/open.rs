//! Making one connection to the store's file.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::{
    error::{DbError, DbResult},
    file::create_private,
    schema,
};
use crate::{
    StoreError, StoreErrorKind,
    store::{
        FORMAT,
        opening::{OpenMode, check_readable_without_upgrade},
    },
};

const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
const BUSY_RETRY_PAUSE: Duration = Duration::from_millis(5);
const CACHED_STATEMENTS: usize = 48;

/// Connects, and creates or upgrades the store as far as `mode` allows. A file that is not our store is not changed.
pub(super) fn connect(path: &Path, mode: OpenMode) -> DbResult<Connection> {
    check_path(path, mode)?;
    if mode == OpenMode::Create {
        create_private(path)?;
    }
    let access = match mode {
        OpenMode::Create => OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE,
        OpenMode::Existing => OpenFlags::SQLITE_OPEN_READ_WRITE,
        OpenMode::ReadOnly => OpenFlags::SQLITE_OPEN_READ_ONLY,
    };
    // An absolute path cannot be taken for `:memory:` or a URI.
    let mut db = Connection::open_with_flags(std::path::absolute(path)?, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);

    let format = schema::format_of(&db, path)?;
    match (mode, format) {
        (OpenMode::Existing | OpenMode::ReadOnly, None) => {
            return Err(refusal(path, StoreErrorKind::NotAStore, "the file is empty"));
        }
        (OpenMode::ReadOnly, Some(format)) => check_readable_without_upgrade(path.display(), format)?,
        (OpenMode::Create | OpenMode::Existing, _) => {
            prepare_for_writing(&db, path)?;
            if format != Some(FORMAT.into()) {
                schema::create_or_upgrade(&mut db, path)?;
            }
        }
    }
    Ok(db)
}

fn check_path(path: &Path, mode: OpenMode) -> DbResult<()> {
    if path.is_dir() {
        return Err(refusal(path, StoreErrorKind::NotAStore, "this is a folder; name a file"));
    }
    // The parent of a bare file name is the empty path.
    if let Some(folder) = path.parent()
        && !folder.as_os_str().is_empty()
        && !folder.is_dir()
    {
        return Err(refusal(path, StoreErrorKind::NotFound, "its folder does not exist"));
    }
    if mode != OpenMode::Create && !path.exists() {
        return Err(refusal(path, StoreErrorKind::NotFound, "no such file"));
    }
    Ok(())
}

fn prepare_for_writing(db: &Connection, path: &Path) -> DbResult<()> {
    if db.is_readonly("main")? {
        return Err(refusal(path, StoreErrorKind::ReadOnly, "the file cannot be written"));
    }
    use_wal(db)?;
    db.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 67108864")?;
    Ok(())
}

/// Two processes may create a store at once, and SQLite does not apply its busy timeout to this change. So this retries.
fn use_wal(db: &Connection) -> rusqlite::Result<()> {
    let started = Instant::now();
    loop {
        let result = db.pragma_update(None, "journal_mode", "WAL");
        let is_busy = result.as_ref().is_err_and(|error| error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy));
        if !is_busy || started.elapsed() >= BUSY_TIMEOUT {
            return result;
        }
        std::thread::sleep(BUSY_RETRY_PAUSE);
    }
}

fn refusal(path: &Path, kind: StoreErrorKind, why: &str) -> DbError {
    StoreError::new(kind, format!("{}: {why}", path.display())).into()
}
