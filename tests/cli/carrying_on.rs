//! `resume`, a locked store, and what `run` and `report` must not destroy.

use std::{process::Stdio, time::Duration};

use crate::{model_server::*, project::*};

/// Twelve model agents, each of which makes three model calls. `trouble` starts once all are in their second.
pub async fn model_agents_outlast(project: &Project, flags: &str, trouble: impl AsyncFnOnce(&dyn Fn())) -> Ran {
    let may_answer = tokio::sync::watch::Sender::new(false);
    let gate = may_answer.clone();
    let server = ModelServer::start(move |request| match request.step() {
        0 => calls([("list_agents", serde_json::json!({}))]),
        1 => Reply::After(gate.subscribe(), Box::new(calls([("list_agents", serde_json::json!({}))]))),
        _ => text("done"),
    })
    .await;
    project.write("agents/thinker.md", "---\ndescription: Thinks in three steps\ntoolsets: manager\n---\nThink.");
    let words =
        format!("run thinker a b c d e f g h i j k l --max-running 12 --model m --base-url {} {flags}", server.url);
    // A `run` with no capacity leaves the turns to workers, whose calls then cross the store too.
    let worker = format!("worker --capacity 6 --model m --base-url {}", server.url);
    let _workers = flags.contains("--capacity 0").then(|| [project.start(&worker), project.start(&worker)]);
    let run = project.start(words.trim());
    eventually("every agent is in its second call", || server.requests().len() == 24);
    trouble(&|| may_answer.send_modify(|may| *may = true)).await;
    let ran = run.finish();
    ran.exits(0, &["12 completed"]);
    assert_eq!(server.requests().len(), 36, "a model call was repeated");
    ran
}

#[tokio::test(flavor = "multi_thread")]
async fn model_agents_outlast_a_file_that_is_locked_for_twelve_seconds() {
    let project = Project::new();
    let lock = async |let_models_answer: &dyn Fn()| {
        let other = rusqlite::Connection::open(project.path("subagents.db")).unwrap();
        other.execute_batch("BEGIN IMMEDIATE").unwrap();
        let_models_answer();
        tokio::time::sleep(Duration::from_secs(12)).await;
    };
    model_agents_outlast(&project, "", lock).await.exits(0, &["database is locked"]);
}

#[test]
fn resume_runs_what_is_owed_with_no_inputs_and_no_agent_files() {
    let project = Project::new();
    let run = project.start("run resume a block1 b c --root r --max-running 1");
    eventually("it blocks", || project.log().len() == 2);
    drop(run);
    project.expect_no_process();
    project.write("go", "");
    std::fs::remove_dir_all(project.path("agents")).unwrap();
    project.run("resume r").exits(0, &["4 completed", "did c"]);
    assert_eq!(project.json("resume r")["counts"]["completed"], 4);
    assert_eq!(project.log(), ["a", "block1", "b", "c", "block1"]);
    project.run("resume nothing").exits(2, &["no agent matches"]);
}

#[test]
fn resume_leaves_out_a_child_that_was_replaced() {
    let project = Project::new();
    let run = project.start("run work block1 --root r");
    eventually("it blocks", || project.log().len() == 1);
    drop(run);
    project.run("resume r").exits(1, &["1 detached", "subagents.db retry"]);
    project.write("go", "");
    project.run("run work block1 --root r --retry").exits(0, &[]);
    project.run("resume r").exits(0, &["1 completed."]);
}

#[test]
fn run_sees_through_what_it_started_of_an_earlier_run() {
    let project = Project::new();
    let earlier = project.start("run resume block1 --root r");
    eventually("it blocks", || project.log().len() == 1);
    drop(earlier);
    let mut later = project.start("run resume a --root r");
    let mut notes = std::io::BufRead::lines(std::io::BufReader::new(later.child().stderr.take().unwrap()));
    assert!(notes.any(|line| line.unwrap().contains("finishing other work")));
    project.write("go", "");
    later.finish().exits(0, &["1 completed"]);
    assert_eq!(project.children("r", "status"), ["completed"; 2]);
}

#[test]
fn prune_beside_starting_runs_harms_none() {
    let project = Project::new();
    project.run("run work a").exits(0, &[]);
    let mut pruner = project.program("sh");
    pruner.args(["-c", r#"until [ -e go ]; do "$0" prune --older-than 0s >/dev/null || exit; done"#, BINARY]);
    let pruner = Process::of(&mut pruner);
    for _ in 0..25 {
        project.run("run work a --root r").exits(0, &["1 completed"]);
    }
    project.write("go", "");
    pruner.finish().exits(0, &[]);
}

#[test]
fn a_report_never_overwrites_a_store() {
    let project = Project::new();
    project.run("run work a --root r").exits(0, &[]);
    project.run("run work a --store other.db").exits(0, &[]);
    std::os::unix::fs::symlink("subagents.db", project.path("link.html")).unwrap();
    for page in ["subagents.db", "./agents/../subagents.db", "link.html", "subagents.db-wal", "other.db"] {
        project.run(&format!("report r --html {page}")).exits(2, &["would overwrite"]);
    }
    for _ in 0..2 {
        project.run("report r --html page.html").exits(0, &[]);
    }
}

#[test]
fn an_endless_list_and_one_in_utf_16_are_refused() {
    let project = Project::new();
    for word in ["y".into(), String::new(), "x".repeat(50_000)] {
        let mut yes = Process::of(project.program("yes").arg(word));
        let list = Stdio::from(yes.child().stdout.take().unwrap());
        Process::of(project.command("run work --each -").stdin(list)).finish().exits(2, &["the limit for a list"]);
    }
    for (mark, encode) in
        [("", u16::to_le_bytes as fn(u16) -> [u8; 2]), ("\u{feff}", u16::to_le_bytes), ("", u16::to_be_bytes)]
    {
        project.write("list", format!("{mark}a\r\nb\r\n").encode_utf16().flat_map(encode).collect::<Vec<u8>>());
        project.run("run work --each list").exits(2, &["line 1", "UTF-16"]);
    }
    assert!(!project.path("subagents.db").exists());
}

#[test]
fn the_hint_can_be_pasted_into_a_shell() {
    let project = Project::new();
    for (place, root) in ["my job; v2", "it's  $HOME", "-x"].into_iter().enumerate() {
        let out = Process::of(project.command("run work fail").arg(format!("--root={root}"))).finish().out;
        let again = format!("'{BINARY}' run work fail {}", out.split_once("command with: ").unwrap().1);
        Process::of(project.program("sh").args(["-c", &again])).finish().exits(1, &["1 failed"]);
        assert_eq!(project.json("tree")[place]["name"], root);
        assert_eq!(project.json("tree").as_array().unwrap().len(), place + 1);
    }
}
