//! Model agents from files, against a scripted server.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use serde_json::json;

use crate::{model_server::*, project::*};

const KEY: &str = "sk-test-0123456789";

fn start(project: &Project, server: &ModelServer) -> Process {
    let lead = "---\ndescription: Hands the work to others\nsubagents: resume\ntoolsets: manager, roster\non_crash: resume\n---\nLead.";
    project.write("agents/lead.md", lead);
    let mut command = project.command("run lead task --root r --model scripted --json");
    Process::of(command.env("OPENAI_BASE_URL", &server.url).env("OPENAI_API_KEY", KEY))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kill_between_two_tool_calls_repeats_no_model_call_and_no_spawn() {
    let may_answer = Arc::new(AtomicBool::new(false));
    let gate = may_answer.clone();
    let server = ModelServer::start(move |request| match request.step() {
        0 => calls([
            ("spawn_agent", json!({"agent": "resume", "task": "first"})),
            ("delegate", json!({"subagent": "resume", "task": "block"})),
        ]),
        1 if !gate.load(SeqCst) => Reply::Never,
        1 => calls([("wait_agent", json!({}))]),
        _ => text(&request.results()[2]["summary"]),
    })
    .await;
    let project = Project::new();

    // One call of the reply has its result, and the other has spawned and has none.
    let run = start(&project, &server);
    eventually("the delegate runs", || project.log().contains(&"block".into()));
    let events = format!("events {}", project.children("r", "id")[0]);
    eventually("the first result is stored", || project.run(&events).out.contains("tool_result"));
    drop(run);
    project.write("go", "");

    // Both have their results, and the next model call is under way.
    let run = start(&project, &server);
    eventually("the model is asked again", || server.requests().len() == 2);
    drop(run);

    may_answer.store(true, SeqCst);
    start(&project, &server).finish().exits(0, &["2 completed."]);
    assert_eq!(server.requests().iter().map(Request::step).collect::<Vec<_>>(), [0, 1, 1, 2]);
    assert_eq!(project.json("report r")["subtree"]["agents"], 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_is_sent_and_never_stored_even_if_the_server_quotes_it() {
    let server =
        ModelServer::start(|request| Reply::Error(401, None, format!("bad key: {}", request.authorization))).await;
    let project = Project::new();
    start(&project, &server).finish().exits(1, &["bad key: Bearer [secret]"]);
    assert_eq!(server.requests()[0].authorization, format!("Bearer {KEY}"));
    for file in ["subagents.db", "subagents.db-wal"] {
        assert!(!String::from_utf8_lossy(&std::fs::read(project.path(file)).unwrap_or_default()).contains(KEY));
    }
}
