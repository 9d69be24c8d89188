//! Which replies of a coding agent count as completed, with the scripted agent.

use serde_json::{Value, json};

use crate::{
    coding_agents::{project, run},
    project::*,
};

fn chunk(kind: &str, text: &str, meta: Value) -> String {
    format!("update {}", json!({"sessionUpdate": kind, "content": {"type": "text", "text": text}, "_meta": meta}))
}

#[track_caller]
fn output(ran: Ran) -> String {
    ran.exits(0, &[]);
    ran.json()["completed"][0]["output"].as_str().unwrap().into()
}

#[test]
fn a_turn_with_no_text_and_no_call_fails_with_its_stderr() {
    let project = project("");
    run(&project, "", "quiet the model is gone").exits(1, &["no text and no call", "the model is gone"]);
    assert_eq!(output(run(&project, "--approve all", "sh true")), "");
}

#[test]
fn a_reply_that_is_tried_again_counts_only_once_it_is_finished() {
    let project = project("");
    let retry = chunk("agent_thought_chunk", "Retrying", json!({"retry": true}));
    let again = chunk("agent_message_chunk", "whole", json!({"reset": true}));
    assert_eq!(output(run(&project, "", &format!("say half ;; {again}"))), "whole");
    assert_eq!(output(run(&project, "", &format!("say half ;; {retry} ;; {again}"))), "whole");
    run(&project, "--approve all", &format!("sh true ;; say half ;; {retry}")).exits(1, &["blocked, malformed or cut"]);
}

#[test]
fn half_an_emoji_costs_no_text_and_what_cannot_be_read_fails_the_turn() {
    let project = project("");
    let piece = chunk("agent_message_chunk", "TEXT", Value::Null).replace("TEXT", r"a\ud83d b\ud83d\ude00 \\ud83d");
    assert_eq!(output(run(&project, "", &piece)), "a\u{fffd} b😀 \\ud83d");
    let call = r#"update {"sessionUpdate": "tool_call", "toolCallId": "call 1", "title": "cut \udc00"}"#;
    assert_eq!(output(run(&project, "", &format!("{call} ;; say done"))), "done");

    for broken in [
        r#"raw Loading...{"jsonrpc": "2.0", "method": "a"}"#,
        r#"raw {"jsonrpc": "2.0", "method": "session/upd"#,
        r#"update {"sessionUpdate": "agent_message_chunk"}"#,
    ] {
        run(&project, "", &format!("say one ;; {broken} ;; say two")).exits(1, &["cannot be read"]);
    }
    assert_eq!(output(run(&project, "", r#"update {"sessionUpdate": "new_kind"} ;; say fine"#)), "fine");
}

#[test]
fn an_agent_that_floods_fails_alone_in_little_memory() {
    let project = project("");
    project.write("tasks", "flood\nvalues 15000000\nvalues 20000000\nsay fine");
    let outcome: Value =
        serde_json::from_str(&project.sh("ulimit -d 700000; subagents run coder --each tasks --json; true")).unwrap();
    let errors: Vec<&str> =
        outcome["failed"].as_array().unwrap().iter().map(|child| child["error"].as_str().unwrap()).collect();
    for (error, cause) in errors.iter().zip(["max_text_bytes", "more than 200000 values", "longer than 32 MiB"]) {
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!((errors.len(), &outcome["completed"][0]["output"]), (3, &json!("fine")));
}

#[test]
fn a_timeout_has_the_end_of_stderr() {
    run(&project(""), "--timeout 2s", "quiet stuck on a lock ;; hang").exits(1, &["timed_out", "stuck on a lock"]);
}

#[test]
fn a_result_is_held_to_its_schema() {
    let project = project("result_schema = { type = 'array' }");
    assert_eq!(output(run(&project, "", "say [1]")), "[1]");
    assert_eq!(output(run(&project, "", "if-corrected [2] ;; say I am done")), "[2]");
    run(&project, "", "if-corrected still no ;; say no").exits(1, &["result_schema", r#""output":"still no""#]);
}

#[test]
fn a_message_after_a_failure_comes_with_the_task_and_no_message_is_a_command() {
    let project = project("");
    run(&project, "--root r", "error in the task").exits(1, &[]);
    let id = &project.children("r", "id")[0];
    let send = |message: &str| output(project.start_with("send --wait --json", &[id, message]).finish());
    let heard = send("recall");
    assert!(heard.contains("You were sent this earlier") && heard.contains("error in the task"), "{heard}");
    let heard = send("/login returns 500\n\nrecall");
    assert!(heard.ends_with("| This is your next message:  /login returns 500  recall"), "{heard}");
}

#[test]
fn a_command_that_is_still_running_at_the_reply_is_pointed_out() {
    let project = project("");
    let call = json!({"sessionUpdate": "tool_call", "toolCallId": "x", "kind": "execute", "title": "make test"});
    let said = output(run(&project, "", &format!("update {call} ;; say I will wait")));
    assert_eq!(said, "waited");
}

#[test]
fn a_retry_goes_on_in_the_same_session() {
    let project = project("");
    run(&project, "--root r --approve all", "sh echo once >> log ;; error ;; recall").exits(1, &[]);
    let heard = output(project.run("retry r --json"));
    assert!(heard.starts_with("sh echo once") && heard.contains("do nothing twice"), "{heard}");
    assert_eq!(project.log(), ["once"]);
}

#[test]
fn a_refusal_that_it_has_worked_past_does_not_fail_the_turn() {
    let project = project("permissions = { deny = ['Bash(rm:*)'] }");
    assert_eq!(output(run(&project, "--approve all", "sh rm file ;; say my report ;; sh true")), "my report");
}
