//! The SQLite store, on real files.

use std::{fs, path::Path};

use rusqlite::Connection;
use subagents::{testing::*, *};

use crate::rig::*;

async fn fill(path: &Path, root: &str, inputs: &[&str]) -> Vec<AgentId> {
    let runtime = start(path).await;
    let session = runtime.session(root).await.unwrap();
    let ids = session.spawn_all(inputs.iter().copied().map(job)).await.unwrap();
    assert!(session.wait_outcome(Wait::all().forever()).await.unwrap().is_complete());
    runtime.shutdown().await.unwrap();
    ids
}

async fn start(path: &Path) -> Runtime {
    Runtime::builder().store(SqliteStore::open(path).unwrap()).agent(spec("worker"), scripted()).start().await.unwrap()
}

#[tokio::test]
async fn it_conforms() {
    let folder = tempfile::tempdir().unwrap();
    store_conformance(SqliteStore::open(folder.path().join("a.db")).unwrap()).await;
}

#[test]
fn a_file_that_is_not_our_store_is_left_as_it_was() {
    let folder = tempfile::tempdir().unwrap();
    let [text, foreign, newer] = ["notes.txt", "foreign.db", "newer.db"].map(|name| folder.path().join(name));
    fs::write(&text, "Some notes that are not a database.\n").unwrap();
    Connection::open(&foreign).unwrap().execute_batch("CREATE TABLE roots (x)").unwrap();
    drop(SqliteStore::open(&newer).unwrap());
    Connection::open(&newer).unwrap().pragma_update(None, "user_version", store::FORMAT + 1).unwrap();

    for (path, kind) in
        [(text, StoreErrorKind::NotAStore), (foreign, StoreErrorKind::NotAStore), (newer, StoreErrorKind::NewerFormat)]
    {
        let before = fs::read(&path).unwrap();
        let error = SqliteStore::open(&path).unwrap_err();
        assert_eq!(error.kind(), kind);
        says(error, &[path.to_str().unwrap()]);
        assert_eq!(fs::read(&path).unwrap(), before);
    }
    assert_eq!(SqliteStore::open(folder.path()).unwrap_err().kind(), StoreErrorKind::NotAStore);
    assert_eq!(SqliteStore::open(folder.path().join("no/a.db")).unwrap_err().kind(), StoreErrorKind::NotFound);
    assert_eq!(SqliteStore::open_read_only(folder.path().join("a.db")).unwrap_err().kind(), StoreErrorKind::NotFound);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
}

#[tokio::test]
async fn a_damaged_record_names_its_agent_and_number_and_spares_other_trees() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.db");
    let ids = fill(&path, "damaged", &["a", "needle"]).await;
    fill(&path, "sound", &["b"]).await;
    let spoil = r#"UPDATE pages SET body = CAST(replace(CAST(body AS TEXT), '"output":"needle"', '"output":"noodle"') AS BLOB)"#;
    Connection::open(&path).unwrap().execute(spoil, []).unwrap();

    let runtime = start(&path).await;
    let error = runtime.session("damaged").await.unwrap_err();
    assert!(matches!(error, Error::Damaged { agent, number: 3, .. } if agent == ids[1]), "{error}");
    assert_eq!(runtime.observer().journal(ids[0], Cursor::START).await.unwrap().len(), 3);
    assert_eq!(runtime.session("sound").await.unwrap().delegate(job("c")).await.unwrap().output(), Some("c"));
}

#[tokio::test]
async fn a_lost_last_page_is_noticed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.db");
    fill(&path, "test", &["a"]).await;
    Connection::open(&path)
        .unwrap()
        .execute("DELETE FROM pages WHERE page = (SELECT max(page) FROM pages)", [])
        .unwrap();
    assert!(matches!(start(&path).await.session("test").await, Err(Error::Damaged { .. })));
}

#[tokio::test]
async fn prune_gives_the_space_back() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.db");
    fill(&path, "test", &[&"x".repeat(2 << 20)]).await;
    let size = || fs::read_dir(folder.path()).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>();
    assert!(size() > 4 << 20);
    assert_eq!(Operator::new(SqliteStore::open(&path).unwrap()).prune(secs(0)).await.unwrap().len(), 1);
    assert!(size() < 200_000, "{}", size());
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn a_live_owner_stays_the_only_one_when_its_lock_file_is_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.db");
    let owner = start(&path).await;
    let session = owner.session("test").await.unwrap();
    session.spawn(job("hang")).await.unwrap();
    fs::remove_file(format!("{}-worker-{}", path.display(), owner.worker())).unwrap();

    let rival = start(&path).await;
    assert!(matches!(rival.session("test").await, Err(Error::Owned { .. })));
    assert_eq!(statuses(&session.list().await.unwrap()), [Status::Running]);
    drop((owner, session));
    rival.session(Root::new("test").wait_for_owner(secs(30))).await.unwrap();
}

#[tokio::test]
async fn journals_and_rows_are_right_before_and_after_they_move_to_their_tables() {
    use store::Store;

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.db");
    let runtime = start(&path).await;
    let store = SqliteStore::open(&path).unwrap();
    let db = Connection::open(&path).unwrap();
    let observer = runtime.observer();
    let mut moved = Vec::new();
    for (round, size) in [3, 1, 700, 500, 2, 40].into_iter().enumerate() {
        let session = runtime.session(["even", "odd"][round % 2]).await.unwrap();
        let root = session.id();
        let newest = session.spawn_all(vec![job("a"); size]).await.unwrap()[size - 1];
        let oldest = session.wait(Wait::all().forever()).await.unwrap()[0].id();
        session.send_input(oldest, ["fail", "b"][round / 2 % 2]).await.unwrap();
        let children = session.wait(Wait::all().forever()).await.unwrap();

        let listed = observer.list(root).await.unwrap();
        assert!(listed.iter().map(|row| (row.id, row.status)).eq(children.iter().map(|c| (c.id(), c.status()))));
        let rows = store.rows_from(root, AgentId::from_bytes([0; 16]), usize::MAX).await.unwrap();
        let history = observer.history(root).await.unwrap();
        for place in (0..rows.len()).step_by(97) {
            assert_eq!(
                store.rows_from(root, rows[place].0, 50).await.unwrap(),
                rows[place..rows.len().min(place + 50)]
            );
        }
        for id in [root, oldest, newest] {
            let own = history.iter().filter(|record| record.number_in(id).is_some());
            assert!(observer.journal(id, Cursor::START).await.unwrap().iter().eq(own));
            assert_eq!(observer.resolve(&id.short()).await.unwrap(), id);
        }
        moved.push(db.query_row("SELECT count(*) FROM agents", [], |row| row.get::<_, u32>(0)).unwrap());
    }
    assert!(moved[1] == 0 && moved[3] > 700 && moved[5] < 1248, "{moved:?}");
}
