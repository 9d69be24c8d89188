//! `examples/research.rs` under SIGKILL, and a person's side of a lead on the command line.

use std::{collections::BTreeSet, io::Write, process::Stdio, time::Duration};

use serde_json::json;
use subagents::{SqliteStore, lifecycle::Event, observe::Observer, testing::check_history};

use crate::{model_server::*, project::*};

/// The saved steps and the ended searches, as the example names them when it works on them.
async fn done(project: &Project) -> BTreeSet<String> {
    let Ok(store) = SqliteStore::open_read_only(project.path("research.db")) else { return BTreeSet::new() };
    let observer = Observer::new(store);
    let Some(root) = observer.roots().await.unwrap().pop() else { return BTreeSet::new() };
    let history = observer.history(root.id).await.unwrap();
    check_history(&history).unwrap();
    let mut done = BTreeSet::new();
    for record in &history {
        match record.event() {
            Event::Stepped { name, .. } => {
                done.insert(name.to_string());
            }
            Event::Spawned { input, .. }
                if history.iter().any(|r| r.agent() == record.agent() && r.event().ending().is_some()) =>
            {
                done.insert(input.to_string());
            }
            Event::Resolved { .. } | Event::TimerSet { .. } => {
                done.insert(record.event().name().into());
            }
            _ => {}
        }
    }
    done
}

#[tokio::test]
async fn the_research_example_outlasts_fifty_kills() {
    let example = example("research");
    let project = Project::new();
    let mut random = fastrand::Rng::with_seed(11);
    let mut saved = BTreeSet::new();
    let mut stages = Vec::new();

    for life in 0..=50 {
        let mut process = Process::of(project.program(example.to_str().unwrap()).stdin(Stdio::piped()));
        let mut keyboard = process.child().stdin.take().unwrap();
        // Lives grow, so that kills fall in every stage. None is long enough for the last step.
        if life >= 35 {
            keyboard.write_all(b"y\n").unwrap();
        }
        if life < 50 {
            std::thread::sleep(Duration::from_micros(random.u64(..=(10_000 + 4_000 * life).min(190_000))));
            process.child().kill().unwrap();
        }
        let ran = process.finish();
        for work in ran.out.lines().filter_map(|line| line.strip_prefix("working on ")) {
            assert!(!saved.contains(work), "{work} ran again after it was saved");
        }
        assert!(!(saved.contains("resolved") && ran.out.contains("Approve")), "the person was asked again");
        if life == 50 {
            ran.exits(0, &["answer: scattering (books), scattering (papers), scattering (web)\n"]);
        }
        let now = done(&project).await;
        assert!(now.is_superset(&saved));
        saved = now;
        stages.push(saved.len());
    }
    println!("things saved after each life: {stages:?}");
    assert_eq!(saved.len(), 10, "{saved:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_grandchilds_ask_reaches_a_person_and_no_agent_can_answer_it() {
    let server = ModelServer::start(|request| match (request.system(), request.step()) {
        ("Lead.", 0) => calls([("delegate", json!({"subagent": "part", "task": "look"}))]),
        (_, 0) => calls([("list_agents", json!({}))]),
        _ => text(request.results()[0].clone()),
    })
    .await;
    let project = Project::new();
    let file = |keys: &str, body: &str| format!("---\ndescription: Does a part of this test\n{keys}\n---\n{body}");
    project.write("agents/lead.md", file("escalate: true\nsubagents: part\ntoolsets: roster", "Lead."));
    project.write("agents/part.md", file("toolsets: manager\npermissions: {ask: [list_agents]}", "Part."));
    let run = project.start(&format!("run lead go --root r --model m --base-url {}", server.url));
    eventually("it asks", || project.run("tree r").out.contains("queued (ask)"));

    let ask = project.json("asks r")[0].clone();
    let tree = project.json("tree r");
    let asker = &tree["children"][0]["children"][0];
    assert_eq!((&ask["agent"], &asker["waits_for"]), (&asker["id"], &json!({"kind": "person", "ask": ask["id"]})));
    assert_eq!((ask["until"].as_u64().unwrap() - asker["since"].as_u64().unwrap()).div_ceil(600_000), 6);
    project.run("tree r").exits(0, &["DOING", "waits for a person to answer ask"]);
    project.run("events r --tree").exits(0, &["asked Allow call"]);
    let answer = format!("answer r {} true", ask["id"]);
    for words in [&answer, "cancel r", "delete r"] {
        Process::of(project.command(words).env("SUBAGENTS_AGENT_ID", "x")).finish().exits(2, &["an agent may not"]);
    }
    project.run(&answer).exits(0, &[]);
    run.finish().exits(0, &["1 completed", "agents"]);
    project.run(&answer).exits(2, &["is not open"]);
}
