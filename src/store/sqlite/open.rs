//! Opening the file: checking that it is ours, and creating or upgrading its schema.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use super::{fault::Fault, file::create_private, locks::Locks};
use crate::{
    StoreError, StoreErrorKind as Kind, WorkerId,
    store::{FORMAT, check_format, in_use_by_older_release},
};

/// "SUBA", in the file's header.
const APPLICATION_ID: i64 = 0x5355_4241;
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
/// What makes each format from the one before it.
const STEPS: [&str; FORMAT as usize] =
    [include_str!("format-1.sql"), include_str!("format-2.sql"), include_str!("format-3.sql")];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mode {
    Create,
    Existing,
    ReadOnly,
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
    if mode == Mode::Create {
        create_private(path)?;
    }
    let access = match mode {
        Mode::Create => OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE,
        Mode::Existing => OpenFlags::SQLITE_OPEN_READ_WRITE,
        Mode::ReadOnly => OpenFlags::SQLITE_OPEN_READ_ONLY,
    };
    // An absolute path cannot be taken for `:memory:` or a URI.
    let mut db = Connection::open_with_flags(std::path::absolute(path)?, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.set_prepared_statement_cache_capacity(48);
    let format = format_of(&db, path)?;
    if format.is_none() && mode != Mode::Create {
        return Err(refuse(Kind::NotAStore, "the file is empty"));
    }
    if mode != Mode::ReadOnly {
        if db.is_readonly("main")? {
            return Err(refuse(Kind::ReadOnly, "the file cannot be written"));
        }
        use_wal(&db)?;
        db.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 67108864")?;
        if format != Some(FORMAT.into()) {
            upgrade(&mut db, path)?;
        }
    }
    Ok(db)
}

/// `None` for an empty file, and an error for anybody else's database.
fn format_of(db: &Connection, path: &Path) -> Result<Option<i64>, Fault> {
    let (application, format, tables): (i64, i64, i64) = db.query_row(
        "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )?;
    let verdict = match (application, format, tables) {
        (0, 0, 0) => Ok(None),
        (APPLICATION_ID, ..) => check_format(path.display(), format).map(|()| Some(format)),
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

/// One transaction, which also keeps any worker from joining meanwhile.
fn upgrade(db: &mut Connection, path: &Path) -> Result<(), Fault> {
    let tx = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let found = format_of(&tx, path)?.unwrap_or(0);
    if found == i64::from(FORMAT) {
        // Another process was quicker.
        return Ok(());
    }
    if found == 0 {
        tx.pragma_update(None, "application_id", APPLICATION_ID)?;
    } else {
        clear_older_workers(&tx, path, found)?;
    }
    for (format, statements) in (1..).zip(STEPS) {
        if format > found {
            tx.execute_batch(statements)?;
        }
    }
    tx.pragma_update(None, "user_version", FORMAT)?;
    Ok(tx.commit()?)
}

/// Fails if one of them is alive.
fn clear_older_workers(db: &Connection, path: &Path, format: i64) -> Result<(), Fault> {
    let locks = Locks::beside(path)?;
    let mut select = db.prepare("SELECT id FROM workers")?;
    for worker in select.query_map([], |row| row.get(0).map(WorkerId::from_bytes))? {
        let worker = worker?;
        if locks.is_alive(db, worker)? {
            let holder = format!("the process that holds {}", locks.path(worker).display());
            return Err(in_use_by_older_release(path.display(), format, &holder).into());
        }
        locks.remove(worker);
    }
    Ok(())
}
