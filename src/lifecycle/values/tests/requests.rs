//! Spawns, waits, asks and messages.

use std::time::Duration;

use serde_json::json;

use crate::{Activity, AgentId, Ask, AskId, Input, LimitWait, Message, Source, Spawn, Timestamp, Wait, WaitsFor};

#[test]
fn a_spawn_keeps_all_that_it_is_given() {
    let sibling = AgentId::from_bytes([1; 16]);
    let spawn = Spawn::new("worker", "task").name(" Ada ").key("k").timeout(Duration::from_secs(2)).priority(-3);
    let spawn = spawn.cwd("src").env("A", "1").env_remove("B").label("team", "x").replacing(sibling);
    assert_eq!(spawn.name.as_deref(), Some("Ada"));
    assert_eq!(spawn.input, Input { text: "task".into(), key: Some("k".into()), timeout_ms: Some(2000) });
    let details = json!({"priority": -3, "labels": {"team": "x"}, "cwd": "src", "replaces": sibling, "env": {"A": "1", "B": null}});
    assert_eq!(json!(spawn.details), details);
    assert_eq!(spawn.name(" ").name, None);
}

#[test]
fn only_a_count_without_ids_takes_unread_endings() {
    let waits = [Wait::any(), Wait::all(), Wait::any().ids([]), Wait::all().ids([])];
    assert_eq!(waits.map(|wait| wait.takes_unread_endings()), [true, false, false, false]);
    assert!(Wait::any().only_ended().only_ended);
}

#[test]
fn a_messages_source_says_whether_it_is_new_work_and_whether_it_is_the_systems() {
    let kind = |source| {
        let message = Message { id: 1, source, text: "hi".into() };
        (message.is_from_above(), message.is_system())
    };
    let child = AgentId::from_bytes([1; 16]);
    assert_eq!([Source::Task, Source::Person].map(kind), [(true, false); 2]);
    assert_eq!(kind(Source::Parent), (true, true));
    assert_eq!([Source::Child(child), Source::Ending(child), Source::Answer(AskId(1))].map(kind), [(false, true); 3]);
}

#[test]
fn each_kind_of_ask_has_its_schema() {
    assert_eq!(Ask::confirm("Go?").schema(), &json!({"type": "boolean"}));
    assert_eq!(Ask::text("Why?").schema(), &json!({"type": "string"}));
    let choice = Ask::choice("Which?", ["a", "b"]);
    assert_eq!((choice.prompt(), choice.schema()), ("Which?", &json!({"enum": ["a", "b"]})));
}

#[test]
fn waits_and_activities_are_put_into_words() {
    let until = Timestamp::from_millis(1000);
    let limit = Box::new(LimitWait { gate: "model".into(), until, why: "busy".into() });
    assert_eq!(WaitsFor::Timer { until }.to_string(), format!("sleeps until {until}"));
    assert_eq!(WaitsFor::Gate { name: "gpu".into() }.to_string(), "waits at the gate gpu");
    assert_eq!(WaitsFor::Person { ask: AskId(4) }.to_string(), "waits for a person to answer ask 4");
    assert_eq!(WaitsFor::Limit(limit).to_string(), format!("waits until {until} for the limit of model: busy"));
    assert_eq!(Activity::Skipped { bytes: Activity::MAX_BYTES }.to_string(), "[16384 bytes skipped]");
}
