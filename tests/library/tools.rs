//! The tools, called as models really call them.

use serde_json::{Value, json};
use subagents::{tools::*, *};
use tokio::time::Instant;

use crate::rig::*;

async fn call(rig: &Rig, name: &str, arguments: Value) -> ToolResult {
    Toolbox::new(rig, [ToolSet::Manager]).call(ToolCall::new(name, arguments)).await
}

#[tokio::test(start_paused = true)]
async fn an_agent_sees_only_the_tools_that_it_can_use() {
    let lister = async |turn: Turn| {
        Ok(Toolbox::for_turn(&turn).list().into_iter().map(|tool| tool.name).collect::<Vec<_>>().join(" "))
    };
    let with = |set: ToolSet| spec("a").member(spec("code review")).toolset(set);
    for (spec, expected) in [
        (with(ToolSet::Manager), "spawn_agent send_input wait_agent close_agent list_agents read_output"),
        (with(ToolSet::Actor), "spawn status send finish"),
        (with(ToolSet::Conversation), "spawn_code_review send_message_to_agent"),
        (with(ToolSet::Roster), "delegate"),
        (with(ToolSet::Envelope).envelope(Envelope::new()), "spawn_subagent check_subagent message_subagent"),
        (with(ToolSet::Envelope).envelope(Envelope::new().may_message(false)), "spawn_subagent check_subagent"),
        (with(ToolSet::Envelope).envelope(Envelope::new().max_depth(1)), ""),
        (with(ToolSet::Actor).toolset(ToolSet::Manager).limits(Limits::new().max_depth(1)), "send finish"),
        (with(ToolSet::Actor).permissions(Permissions::new().deny(["s*"])), "finish"),
    ] {
        let rig = Rig::of(lister, [spec], Root::new("test")).await;
        assert_eq!(rig.delegate(Spawn::new("a", "")).await.unwrap().output(), Some(expected));
    }
    let rig = Rig::new(scripted()).await;
    let tools = Toolbox::new(&rig, [ToolSet::Actor, ToolSet::Manager]).list();
    assert!(tools.iter().all(|tool| tool.name != "finish" && jsonschema::meta::is_valid(&tool.parameters)));
}

