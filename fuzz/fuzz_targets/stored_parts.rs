//! The input replaces one of the things that a store keeps beside a history. Its first byte says which. Nothing panics,
//! and the tree's state is right whatever its snapshot has become.

#![no_main]

use std::{
    path::Path,
    sync::{LazyLock, Mutex},
};

use subagents::{Cursor, Runtime, SqliteStore, observe::Observer};

const FIXTURE: &[u8] = include_bytes!("../../tests/fixtures/format-3.sqlite");
/// A table, a column, and which of the tree's rows.
const PLACES: [[&str; 3]; 6] = [
    ["recent", "marks", "weight = (SELECT max(weight) FROM recent WHERE tree = ?2)"],
    ["recent", "rows", "weight = (SELECT max(weight) FROM recent WHERE tree = ?2)"],
    ["roots", "summary", "true"],
    ["snapshots", "body", "part = 0"],
    ["snapshots", "body", "part = 1"],
    ["snapshots", "body", "part = 2"],
];

struct Rig {
    _folder: tempfile::TempDir,
    db: Mutex<rusqlite::Connection>,
    observer: Observer,
    tokio: tokio::runtime::Runtime,
}

static RIG: LazyLock<Rig> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("fuzz.db");
    std::fs::write(&path, FIXTURE).unwrap();
    let tokio = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    tokio.block_on(renew_snapshot(&path));
    let store = SqliteStore::open(&path).unwrap();
    let db = rusqlite::Connection::open(&path).unwrap();
    db.execute_batch("PRAGMA synchronous = OFF").unwrap();
    Rig { _folder: folder, db: Mutex::new(db), observer: Observer::new(store), tokio }
});

/// The fixture's snapshot may have an older layout, whose parts nobody reads. An owner writes a new one.
async fn renew_snapshot(path: &Path) {
    let runtime = Runtime::builder().store(SqliteStore::open(path).unwrap()).start().await.unwrap();
    runtime.session("leads").await.unwrap();
    runtime.shutdown().await.unwrap();
}

async fn read(observer: &Observer, table: &str) {
    let root = observer.resolve("leads").await.unwrap();
    if table == "snapshots" {
        assert_eq!(observer.lean_children(root).await.unwrap().len(), 9);
        return;
    }
    let _ = observer.journal(root, Cursor::START).await;
    let _ = observer.report(root, 3).await;
    let _ = observer.resolve("a").await;
    if let Ok(page) = observer.tree_page(root, None).await {
        let _ = observer.asks_in(&page.overview).await;
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&place, body)) = bytes.split_first() else { return };
    let [table, column, which] = PLACES[usize::from(place) % PLACES.len()];
    let db = RIG.db.lock().unwrap();
    let tree: i64 = db.query_row("SELECT tree FROM roots WHERE name = 'leads'", [], |row| row.get(0)).unwrap();
    let place = format!("WHERE tree = ?2 AND {which}");
    let sound: Vec<u8> =
        db.query_row(&format!("SELECT {column} FROM {table} {place}"), (0, tree), |row| row.get(0)).unwrap();
    let write = |body: &[u8]| db.execute(&format!("UPDATE {table} SET {column} = ?1 {place}"), (body, tree)).unwrap();
    write(body);
    RIG.tokio.block_on(read(&RIG.observer, table));
    write(&sound);
});
