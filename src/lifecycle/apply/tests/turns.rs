//! What an open turn keeps: its progress, its entries, its asks and its last activity.

use std::ops::Range;

use super::tree::{NewChild, ROOT, Tree, ending, sent, worker};
use crate::{
    Activity, QueueReason, Status, Timestamp, ToolState,
    lifecycle::{
        events::Event,
        state::{Index, UnsavedWork, WaitEnd},
        values::Origin,
    },
};

fn note() -> Event {
    Event::Noted { json: "1".into() }
}

/// Agent 1 runs again after a crash.
fn resumed() -> Tree {
    let mut tree = Tree::new();
    let agent = tree.running_child(ROOT);
    tree.emit(agent, Event::Interrupted { crashed: true });
    tree.start(agent);
    tree
}

fn crashes_since_progress(tree: &Tree) -> u32 {
    tree.agent(1).open_turn.as_ref().unwrap().resumes_since_progress
}

#[test]
fn saving_spawning_and_returning_are_progress_and_reporting_is_not() {
    let crashes_after = |event| {
        let mut tree = resumed();
        tree.emit(1, event);
        crashes_since_progress(&tree)
    };
    assert_eq!(crashes_after(note()), 0);
    assert_eq!(crashes_after(Event::Transcribed { json: "1".into() }), 0);
    assert_eq!(crashes_after(Event::Stepped { name: "a".into(), json: "1".into(), reads: None, in_step: false }), 0);
    assert_eq!(crashes_after(Event::Suspended { reason: QueueReason::Children, output: "".into() }), 0);
    assert_eq!(crashes_after(Event::Progressed { text: "busy".into(), scope: None }), 1);
    assert_eq!(crashes_after(Event::TimerSet { name: "a".into(), until: Timestamp::default() }), 0);
    assert_eq!(crashes_after(sent("hi")), 1);

    let mut tree = resumed();
    tree.spawn(1);
    assert_eq!(crashes_since_progress(&tree), 0);
}

#[test]
fn only_an_agents_own_doing_shows_that_its_runner_is_not_silent() {
    let mut tree = resumed();
    tree.now = Timestamp::from_millis(5);
    tree.emit(1, Event::Said { text: "hi".into(), scope: None });
    tree.now = Timestamp::from_millis(9);
    tree.emit(1, sent("hi"));
    tree.emit(1, Event::Hosted { worker: Some(worker(1)) });
    assert_eq!(tree.agent(1).runner().unwrap().seen.as_millis(), 5);
}

#[test]
fn entries_share_a_stretch_unless_256_records_lie_between_them() {
    let mut tree = Tree::new();
    let lead = tree.running_child(ROOT);
    let stretches = |tree: &Tree| -> Vec<(u64, u64)> {
        tree.agent(lead).entry_stretches().into_iter().map(|Range { start, end }| (start, end)).collect()
    };
    tree.emit(lead, note());
    assert!(tree.agent(lead).family().is_none());
    // A receipt gives the agent a family before it has a child.
    tree.emit(lead, Event::Took { messages: Vec::new(), receipt: Some(1) });
    assert_eq!(stretches(&tree), [(1, 5)], "without children, the whole journal");
    tree.spawn(lead);
    tree.spawn(lead);
    assert_eq!(stretches(&tree), [(1, 5)]);

    let mut note_as_record = |number: u64| {
        while tree.agent(lead).journal_length + 1 < number {
            tree.emit(lead, Event::Prepared {});
        }
        tree.emit(lead, note());
        stretches(&tree)
    };
    assert_eq!(note_as_record(5 + 255), [(1, 261)]);
    assert_eq!(note_as_record(261 + 256), [(1, 261), (517, 518)]);
}

#[test]
fn the_activity_is_the_start_of_the_last_line_that_is_not_blank() {
    let mut tree = resumed();
    let mut activity_after = |event| {
        tree.emit(1, event);
        tree.agent(1).activity().unwrap().to_string()
    };
    assert_eq!(activity_after(Event::Progressed { text: "one\n  two \n \n".into(), scope: None }), "two");
    assert_eq!(activity_after(Event::Progressed { text: " ".into(), scope: None }), "two");
    assert_eq!(activity_after(Event::Progressed { text: "x".repeat(201).into(), scope: None }), "x".repeat(200));
    let pieces = vec!["text".into(), Activity::tool("grep", ToolState::Refused)];
    assert_eq!(activity_after(Event::Acted { pieces }), "[grep: refused]");
}

