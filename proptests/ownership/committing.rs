//! Batches: what waits for a commit, what shares one, and what the store is told.

use std::time::Duration;

use super::{requests::*, rig::Rig};
use crate::{
    Timestamp,
    lifecycle::Verb,
    ownership::{CommitResult, Input},
    store::Demand,
};

#[test]
fn nothing_happens_before_the_commit_is_durable_and_then_starts_come_before_answers() {
    let mut rig = Rig::owning();
    rig.slots = 1;
    rig.call("spawn", spawn("a"));
    rig.did(&["commit: spawned, started"]);
    assert!(!rig.machine.is_committed());
    rig.confirm_commit();
    rig.did(&["start a", "answer spawn"]);
    assert!(rig.machine.is_committed());
}

#[test]
fn calls_that_come_together_share_a_commit() {
    let mut rig = Rig::owning();
    rig.call_alone("a", spawn("a"));
    rig.call_alone("b", spawn("b"));
    rig.did(&[]);
    assert!(!rig.machine.is_committed());
    rig.advance();
    rig.confirm_commit();
    rig.did(&["commit: spawned, spawned", "answer a", "answer b"]);
}

#[test]
fn what_is_decided_during_a_commit_goes_to_the_store_before_that_commits_effects() {
    let mut rig = Rig::owning();
    for name in ["a", "b", "c"] {
        rig.call(name, spawn(name));
    }
    rig.did(&["commit: spawned"]);
    rig.confirm_commit();
    rig.did(&["commit: spawned, spawned", "answer a"]);
    rig.confirm_commit();
    rig.did(&["answer b", "answer c"]);
}

#[test]
fn a_read_waits_for_the_writes_before_it_and_for_none_after_it() {
    let mut rig = Rig::owning();
    rig.call_alone("before", read());
    rig.did(&["answer before"]);
    rig.call("spawn", spawn("a"));
    rig.call("after", read());
    rig.did(&["commit: spawned"]);
    rig.confirm_commit();
    rig.did(&["answer spawn", "answer after"]);
}

#[test]
fn the_result_of_another_batch_is_ignored() {
    let mut rig = Rig::owning();
    rig.call("spawn", spawn("a"));
    for result in [CommitResult::Durable, CommitResult::Refused] {
        rig.feed(Input::CommitEnded { batch: rig.next_number(), result });
    }
    rig.did(&["commit: spawned"]);
    rig.confirm_commit();
    rig.did(&["answer spawn"]);
}

#[test]
fn starts_count_as_pending_from_their_decision_until_they_are_durable() {
    let mut rig = Rig::owning();
    rig.slots = 3;
    assert_eq!(rig.machine.pending_starts(), 0);
    for (name, pending) in [("a", 1), ("b", 2), ("c", 3), ("no-slot", 3)] {
        rig.call(name, spawn(name));
        assert_eq!(rig.machine.pending_starts(), pending);
    }
    for pending in [2, 0] {
        rig.confirm_commit();
        assert_eq!(rig.machine.pending_starts(), pending);
    }
}

#[test]
fn the_lag_and_the_durable_position_follow_the_oldest_batch() {
    let progress = |rig: &Rig| {
        let owned = rig.machine.owned().unwrap();
        assert_eq!(owned.durable_position(), rig.history.len() as u64);
        owned.lag(rig.now)
    };
    let mut rig = Rig::owning();
    assert_eq!(progress(&rig), Duration::ZERO);
    rig.call_alone("a", spawn("a"));
    rig.now = rig.now.plus(5);
    assert_eq!(progress(&rig), Duration::from_millis(5));
    rig.call("b", spawn("b"));
    rig.now = rig.now.plus(30);
    rig.call("c", spawn("c"));
    rig.now = rig.now.plus(7);
    assert_eq!(progress(&rig), Duration::from_millis(42));
    rig.confirm_commit();
    assert_eq!(progress(&rig), Duration::from_millis(7));
    rig.confirm_commit();
    assert_eq!(progress(&rig), Duration::ZERO);
}

