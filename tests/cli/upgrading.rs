//! Stores that the binary of release 0.1.0 left in mid-work. `scripts/test-upgrade` builds that.

use crate::sandbox::*;

const JOB: &str = "run resume done fail block waiting --max-running 1 --root r --lease 3s";

fn old(sandbox: &Sandbox, words: &str) -> Process {
    let binary = std::env::var("SUBAGENTS_TEST_RELEASE").expect("run scripts/test-upgrade");
    Process::of(sandbox.program(&binary).args(words.split(' ')))
}

fn carries_on(sandbox: &Sandbox) {
    let run = old(sandbox, JOB);
    eventually("the third is at work", || sandbox.log().len() == 3);
    assert_eq!(sandbox.children("r", "status"), ["completed", "failed", "running", "queued"]);
    sandbox.run(JOB).exits(2, &["subagents 0.1 is using it"]);
    drop(run);
    sandbox.expect_no_process();

    sandbox.write("go", "");
    eventually("its lease has ended", || sandbox.run(JOB).code != Some(2));
    assert_eq!(sandbox.children("r", "status"), ["completed", "failed", "completed", "completed"]);
    let mut started = sandbox.log();
    started.sort();
    assert_eq!(started, ["block", "block", "done", "fail", "waiting"]);
}

fn is_refused_by_the_release(sandbox: &Sandbox) {
    for words in ["tree r", JOB] {
        old(sandbox, words).finish().exits(2, &["format 2"]);
    }
}

#[test]
#[ignore = "needs release 0.1.0: run scripts/test-upgrade"]
fn on_sqlite() {
    let sandbox = Sandbox::new();
    carries_on(&sandbox);
    let bytes = || std::fs::read(sandbox.path("subagents.db")).unwrap();
    let before = bytes();
    is_refused_by_the_release(&sandbox);
    assert!(bytes() == before);
}

#[tokio::test]
#[ignore = "needs release 0.1.0: run scripts/test-upgrade"]
async fn on_a_server() {
    let sandbox = crate::postgres::database().await;
    carries_on(&sandbox);
    let before = sandbox.run("events r --tree --json").out;
    is_refused_by_the_release(&sandbox);
    assert_eq!(sandbox.run("events r --tree --json").out, before);
}
