//! Stores of older formats: the fixtures, and those that the binary of each release left in mid-work.
//! `scripts/test-upgrade` builds those binaries.

use std::process::Command;

use crate::sandbox::*;

const RELEASES: [&str; 2] = ["0.1.0", "0.2.0"];
const JOB: &str = "run resume done fail block waiting --max-running 1 --root r --lease 3s";

pub fn released(sandbox: &Sandbox, release: &str, words: &str) -> Command {
    let binaries = std::env::var("SUBAGENTS_TEST_RELEASES").expect("run scripts/test-upgrade");
    let mut command = sandbox.program(&format!("{binaries}/subagents-{release}"));
    command.args(words.split(' '));
    command
}

fn carries_on(sandbox: &Sandbox, release: &str) {
    let run = Process::of(&mut released(sandbox, release, JOB));
    eventually("the third is at work", || sandbox.log().len() == 3);
    if release == "0.1.0" {
        sandbox.run("tree r").exits(2, &["subagents 0.1 is using it"]);
    } else {
        assert_eq!(sandbox.children("r", "status"), ["completed", "failed", "running", "queued"]);
    }
    sandbox.run(JOB).exits(2, &[&format!("subagents {release:.3} is using it")]);
    drop(run);
    sandbox.expect_no_process();

    sandbox.write("go", "");
    eventually("its lease has ended", || sandbox.run(JOB).code != Some(2));
    assert_eq!(sandbox.children("r", "status"), ["completed", "failed", "completed", "completed"]);
    let mut started = sandbox.log();
    started.sort();
    assert_eq!(started, ["block", "block", "done", "fail", "waiting"]);
}

fn is_refused_by(sandbox: &Sandbox, release: &str) {
    for words in ["tree r", JOB] {
        Process::of(&mut released(sandbox, release, words)).finish().exits(2, &["format 3"]);
    }
}

const FORMAT_1: &[u8] = include_bytes!("../fixtures/format-1.sqlite");
const FORMAT_2: &[u8] = include_bytes!("../fixtures/format-2.sqlite");

fn sandbox_with(fixture: &[u8]) -> (Sandbox, rusqlite::Connection) {
    let sandbox = Sandbox::new();
    sandbox.write("subagents.db", fixture);
    let db = rusqlite::Connection::open(sandbox.path("subagents.db")).unwrap();
    (sandbox, db)
}

fn format_of(db: &rusqlite::Connection) -> u32 {
    db.pragma_query_value(None, "user_version", |row| row.get(0)).unwrap()
}

#[test]
fn each_command_that_looks_upgrades_format_1_and_leaves_format_2_as_it_is() {
    let commands = [
        ("tree", "fan-out"),
        ("tree fan-out", "first"),
        ("events fan-out --tree", "spawned"),
        ("report fan-out", "completed"),
        ("diagnostics fan-out", "no process owns this tree"),
        ("asks chat", "After"),
        ("prune --older-than 0s --dry-run", "would remove"),
    ];
    for (fixture, format_afterwards) in [(FORMAT_1, subagents::store::FORMAT), (FORMAT_2, 2)] {
        for (words, shown) in commands {
            let (sandbox, db) = sandbox_with(fixture);
            sandbox.run(words).exits(0, &[shown]);
            assert_eq!(format_of(&db), format_afterwards, "{words}");
        }
    }
}

#[test]
fn a_look_does_not_upgrade_a_store_that_the_old_release_is_using() {
    let (sandbox, db) = sandbox_with(FORMAT_1);
    // This is how that release joins a store.
    let worker = subagents::WorkerId::generate();
    let lock = std::fs::File::create(sandbox.path(&format!("subagents.db-worker-{worker}"))).unwrap();
    lock.lock().unwrap();
    db.execute("INSERT INTO workers VALUES (?1)", [worker.as_bytes()]).unwrap();
    sandbox.run("tree").exits(2, &["subagents 0.1 is using it", "stop every"]);
    assert_eq!(format_of(&db), 1);

    lock.unlock().unwrap();
    sandbox.run("tree").exits(0, &["fan-out"]);
}

#[test]
#[ignore = "needs earlier releases: run scripts/test-upgrade"]
fn on_sqlite() {
    for release in RELEASES {
        let sandbox = Sandbox::new();
        carries_on(&sandbox, release);
        let bytes = || std::fs::read(sandbox.path("subagents.db")).unwrap();
        let before = bytes();
        is_refused_by(&sandbox, release);
        assert!(bytes() == before);
    }
}

#[tokio::test]
#[ignore = "needs earlier releases: run scripts/test-upgrade"]
async fn on_a_server() {
    for release in RELEASES {
        let sandbox = crate::postgres::database().await;
        carries_on(&sandbox, release);
        let before = sandbox.run("events r --tree --json").out;
        is_refused_by(&sandbox, release);
        assert_eq!(sandbox.run("events r --tree --json").out, before);
    }
}
