//! Children, and an Outcome's buckets and advice.

use serde_json::{Value, json};

use crate::{AgentId, Ask, AskId, Child, Error, OpenAsk, Outcome, OutcomeStatus, summarize};

const ID: [u8; 16] = [1; 16];

fn child(status: &str, more: Value) -> Child {
    let mut fields = json!({"id": AgentId::from_bytes(ID), "agent": "worker", "status": status});
    fields.as_object_mut().unwrap().extend(serde_json::from_value::<serde_json::Map<_, _>>(more).unwrap());
    serde_json::from_value(fields).unwrap()
}

fn ended(status: &str, outcome: &str) -> Child {
    child(status, json!({"turn_id": 1, "outcome": outcome, "stop_reason": "error"}))
}

fn of(statuses: &[&str]) -> Outcome {
    summarize(statuses.iter().map(|status| child(status, json!({}))))
}

#[test]
fn each_child_is_in_the_bucket_of_its_last_outcome() {
    let statuses = ["running", "detached", "closed", "timed_out", "queued", "cancelled", "completed", "failed"];
    let mut children = Vec::from(statuses.map(|status| child(status, json!({}))));
    children.push(ended("closed", "completed"));
    let outcome = summarize(children);
    let statuses = |children: &[Child]| Vec::from_iter(children.iter().map(|child| child.status().to_string()));
    assert_eq!(statuses(outcome.completed()), ["completed", "closed"]);
    assert_eq!(statuses(outcome.failed()), ["failed"]);
    assert_eq!(statuses(outcome.timed_out()), ["timed_out"]);
    assert_eq!(statuses(outcome.cancelled()), ["closed", "cancelled"]);
    assert_eq!(statuses(outcome.detached()), ["detached"]);
    assert_eq!(statuses(outcome.incomplete()), ["running", "queued"]);
    assert_eq!(outcome.tally(), "2 completed, 1 failed, 1 timed out, 2 cancelled, 1 detached, 2 incomplete");
}

#[test]
fn an_outcome_is_complete_only_if_every_child_completed() {
    assert_eq!(of(&[]).summary(), "No children to report.");
    for (statuses, verdict) in [
        (["completed", "completed"], OutcomeStatus::Completed),
        (["completed", "failed"], OutcomeStatus::Partial),
        (["queued", "failed"], OutcomeStatus::Incomplete),
    ] {
        let outcome = of(&statuses);
        let is_complete = verdict == OutcomeStatus::Completed;
        assert_eq!(outcome.status(), verdict);
        let json = json!(outcome);
        assert_eq!([&json["complete"], &json["partial"]], [is_complete, !is_complete]);
        assert_eq!(json.get("asks"), None);
        assert_eq!(outcome.into_result().ok().map(|children| children.len()), is_complete.then_some(2));
    }
}

#[track_caller]
fn assert_advice(outcome: &Outcome, beginnings: &[&str]) {
    let actions = outcome.next_actions();
    assert_eq!(actions.len(), beginnings.len(), "{actions:?}");
    assert!(actions.iter().zip(beginnings).all(|(action, start)| action.starts_with(start)), "{actions:?}");
}

#[test]
fn each_kind_of_child_has_its_advice_unless_it_is_closed() {
    assert_advice(&of(&["completed"]), &[]);
    assert_advice(&of(&["failed"]), &["Read each failed child's error"]);
    assert_advice(&of(&["timed_out"]), &["Give each timed-out child"]);
    assert_advice(&of(&["cancelled", "closed"]), &["Send a cancelled child more input"]);
    assert_advice(&of(&["detached"]), &["A detached child was cut off"]);
    assert_eq!(of(&["queued", "running"]).summary(), "2 incomplete. Wait again for the 2 still at work.");
    assert_advice(&summarize(["failed", "timed_out", "cancelled"].map(|outcome| ended("closed", outcome))), &[]);

    let without_runner = summarize([child("queued", json!({"no_runner": true}))]);
    assert_advice(&without_runner, &["No runner is registered here for", "Wait again for the 1"]);
    let blocked = || child("queued", json!({"reason": "blocked"}));
    assert_advice(&summarize([blocked()]), &["Do not wait for the blocked leads (1): their code no longer fits"]);
    assert_advice(
        &summarize([blocked(), child("running", json!({}))]),
        &["Do not wait for the blocked leads (1)", "Wait again for the 1 "],
    );
    let discarding = |count: u32| {
        child("completed", json!({"turn_id": 1, "outcome": "completed", "stop_reason": "finished", "discarded": count}))
    };
    assert_advice(&summarize([discarding(2), discarding(3)]), &["Unread input was discarded (5 in all)"]);
}

#[test]
fn a_wait_says_what_else_there_is_to_read() {
    let mut outcome = of(&[]);
    assert!(!outcome.was_interrupted());
    let ask = OpenAsk { id: AskId::from(4), agent: AgentId::from_bytes(ID), ask: Ask::text("Why?"), until: None };
    outcome.interrupted = true;
    outcome.more_endings = 3;
    outcome.asks = vec![ask.clone()];
    assert_advice(&outcome, &["A message arrived", "An agent below waits", "Wait again to get 3 more"]);
    assert!(outcome.was_interrupted());
    assert_eq!(outcome.asks(), [ask]);
    assert_eq!(json!(outcome)["asks"][0]["prompt"], "Why?");
}

#[test]
fn a_child_that_did_not_complete_is_an_error_with_its_name_and_its_cause() {
    let error_of = |child: Child| match child.check_completed() {
        Err(Error::ChildFailed { name, cause, .. }) => format!("{name}: {cause}"),
        other => panic!("{other:?}"),
    };
    assert_eq!(error_of(child("running", json!({}))), "worker: wait for it to end");
    assert_eq!(error_of(ended("failed", "failed")), "worker: error");
    let named = json!({"name": "Ada", "turn_id": 1, "outcome": "failed", "stop_reason": "error", "error": "no"});
    assert_eq!(error_of(child("failed", named)), "Ada: no");
}

#[test]
fn a_child_with_half_an_ending_is_not_read() {
    let json = json!({"id": AgentId::from_bytes(ID), "agent": "worker", "status": "failed", "outcome": "failed"});
    assert!(serde_json::from_value::<Child>(json).is_err());
}