#[test]
fn a_stop_of_a_turn_that_runs_here_is_an_action_and_no_letter() {
    let (mut rig, run) = Rig::owning_a_turn();
    rig.call("cancel", host(Verb::Cancel(run.agent)));
    rig.confirm_commit();
    rig.did(&["commit: ended", "stop a", "answer cancel"]);
}

#[test]
fn starts_and_stops_on_another_worker_are_letters_in_the_commit() {
    let mut rig = Rig::with_session();
    rig.earlier(spawn("a"));
    rig.own();
    rig.call("offer", offer(OTHER));
    assert_eq!(rig.machine.pending_starts(), 0);
    rig.confirm_commit();
    rig.did(&["commit: started, start a on worker 2", "answer offer"]);
    rig.call("cancel", host(Verb::Cancel(rig.log.runs["a"].agent)));
    rig.confirm_commit();
    rig.did(&["commit: ended, stop a on worker 2", "answer cancel"]);
}

#[test]
fn another_worker_is_asked_by_letter_about_its_overdue_turn() {
    let mut rig = Rig::with_session();
    rig.earlier(spawn_with_timeout("a", 100));
    rig.earlier(offer(OTHER));
    rig.own();
    rig.after(100, &["commit: check deadline of a on worker 2"]);
}

#[test]
fn the_ending_of_an_agent_with_children_is_announced() {
    let (mut rig, run) = Rig::owning_a_turn();
    rig.call("spawn", turn(run, spawning(child("b"))));
    rig.confirm_commit();
    rig.did(&["commit: spawned", "answer spawn"]);
    rig.call("cancel", host(Verb::Cancel(run.agent)));
    rig.skip();
    rig.confirm_commit();
    rig.did(&["stop a", "answer cancel", "parents ended: a"]);
}

#[test]
fn a_commit_tells_the_store_when_the_tree_needs_an_owner_and_which_runners_it_wants() {
    let confirm = |rig: &mut Rig| {
        let Demand { position, updated, at_rest, wake_at, wanted } = rig.commit.as_ref().unwrap().1.demand.clone();
        rig.confirm_commit();
        assert_eq!((position, updated), (rig.history.len() as u64, rig.now));
        (at_rest, wake_at, wanted)
    };
    let mut rig = Rig::owning();
    rig.call("spawn", spawn("a"));
    assert_eq!(confirm(&mut rig), (false, None, vec!["helper".into()]));
    rig.slots = 1;
    rig.advance();
    assert_eq!(confirm(&mut rig), (false, Some(Timestamp::default()), vec![]));
    let run = rig.log.runs["a"];
    rig.call("park", park(run, rig.now.plus(100)));
    assert_eq!(confirm(&mut rig), (false, Some(rig.now.plus(100)), vec![]));
    rig.call("cancel", host(Verb::Cancel(run.agent)));
    assert_eq!(confirm(&mut rig), (true, None, vec![]));
}

#[test]
fn a_queued_turn_starts_as_soon_as_this_process_has_both_a_slot_and_the_runner() {
    let mut rig = Rig::with_session();
    rig.earlier(spawn("a"));
    rig.own();
    rig.idles_for(50);
    for (slots, has_runner) in [(0, true), (1, false)] {
        rig.slots = slots;
        rig.has_runner = has_runner;
        rig.advance();
        rig.did(&[]);
        assert_eq!(rig.machine.next_wake(), None, "nothing was decided, so nothing is left to unload");
    }
    rig.has_runner = true;
    rig.advance();
    rig.did(&["commit: started"]);
}

#[test]
fn an_abandoned_wait_gives_its_turn_the_slot_back_and_gets_no_answer() {
    let (mut rig, run) = Rig::owning_a_turn();
    let waiters = |rig: &Rig| rig.machine.owned().unwrap().waiters_of(run.agent);
    let first = rig.call_alone("first", turn(run, recv_forever()));
    let second = rig.call("second", turn(run, recv_forever()));
    rig.confirm_commit();
    assert_eq!(waiters(&rig), 2);
    rig.feed(Input::Abandon(first));
    rig.did(&["commit: blocked"]);
    rig.feed(Input::Abandon(second));
    rig.confirm_commit();
    rig.did(&["commit: unblocked"]);
    assert_eq!(waiters(&rig), 0);
}
