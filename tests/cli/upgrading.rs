//! Stores of older formats: the fixtures, and those that the binary of each release left in mid-work.
//! `scripts/test-upgrade` builds those binaries.

use std::process::Command;

use crate::project::*;

const RELEASES: [&str; 2] = ["0.1.0", "0.2.0"];
const JOB: &str = "run resume done fail block waiting --max-running 1 --root r --lease 3s";

pub fn released(project: &Project, release: &str, words: &str) -> Command {
    let binaries = std::env::var("SUBAGENTS_TEST_RELEASES").expect("run scripts/test-upgrade");
    let mut command = project.program(&format!("{binaries}/subagents-{release}"));
    command.args(words.split(' '));
    command
}

fn carries_on(project: &Project, release: &str) {
    let run = Process::of(&mut released(project, release, JOB));
    eventually("the third is at work", || project.log().len() == 3);
    if release == "0.1.0" {
        project.run("tree r").exits(2, &["subagents 0.1 is using it"]);
    } else {
        assert_eq!(project.children("r", "status"), ["completed", "failed", "running", "queued"]);
    }
    project.run(JOB).exits(2, &[&format!("subagents {release:.3} is using it")]);
    drop(run);
    project.expect_no_process();

    project.write("go", "");
    eventually("its lease has ended", || project.run(JOB).code != Some(2));
    assert_eq!(project.children("r", "status"), ["completed", "failed", "completed", "completed"]);
    let mut started = project.log();
    started.sort();
    assert_eq!(started, ["block", "block", "done", "fail", "waiting"]);
}

fn is_refused_by(project: &Project, release: &str) {
    for words in ["tree r", JOB] {
        Process::of(&mut released(project, release, words)).finish().exits(2, &["format 3"]);
    }
}

const FORMAT_1: &[u8] = include_bytes!("../fixtures/format-1.sqlite");
const FORMAT_2: &[u8] = include_bytes!("../fixtures/format-2.sqlite");

fn sandbox_with(fixture: &[u8]) -> (Project, rusqlite::Connection) {
    let project = Project::new();
    project.write("subagents.db", fixture);
    let db = rusqlite::Connection::open(project.path("subagents.db")).unwrap();
    (project, db)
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
            let (project, db) = sandbox_with(fixture);
            project.run(words).exits(0, &[shown]);
            assert_eq!(format_of(&db), format_afterwards, "{words}");
        }
    }
}

#[test]
fn a_look_does_not_upgrade_a_store_that_the_old_release_is_using() {
    let (project, db) = sandbox_with(FORMAT_1);
    // This is how that release joins a store.
    let worker = subagents::WorkerId::generate();
    let lock = std::fs::File::create(project.path(&format!("subagents.db-worker-{worker}"))).unwrap();
    lock.lock().unwrap();
    db.execute("INSERT INTO workers VALUES (?1)", [worker.as_bytes()]).unwrap();
    project.run("tree").exits(2, &["subagents 0.1 is using it", "stop every"]);
    assert_eq!(format_of(&db), 1);

    lock.unlock().unwrap();
    project.run("tree").exits(0, &["fan-out"]);
}

#[test]
#[ignore = "needs earlier releases: run scripts/test-upgrade"]
fn on_sqlite() {
    for release in RELEASES {
        let project = Project::new();
        carries_on(&project, release);
        let bytes = || std::fs::read(project.path("subagents.db")).unwrap();
        let before = bytes();
        is_refused_by(&project, release);
        assert!(bytes() == before);
    }
}

#[tokio::test]
#[ignore = "needs earlier releases: run scripts/test-upgrade"]
async fn on_a_server() {
    for release in RELEASES {
        let project = crate::postgres::database().await;
        carries_on(&project, release);
        let before = project.run("events r --tree --json").out;
        is_refused_by(&project, release);
        assert_eq!(project.run("events r --tree --json").out, before);
    }
}
