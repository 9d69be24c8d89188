//! When an owner writes a snapshot.

use super::{
    fetching::{status, with_ended_children},
    requests::*,
    rig::Rig,
};
use crate::{
    ownership::{CommitResult, Input},
    store::snapshot::Fetched,
};

/// Wins the tree with a state whose stored snapshot was no good, so that another is due whatever is written.
fn win_with_a_snapshot_due(rig: &mut Rig) {
    rig.shows_snapshots = true;
    let mut state = rig.whole_state();
    state.void_snapshot();
    rig.win_with(state, &[]);
}

#[test]
fn an_idle_owner_writes_a_snapshot_that_is_due_once() {
    let mut rig = Rig::with_session();
    rig.feed(Input::Adopt);
    win_with_a_snapshot_due(&mut rig);
    rig.did(&["claim", "poll"]);
    rig.advance();
    rig.did(&["commit: snapshot"]);
    rig.confirm_commit();
    rig.idles_for(100);
}

#[test]
fn a_snapshot_goes_with_the_commit_after_the_one_that_made_it_due() {
    let mut rig = Rig::with_session();
    rig.call("a", spawn("a"));
    win_with_a_snapshot_due(&mut rig);
    rig.call("b", spawn("b"));
    rig.did(&["claim", "poll", "commit: spawned"]);
    rig.confirm_commit();
    rig.did(&["commit: spawned, snapshot", "answer a"]);
}

#[test]
fn a_tree_that_has_never_had_a_snapshot_has_nothing_to_unload() {
    let mut rig = Rig::with_session();
    rig.call("a", spawn("a"));
    win_with_a_snapshot_due(&mut rig);
    assert_eq!(rig.machine.next_wake(), None);
}

#[test]
fn after_a_commit_with_a_snapshot_has_failed_no_snapshot_is_tried_for_a_while() {
    let mut rig = Rig::with_session();
    rig.feed(Input::Adopt);
    win_with_a_snapshot_due(&mut rig);
    rig.advance();
    rig.lose_commit();
    rig.skip();
    rig.after(10, &["claim"]);
    win_with_a_snapshot_due(&mut rig);
    rig.did(&["poll"]);
    rig.idles_for(39);
    rig.now = rig.now.plus(1);
    rig.advance();
    rig.did(&["commit: snapshot"]);
}

#[test]
fn a_failed_commit_without_a_snapshot_puts_no_snapshot_off() {
    let mut rig = Rig::with_session();
    rig.call("a", spawn("a"));
    win_with_a_snapshot_due(&mut rig);
    rig.lose_commit();
    rig.skip();
    rig.after(10, &["claim"]);
    win_with_a_snapshot_due(&mut rig);
    rig.advance();
    rig.did(&["poll", "commit: snapshot"]);
}

#[test]
fn a_part_is_not_read_back_before_the_snapshot_that_unloaded_it_is_durable() {
    let mut rig = with_ended_children();
    rig.feed(Input::Adopt);
    win_with_a_snapshot_due(&mut rig);
    rig.advance();
    rig.call("b", status(&rig, "b"));
    rig.did(&["claim", "poll", "commit: snapshot"]);
    rig.confirm_commit();
    rig.did(&["fetch 1"]);
    rig.supply_parts();
    rig.did(&["answer b"]);
}

#[test]
fn a_fetch_does_not_wait_for_a_commit_that_has_no_snapshot() {
    let mut rig = with_ended_children();
    rig.own();
    rig.call("note", note(rig.log.runs["live"], 1));
    rig.call("b", status(&rig, "b"));
    rig.did(&["commit: noted", "fetch 1"]);
}

#[test]
fn no_snapshot_is_taken_during_a_fetch() {
    let mut rig = with_ended_children();
    let run = rig.log.runs["live"];
    rig.own();
    rig.shows_snapshots = true;

    // Write until a commit makes a snapshot due, which plans the snapshot for the next batch.
    for number in 0..100 {
        rig.call(&format!("note {number}"), note(run, number));
        let batch = rig.land();
        rig.feed_alone(Input::CommitEnded { batch, result: CommitResult::Durable });
        if rig.machine.owned().unwrap().state().is_snapshot_due() {
            break;
        }
    }
    rig.skip();
    rig.call("b", status(&rig, "b"));
    rig.did(&["fetch 1"]);
    rig.supply_parts();
    rig.did(&["answer b", "commit: snapshot"]);
}

#[test]
fn a_snapshot_that_could_not_be_read_is_replaced() {
    let mut rig = with_ended_children();
    rig.own();
    rig.shows_snapshots = true;
    rig.call("b", status(&rig, "b"));
    rig.end_fetch(Ok(Fetched::Rebuilt(Box::new(rig.whole_state()))));
    rig.did(&["fetch 1", "answer b", "commit: snapshot"]);
}