#[test]
fn an_ask_in_place_ends_with_its_run_and_any_other_with_its_answer() {
    let mut tree = resumed();
    tree.ask(1, Some("in place"), true);
    let answered = tree.ask(1, Some("answered"), false);
    let ignored = tree.ask(1, Some("ignored"), false);
    let unnamed = tree.ask(1, None, false);
    tree.emit(1, Event::Interrupted { crashed: false });
    assert_eq!(Vec::from_iter(tree.state.ask_ids()), [answered, ignored, unnamed]);
    let end_of = |tree: &Tree, name| tree.agent(1).past().unwrap().wait(name).unwrap().end.clone();
    assert_eq!(end_of(&tree, "ignored"), None);
    assert!(!tree.accepts(1, Event::Resolved { ask: unnamed, json: None, why: None }));

    tree.emit(1, Event::Resolved { ask: answered, json: Some("true".into()), why: None });
    tree.emit(1, Event::Resolved { ask: ignored, json: None, why: None });
    tree.emit(1, Event::Answered { ask: unnamed, json: "false".into(), why: None });
    assert_eq!(end_of(&tree, "answered"), Some(WaitEnd::Answer { json: "true".into(), why: None }));
    assert_eq!(end_of(&tree, "ignored"), Some(WaitEnd::Time));
    assert_eq!(tree.agent(1).messages[0].text(), "false");
    assert!(tree.state.asks().is_empty());
}

#[test]
fn only_a_delegation_counts_as_one() {
    let mut tree = resumed();
    for origin in [Origin::Delegated, Origin::Spawned, Origin::Delegated, Origin::Composed, Origin::Conversation] {
        tree.spawn_as(1, NewChild { origin, ..NewChild::default() });
    }
    assert_eq!(tree.agent(1).open_turn.as_ref().unwrap().delegations, 2);
    assert_eq!(tree.agent(2).profile, tree.agent(4).profile, "siblings of one kind share a profile");
    assert_eq!(&*tree.state.profile(Index(5)).runner, "worker");
}

#[test]
fn the_output_of_unsaved_work_is_forgotten_once_the_runner_has_run_again() {
    let mut tree = resumed();
    tree.emit(1, Event::Interrupted { crashed: false });
    let unsaved = UnsavedWork { why: "a lock".into(), output: Some("done".into()) };
    tree.state.agent_mut(Index(1)).turn_details_mut().unwrap().unsaved = Some(unsaved.into());
    let has_output = |tree: &Tree| tree.agent(1).turn_details().unwrap().unsaved.as_ref().unwrap().output.is_some();
    tree.start(1);
    assert!(has_output(&tree));
    tree.emit(1, Event::Interrupted { crashed: false });
    assert!(!has_output(&tree));
}

#[test]
fn a_send_replaces_the_timeout_only_if_it_has_one() {
    let mut tree = resumed();
    tree.emit(1, Event::Sent { text: "hi".into(), key: None, timeout_ms: Some(70), trace: None });
    tree.emit(1, sent("hi"));
    assert_eq!(tree.agent(1).extras.as_ref().unwrap().timeout_ms, Some(70));
}

#[test]
fn the_last_16_killed_runners_are_remembered() {
    let mut tree = Tree::new();
    let child = tree.spawn(ROOT);
    for millis in 1..=18 {
        tree.now = Timestamp::from_millis(millis);
        tree.start(child);
        let ending = crate::Ending { turn_id: tree.agent(child).turn_id, ..ending(Status::Cancelled) };
        tree.emit(child, Event::Ended { ending, stopping: true });
        tree.emit(child, Event::Stopped { killed: millis < 18 });
    }
    assert_eq!(Vec::from_iter(tree.state.killed().map(|(_, when)| when.as_millis())), Vec::from_iter(2..=17));
}
