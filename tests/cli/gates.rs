//! Processes that share one gate, as a model's server sees them.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use axum::{Json, Router, http::HeaderMap, routing::post};
use parking_lot::Mutex;
use serde_json::json;

use crate::{model_server::*, project::*};

const WIDTH: usize = 3;
const VICTIM: &str = "Bearer key0";

#[derive(Default)]
struct Calls {
    /// By the key of their process.
    under_way: BTreeMap<String, usize>,
    most: usize,
    victim_is_dead: bool,
}

/// `start` gives the command of each of three processes, and `finish` sees the work of the last two through. The first
/// one's calls hang, so that it comes to hold every permit, and then it is killed.
pub async fn three_share_a_gate(project: &Project, start: impl Fn(usize) -> String, finish: impl FnOnce(Vec<Process>)) {
    let calls = Arc::new(Mutex::new(Calls::default()));
    let theirs = calls.clone();
    let handle = async move |headers: HeaderMap| {
        let key = headers["authorization"].to_str().unwrap().to_owned();
        {
            let mut calls = theirs.lock();
            *calls.under_way.entry(key.clone()).or_default() += 1;
            let live = calls.under_way.iter().filter(|(key, _)| !calls.victim_is_dead || *key != VICTIM);
            calls.most = calls.most.max(live.map(|(_, count)| count).sum());
        }
        tokio::time::sleep(if key == VICTIM { Duration::from_secs(3600) } else { Duration::from_millis(40) }).await;
        *theirs.lock().under_way.entry(key).or_default() -= 1;
        Json(json!({"choices": [{"message": {"role": "assistant", "content": "done"}, "finish_reason": "stop"}]}))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let flags = format!("--model m --gate m={WIDTH} --base-url http://{}/v1", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().route("/v1/chat/completions", post(handle))).into_future());

    let start = |n: usize| {
        Process::of(project.command(&format!("{} {flags}", start(n))).env("OPENAI_API_KEY", format!("key{n}")))
    };
    let mut processes: Vec<Process> = (0..3).map(start).collect();
    eventually("one process holds every permit", || calls.lock().under_way.get(VICTIM) == Some(&WIDTH));
    eventually("diagnostics name the gate", || project.run("diagnostics r1").out.contains("waits at the gate m"));
    {
        let mut calls = calls.lock();
        drop(processes.remove(0));
        calls.victim_is_dead = true;
    }
    finish(processes);
    assert_eq!(calls.lock().most, WIDTH);
}

pub fn with_thinker(project: Project) -> Project {
    project.write("agents/thinker.md", "---\ndescription: Thinks once, and answers\non_crash: resume\n---\nThink.");
    project.write("inputs", (0..60).map(|n| format!("{n}\n")).collect::<String>());
    project
}

#[tokio::test(flavor = "multi_thread")]
async fn three_processes_on_one_file_never_pass_a_gate_together() {
    let finish = |runs: Vec<Process>| {
        for run in runs {
            run.finish().exits(0, &["60 completed"]);
        }
    };
    three_share_a_gate(&with_thinker(Project::new()), |n| format!("run thinker --each inputs --root r{n}"), finish)
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_429_pauses_the_models_gate_for_all() {
    let times = Arc::new(Mutex::new(Vec::new()));
    let theirs = times.clone();
    let server = ModelServer::start(move |_| {
        theirs.lock().push(std::time::Instant::now());
        if theirs.lock().len() == 1 { Reply::Error(429, Some("1"), "slow down".into()) } else { text("done") }
    })
    .await;
    let words = format!("run thinker a b c --model m --gate m=1 --base-url {}", server.url);
    with_thinker(Project::new()).run(&words).exits(0, &["3 completed"]);
    let times = times.lock();
    assert!(times[1] - times[0] >= Duration::from_millis(990));
}

#[test]
fn a_malformed_gate_shows_the_right_forms() {
    for (gate, words) in
        [("m", "NAME=5,60/1m"), ("m=fast", "60/1m for sixty"), ("m=0", "write 5"), ("=5", "cannot name a gate")]
    {
        Project::new().run(&format!("run work a --gate {gate}")).exits(2, &[words]);
    }
}
