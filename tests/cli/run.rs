//! `run`: inputs, exit codes, carrying on, and signals.

use std::io::{BufRead, BufReader};

use serde_json::json;

use crate::project::*;

#[test]
fn a_second_run_repeats_nothing_and_retry_restarts_what_failed() {
    let project = Project::new();
    let words = "run work a a fail --root r --max-running 1";
    let first = project.run(&format!("{words} --json"));
    first.exits(1, &["cannot do fail"]);
    assert_eq!((&first.json()["status"], &first.json()["counts"]["completed"]), (&json!("partial"), &json!(2)));
    project.write("go", "");
    assert_eq!((project.json(words), project.log().len()), (first.json(), 3));
    project.run(&format!("{words} --retry")).exits(0, &["3 completed"]);
    project.run("run work b a --root r").exits(0, &["2 completed"]);
    assert_eq!(project.log(), ["a", "a", "fail", "fail", "b"]);
}

#[test]
fn a_list_of_inputs_reads_the_same_however_it_was_saved() {
    let project = Project::new();
    for list in ["a b\nc\n", "a b\r\nc", "\u{feff}a b\n\n \t\nc\n\n", "a b\rc\r", "a b  \nc\t\n"] {
        project.write("list", list);
        project.run("run work --each list --root r --max-running 1").exits(0, &["2 completed"]);
    }
    let piped = Process::of(
        project.command("run work --each - --root r").stdin(std::fs::File::open(project.path("list")).unwrap()),
    );
    piped.finish().exits(0, &["2 completed"]);
    assert_eq!(project.log(), ["a b", "c"]);
}

#[test]
fn a_usage_or_setup_error_exits_2_and_creates_no_store() {
    let project = Project::new();
    project.write("utf16", b"\xff\xfea\0");
    for (words, cause) in [
        ("run wrok a", "the known types are: resume, work"),
        ("run work", "<INPUT>"),
        ("run work a --max-running 0", "--max-running"),
        ("run work a --timeout soon", "--timeout"),
        ("run work --each nowhere", "nowhere"),
        ("run work --each utf16", "not UTF-8"),
        ("run work --each /dev/zero", "the limit for an input"),
        ("run work a --agents nowhere", "nowhere"),
        ("run work a --store agents/work.toml", "not a subagents store"),
        ("worker", "postgres://"),
        ("tree", "does not exist"),
        ("diagnostics r", "does not exist"),
        ("cancel r", "does not exist"),
        ("prune --older-than 1d", "does not exist"),
    ] {
        project.run(words).exits(2, &[cause]);
    }
    assert!(!project.path("subagents.db").exists());
}

#[test]
fn a_deadline_ends_a_command_and_its_processes() {
    let project = Project::new();
    project.run("run work block --timeout 100ms").exits(1, &["1 timed out"]);
    project.expect_no_process();
}

#[test]
fn a_second_process_can_read_and_act() {
    let project = Project::new();
    let owner = project.start("run work block1 block2 --root r");
    eventually("both run", || project.log().len() == 2);
    project.run("run work other --root other").exits(0, &[]);
    assert_eq!(project.children("r", "status"), ["running", "running"]);
    assert_eq!(project.json("diagnostics r")["live"], true);

    let ids = project.children("r", "id");
    let mut follower = project.start(&format!("events {} --after 2 --follow", ids[0]));
    project.run(&format!("cancel {}", &ids[0][28..])).exits(0, &["is cancelled"]);
    let line = BufReader::new(follower.child().stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(line.trim().starts_with("3 ") && line.ends_with("ended cancelled (cancelled)"), "{line}");
    project.run(&format!("send {} again", ids[0])).exits(0, &[]);
    project.run(&format!("close {}", ids[1])).exits(0, &["is cancelled"]);
    owner.finish().exits(1, &["did again", "1 completed, 1 cancelled"]);
}

#[test]
fn ctrl_c_is_a_graceful_shutdown() {
    let project = Project::new();
    let words = "run resume block queued --root r --max-running 1";
    let mut run = project.start(words);
    eventually("it runs", || project.log().len() == 1);
    run.signal("INT");
    run.finish().exits(1, &["2 incomplete", "--root r"]);
    assert_eq!(project.children("r", "status"), ["queued", "queued"]);
    project.expect_no_process();
    project.write("go", "");
    project.run(words).exits(0, &["2 completed"]);
}

#[test]
fn a_second_ctrl_c_stops_at_once() {
    let project = Project::new();
    let mut run = project.start("run work block --root r");
    eventually("it runs", || project.log().len() == 1);
    run.signal("INT");
    let mut notes = BufReader::new(run.child().stderr.take().unwrap()).lines();
    assert!(notes.next().unwrap().unwrap().starts_with("stopping"));
    run.signal("INT");
    run.finish().exits(130, &[]);
    project.expect_no_process();
    project.write("go", "");
    project.run("run work block --root r").exits(1, &["1 detached"]);
    project.run("run work block --root r --retry").exits(0, &["1 completed"]);
}

#[tokio::test]
async fn long_results_are_printed_whole_and_as_the_library_would() {
    let project = Project::new();
    let printed = project.run("run work wordy1 fail a wordy2 --root r --json").out;
    let store = subagents::SqliteStore::open_read_only(project.path("subagents.db")).unwrap();
    let observer = subagents::observe::Observer::new(store);
    let root = observer.resolve("r").await.unwrap();
    let outcome = subagents::summarize(observer.state(root).await.unwrap().children(root));
    assert!(printed.len() > 80_000 && printed.matches("did wordy").count() == 2);
    assert!(project.run("resume r --json").out == serde_json::to_string(&outcome).unwrap() + "\n");
    project.run("run work wordy1 --root r").exits(0, &["0000did wordy1"]);
}

#[test]
fn a_tree_is_not_pruned_while_its_results_are_printed() {
    use std::io::Read;

    let project = Project::new();
    let mut run = project.start("run work wordy1 wordy2 wordy3 wordy4 wordy5 wordy6 --json");
    // The pipe holds less than the rest.
    run.child().stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    project.run("prune --older-than 0s").exits(0, &[]);
    run.finish().exits(0, &["did wordy6", "6 completed"]);
}
