//! The input replaces the history of one tree of the format's fixture. A line that ends in a tab is given its right
//! checksum, so that the fuzzer reaches the parser, `apply` and recovery. The tree reads or is named as damaged.

#![no_main]

use std::{
    sync::{LazyLock, Mutex},
    time::Duration,
};

use subagents::{Cursor, Error, Operator, Result, SqliteStore, observe::Observer, testing::check_history};

struct Rig {
    _folder: tempfile::TempDir,
    db: Mutex<rusqlite::Connection>,
    store: SqliteStore,
    tokio: tokio::runtime::Runtime,
}

static RIG: LazyLock<Rig> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("fuzz.db");
    std::fs::write(&path, include_bytes!("../../tests/fixtures/format-1.sqlite")).unwrap();
    let store = SqliteStore::open(&path).unwrap();
    let db = rusqlite::Connection::open(&path).unwrap();
    let sql = "PRAGMA synchronous = OFF; DELETE FROM pages WHERE tree = 1 AND first > 1;
               UPDATE roots SET position = 0 WHERE tree = 1";
    db.execute_batch(sql).unwrap();
    let tokio = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    Rig { _folder: folder, db: Mutex::new(db), store, tokio }
});

fn seal(line: &[u8]) -> Vec<u8> {
    match line.strip_suffix(b"\t\n") {
        Some(content) => [content, format!("\t{}\n", crc32fast::hash(content)).as_bytes()].concat(),
        None => line.to_vec(),
    }
}

fn expect_read_or_damaged<T>(result: Result<T>) {
    let error = result.err();
    assert!(matches!(error, None | Some(Error::Damaged { .. } | Error::UnknownAgent { .. })), "{error:?}");
}

async fn read(observer: Observer) {
    let roots = observer.roots().await.unwrap();
    let damaged = roots[0].id;
    let spared = roots[1].id;
    expect_read_or_damaged(observer.history(damaged).await.map(|history| check_history(&history)));
    expect_read_or_damaged(observer.journal(damaged, Cursor::START).await);
    expect_read_or_damaged(observer.timeline(damaged).await);
    let operator = Operator::new(RIG.store.clone()).silent_after(Duration::ZERO);
    expect_read_or_damaged(operator.diagnostics(damaged).await);
    observer.state(spared).await.unwrap();
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let page: Vec<u8> = bytes.split_inclusive(|&byte| byte == b'\n').flat_map(seal).collect();
    RIG.db.lock().unwrap().execute("UPDATE pages SET body = ?1 WHERE tree = 1", [page]).unwrap();
    RIG.tokio.block_on(read(Observer::new(RIG.store.clone())));
});
