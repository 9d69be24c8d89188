//! Snapshots in a real file: what opening reads, and what becomes of one that is no good.

use std::{fs, ops::Range, path::Path};

use rusqlite::Connection;
use subagents::*;

use crate::rig::*;

const TREE: &str = "(SELECT tree FROM roots WHERE name = 'test')";

async fn start(path: &Path) -> Runtime {
    Runtime::builder().store(SqliteStore::open(path).unwrap()).agent(spec("worker"), scripted()).start().await.unwrap()
}

fn keyed(n: usize) -> Spawn {
    job(&format!("{n:300}")).key(n.to_string())
}

async fn run(path: &Path, root: &str, numbers: Range<usize>) {
    let runtime = start(path).await;
    let session = runtime.session(root).await.unwrap();
    for hundred in numbers.step_by(100) {
        let ids = session.spawn_all((hundred..hundred + 100).map(keyed)).await.unwrap();
        assert!(session.wait_outcome(Wait::all().ids(ids).forever()).await.unwrap().is_complete());
    }
    runtime.shutdown().await.unwrap();
}

fn copy(from: &Path, to: &Path) {
    let _ = fs::remove_file(to);
    Connection::open(from).unwrap().execute("VACUUM INTO ?1", [to.to_str()]).unwrap();
}

/// Whoever reads the history from its beginning now fails.
fn spoil_the_first_page(path: &Path) {
    let spoil = format!("UPDATE pages SET body = x'00' WHERE tree = {TREE} AND first = 1");
    assert_eq!(Connection::open(path).unwrap().execute(&spoil, []).unwrap(), 1);
}

/// Asks for the oldest child by its key and by its id, and for all.
async fn check(path: &Path, expected: &[Child], case: &str) {
    let runtime = start(path).await;
    let observer = runtime.observer();
    let oldest = &expected[0];
    assert_eq!(&observer.agent(oldest.id()).await.unwrap(), oldest, "{case}");
    let session = runtime.session("test").await.unwrap();
    assert_eq!(session.spawn(keyed(0)).await.unwrap(), oldest.id(), "{case}");
    assert_eq!(&session.status(oldest.id()).await.unwrap(), oldest, "{case}");
    assert!(session.list().await.unwrap() == expected, "{case}");
    // A snapshot goes with the next commit.
    for _ in 0..2 {
        let limits = Limits::new().max_running(1 + fastrand::usize(..1 << 30));
        runtime.session(Root::new("test").limits(limits)).await.unwrap();
    }
    runtime.shutdown().await.unwrap();
}

#[tokio::test]
async fn a_snapshot_that_is_no_good_is_rebuilt_and_a_good_one_spares_the_history() {
    let folder = tempfile::tempdir().unwrap();
    let [earlier, now, later] = ["earlier", "now", "later"].map(|name| folder.path().join(name));
    run(&later, "other", 0..600).await;
    run(&later, "test", 0..400).await;
    copy(&later, &earlier);
    run(&later, "test", 400..1000).await;
    copy(&later, &now);
    run(&later, "test", 1000..1500).await;
    let observer = observe::Observer::new(SqliteStore::open_read_only(&now).unwrap());
    let root = observer.resolve("test").await.unwrap();
    let expected = observer.state(root).await.unwrap().children(root);

    let flip = "UPDATE snapshots SET body = CAST(replace(CAST(body AS TEXT), '1', '2') AS BLOB)";
    let from = |store: &str| format!("REPLACE INTO main.snapshots SELECT * FROM {store}.snapshots");
    let cases = [
        ("a sound one", "SELECT 1".into()),
        ("a damaged head", format!("{flip} WHERE part = 0")),
        ("damaged agents", format!("{flip} WHERE part = 1")),
        ("damaged keys", format!("{flip} WHERE part > 0 AND part % 2 = 0")),
        ("no head", "DELETE FROM snapshots WHERE part = 0".into()),
        ("only a head", "DELETE FROM snapshots WHERE part > 0".into()),
        ("an older one", from("earlier")),
        ("an older head", from("earlier") + " WHERE part = 0"),
        ("older parts", from("earlier") + " WHERE part > 0"),
        ("one that is ahead of the history", from("later")),
        (
            "another tree's",
            format!("REPLACE INTO snapshots SELECT {TREE}, part, body FROM snapshots WHERE tree < {TREE}"),
        ),
    ];
    for (number, (case, spoil)) in cases.into_iter().enumerate() {
        let path = folder.path().join(number.to_string());
        copy(&now, &path);
        let db = Connection::open(&path).unwrap();
        db.execute("ATTACH ?1 AS earlier", [earlier.to_str()]).unwrap();
        db.execute("ATTACH ?1 AS later", [later.to_str()]).unwrap();
        db.execute_batch(&spoil).unwrap();
        assert_eq!(db.total_changes() > 0, number > 0, "{case}");
        drop(db);

        check(&path, &expected, case).await;
        spoil_the_first_page(&path);
        check(&path, &expected, case).await;
    }
}

#[tokio::test]
async fn a_snapshot_whose_page_sqlite_finds_damaged_is_passed_over() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.db");
    run(&path, "test", 0..300).await;
    let broken = folder.path().join("broken.db");
    copy(&path, &broken);
    let find = "SELECT (rootpage - 1) * page_size FROM sqlite_schema, pragma_page_size WHERE name = 'snapshots'";
    let place: u32 = Connection::open(&broken).unwrap().query_row(find, [], |row| row.get(0)).unwrap();
    let mut bytes = fs::read(&broken).unwrap();
    bytes[place as usize] = 0xff;
    fs::write(&broken, bytes).unwrap();

    let runtime = start(&broken).await;
    let session = runtime.session("test").await.unwrap();
    assert_eq!(session.list().await.unwrap().len(), 300);
}
