//! `resume`, a locked store, and what `run` and `report` must not destroy.

use std::{process::Stdio, time::Duration};

use crate::{model_server::*, sandbox::*};

/// Twelve model agents, each of which makes three model calls. `trouble` starts once all are in their second.
pub async fn model_agents_outlast(sandbox: &Sandbox, flags: &str, trouble: impl AsyncFnOnce(&dyn Fn())) -> Ran {
    let may_answer = tokio::sync::watch::Sender::new(false);
    let gate = may_answer.clone();
    let server = ModelServer::start(move |request| match request.step() {
        0 => calls([("list_agents", serde_json::json!({}))]),
        1 => Reply::After(gate.subscribe(), Box::new(calls([("list_agents", serde_json::json!({}))]))),
        _ => text("done"),
    })
    .await;
    sandbox.write("agents/thinker.md", "---\ndescription: Thinks in three steps\ntoolsets: manager\n---\nThink.");
    let words =
        format!("run thinker a b c d e f g h i j k l --max-running 12 --model m --base-url {} {flags}", server.url);
    // A `run` with no capacity leaves the turns to workers, whose calls then cross the store too.
    let worker = format!("worker --capacity 6 --model m --base-url {}", server.url);
    let _workers = flags.contains("--capacity 0").then(|| [sandbox.start(&worker), sandbox.start(&worker)]);
    let run = sandbox.start(words.trim());
    eventually("every agent is in its second call", || server.requests().len() == 24);
    trouble(&|| may_answer.send_modify(|may| *may = true)).await;
    let ran = run.finish();
    ran.exits(0, &["12 completed"]);
    assert_eq!(server.requests().len(), 36, "a model call was repeated");
    ran
}

#[tokio::test(flavor = "multi_thread")]
async fn model_agents_outlast_a_file_that_is_locked_for_twelve_seconds() {
    let sandbox = Sandbox::new();
    let lock = async |let_models_answer: &dyn Fn()| {
        let other = rusqlite::Connection::open(sandbox.path("subagents.db")).unwrap();
        other.execute_batch("BEGIN IMMEDIATE").unwrap();
        let_models_answer();
        tokio::time::sleep(Duration::from_secs(12)).await;
    };
    model_agents_outlast(&sandbox, "", lock).await.exits(0, &["database is locked"]);
}

#[test]
fn resume_runs_what_is_owed_with_no_inputs_and_no_agent_files() {
    let sandbox = Sandbox::new();
    let run = sandbox.start("run resume a block1 b c --root r --max-running 1");
    eventually("it blocks", || sandbox.log().len() == 2);
    drop(run);
    sandbox.expect_no_process();
    sandbox.write("go", "");
    std::fs::remove_dir_all(sandbox.path("agents")).unwrap();
    sandbox.run("resume r").exits(0, &["4 completed", "did c"]);
    assert_eq!(sandbox.json("resume r")["counts"]["completed"], 4);
    assert_eq!(sandbox.log(), ["a", "block1", "b", "c", "block1"]);
    sandbox.run("resume nothing").exits(2, &["no agent matches"]);
}

#[test]
fn resume_leaves_out_a_child_that_was_replaced() {
    let sandbox = Sandbox::new();
    let run = sandbox.start("run work block1 --root r");
    eventually("it blocks", || sandbox.log().len() == 1);
    drop(run);
    sandbox.run("resume r").exits(1, &["1 detached", "subagents.db retry"]);
    sandbox.write("go", "");
    sandbox.run("run work block1 --root r --retry").exits(0, &[]);
    sandbox.run("resume r").exits(0, &["1 completed."]);
}

#[test]
fn run_sees_through_what_it_started_of_an_earlier_run() {
    let sandbox = Sandbox::new();
    let earlier = sandbox.start("run resume block1 --root r");
    eventually("it blocks", || sandbox.log().len() == 1);
    drop(earlier);
    let mut later = sandbox.start("run resume a --root r");
    let mut notes = std::io::BufRead::lines(std::io::BufReader::new(later.child().stderr.take().unwrap()));
    assert!(notes.any(|line| line.unwrap().contains("finishing other work")));
    sandbox.write("go", "");
    later.finish().exits(0, &["1 completed"]);
    assert_eq!(sandbox.children("r", "status"), ["completed"; 2]);
}

#[test]
fn prune_beside_starting_runs_harms_none() {
    let sandbox = Sandbox::new();
    sandbox.run("run work a").exits(0, &[]);
    let mut pruner = sandbox.program("sh");
    pruner.args(["-c", r#"until [ -e go ]; do "$0" prune --older-than 0s >/dev/null || exit; done"#, BINARY]);
    let pruner = Process::of(&mut pruner);
    for _ in 0..25 {
        sandbox.run("run work a --root r").exits(0, &["1 completed"]);
    }
    sandbox.write("go", "");
    pruner.finish().exits(0, &[]);
}

#[test]
fn a_report_never_overwrites_a_store() {
    let sandbox = Sandbox::new();
    sandbox.run("run work a --root r").exits(0, &[]);
    sandbox.run("run work a --store other.db").exits(0, &[]);
    std::os::unix::fs::symlink("subagents.db", sandbox.path("link.html")).unwrap();
    for page in ["subagents.db", "./agents/../subagents.db", "link.html", "subagents.db-wal", "other.db"] {
        sandbox.run(&format!("report r --html {page}")).exits(2, &["would overwrite"]);
    }
    for _ in 0..2 {
        sandbox.run("report r --html page.html").exits(0, &[]);
    }
}

#[test]
fn an_endless_list_and_one_in_utf_16_are_refused() {
    let sandbox = Sandbox::new();
    for word in ["y".into(), String::new(), "x".repeat(50_000)] {
        let mut yes = Process::of(sandbox.program("yes").arg(word));
        let list = Stdio::from(yes.child().stdout.take().unwrap());
        Process::of(sandbox.command("run work --each -").stdin(list)).finish().exits(2, &["the limit for a list"]);
    }
    for (mark, encode) in
        [("", u16::to_le_bytes as fn(u16) -> [u8; 2]), ("\u{feff}", u16::to_le_bytes), ("", u16::to_be_bytes)]
    {
        sandbox.write("list", format!("{mark}a\r\nb\r\n").encode_utf16().flat_map(encode).collect::<Vec<u8>>());
        sandbox.run("run work --each list").exits(2, &["line 1", "UTF-16"]);
    }
    assert!(!sandbox.path("subagents.db").exists());
}

#[test]
fn the_hint_can_be_pasted_into_a_shell() {
    let sandbox = Sandbox::new();
    for (place, root) in ["my job; v2", "it's  $HOME", "-x"].into_iter().enumerate() {
        let out = Process::of(sandbox.command("run work fail").arg(format!("--root={root}"))).finish().out;
        let again = format!("'{BINARY}' run work fail {}", out.split_once("command with: ").unwrap().1);
        Process::of(sandbox.program("sh").args(["-c", &again])).finish().exits(1, &["1 failed"]);
        assert_eq!(sandbox.json("tree")[place]["name"], root);
        assert_eq!(sandbox.json("tree").as_array().unwrap().len(), place + 1);
    }
}
