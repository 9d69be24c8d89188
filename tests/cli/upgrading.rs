//! Stores that the binary of each release left in mid-work. `scripts/test-upgrade` builds those.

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
    assert_eq!(sandbox.children("r", "status"), ["completed", "failed", "running", "queued"]);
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