#[tokio::test(start_paused = true)]
async fn what_has_one_meaning_is_accepted() {
    let rig = Rig::new(scripted()).await;
    let spawned =
        call(&rig, "spawn_agent", json!({"agent": "Worker", "task": "hang", "name": null, "timeout_ms": "9000000"}))
            .await;
    let id = &spawned.value()["id"];
    assert_eq!(spawned.value(), &json!({"id": id, "status": "running"}));
    for (arguments, waited) in [
        (json!({"ids": json!([id]).to_string(), "timeout_ms": 120000.0}), 120_000),
        (json!({"ids": id, "timeout_ms": "185", "mode": null}), 185),
        (json!(r#"{"timeoutMs": 0, "mode": 1}"#), 0),
        (json!({"timeout_ms": 31_536_000_000_u64}), 600_000),
        (json!(""), 30_000),
    ] {
        let started = Instant::now();
        let result = call(&rig, "wait_agent", arguments).await;
        assert_eq!((&result.value()["counts"]["incomplete"], started.elapsed()), (&json!(1), ms(waited)), "{result}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_rest_gets_an_error_that_shows_a_right_call() {
    let rig = Rig::new(scripted()).await;
    for (name, arguments, cause) in [
        ("spawn_agent", json!(r#"{"agent": "worker", "#), "not valid JSON"),
        ("spawn_agent", json!([1]), "must be a JSON object"),
        ("spawn_agent", json!({"agent": "worker"}), "`task` is missing"),
        ("spawn_agent", json!({"agent": "worker", "task": " "}), "is empty"),
        ("spawn_agent", json!({"agent": "writer", "task": "a"}), "resumer, worker"),
        ("spawn_agent", json!({"agent": "worker", "prompt": "a"}), "no argument"),
        ("wait_agent", json!({"timeout_ms": -1}), "0 or more"),
        ("wait_agent", json!({"timeout_ms": "soon"}), "whole number"),
        ("wait_agent", json!({"mode": "most"}), "`mode` must be"),
    ] {
        let result = call(&rig, name, arguments).await;
        assert!(result.is_error());
        says(result, &[cause, &format!("A right call: {name}({{")]);
    }
    says(call(&rig, "teleport", json!({})).await, &["no tool named", "spawn_agent, send_input"]);
    assert_eq!(rig.now().await, []);
}

#[tokio::test(start_paused = true)]
async fn a_shared_name_is_never_guessed_and_lost_ids_can_be_listed() {
    let rig = Rig::new(scripted()).await;
    let ids = rig.spawn_all(["twin", "twin", "only"].map(|name| job("long").name(name))).await.unwrap();
    says(
        call(&rig, "close_agent", json!({"id": "twin"})).await,
        &["more than one", &ids[0].to_string(), &ids[1].to_string()],
    );
    assert_eq!(
        call(&rig, "close_agent", json!({"id": "only"})).await.value(),
        &json!({"id": ids[2], "status": "cancelled"})
    );
    let listed = call(&rig, "list_agents", Value::Null).await;
    assert_eq!(
        listed.value()["agents"][1],
        json!({"id": ids[1], "agent": "worker", "name": "twin", "status": "running"})
    );
}

#[tokio::test(start_paused = true)]
async fn a_huge_output_is_bounded_for_the_model_and_whole_for_the_host() {
    let rig = Rig::new(scripted()).await;
    let output = "é🦀\"\n".repeat(375_000);
    let [id, _] = rig.jobs([&output, "fail"]).await;
    let waited = call(&rig, "wait_agent", json!({})).await;
    assert!((15_000..=16 << 10).contains(&waited.to_string().len()));
    says(&waited, &["it broke", "of 3000000 bytes shown; call read_output"]);
    assert_eq!(rig.all().await[0].output(), Some(&*output));

    let mut read = String::new();
    let mut offset = json!(output.len() - 100_000);
    while !offset.is_null() {
        let page = call(&rig, "read_output", json!({"id": id, "offset": offset})).await;
        assert!(page.to_string().len() <= 16 << 10);
        read += page.value()["output"].as_str().unwrap();
        offset = page.value()["next_offset"].clone();
    }
    assert_eq!(read, output[output.len() - 100_000..]);
}

#[tokio::test(start_paused = true)]
async fn a_wide_outcome_keeps_its_counts_and_failures() {
    let rig = Rig::new(scripted()).await;
    rig.spawn_all((0..1000).map(|n| job(if n == 999 { "fail" } else { "fine" }))).await.unwrap();
    let result = call(&rig, "wait_agent", json!({})).await;
    assert!(result.to_string().len() <= 16 << 10);
    assert_eq!(
        (&result.value()["counts"]["completed"], &result.value()["failed"][0]["error"]),
        (&json!(999), &json!("it broke"))
    );
    says(&result.value()["cut"], &["more not shown; call list_agents"]);
}

#[tokio::test(start_paused = true)]
async fn calls_run_side_by_side_answer_in_order_and_replay_safely() {
    let rig = Rig::new(scripted()).await;
    let tools = Toolbox::new(&rig, [ToolSet::Roster]);
    let calls = || {
        ["long", "slow", "fail"]
            .map(|task| ToolCall::new("delegate", json!({"subagent": "worker", "task": task})).id(task))
    };
    let started = Instant::now();
    let results = tools.dispatch(calls()).await;
    assert_eq!(started.elapsed(), secs(60));
    assert_eq!(
        json!(results.iter().map(|result| &result.value()["output"]).collect::<Vec<_>>()),
        json!(["long", "slow", null])
    );
    assert_eq!((tools.dispatch(calls()).await, rig.now().await.len()), (results, 3));
}

#[tokio::test(start_paused = true)]
async fn a_replayed_wait_for_any_gives_the_same_ending_and_a_new_call_the_next() {
    let runner = async |turn: Turn| {
        if turn.input() != "parent" {
            return Ok(turn.input().to_owned());
        }
        for task in ["first", "second"] {
            turn.session().spawn(Spawn::new("a", task)).await?;
            pass(ms(1)).await;
        }
        let tools = Toolbox::new(turn.session(), [ToolSet::Manager]);
        let mut outputs = Vec::new();
        for id in ["call_1", "call_1", "call_2"] {
            let result = tools.call(ToolCall::new("wait_agent", json!({"mode": "any"})).id(id)).await;
            outputs.push(result.value()["completed"][0]["output"].clone());
        }
        Ok(json!(outputs).to_string())
    };
    let rig = Rig::of(runner, [spec("a")], Root::new("test")).await;
    let parent = rig.delegate(Spawn::new("a", "parent")).await.unwrap();
    assert_eq!(parent.output(), Some(r#"["first","first","second"]"#));
}
