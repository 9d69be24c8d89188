//! What a slow or failing store does to timers and to the timeouts of waits.

use super::{requests::*, rig::Rig};
use crate::{Timestamp, ownership::Input};

/// The turn `a` has just begun to wait for ten seconds.
fn with_a_waiting_turn() -> Rig {
    let (mut rig, run) = Rig::owning_a_turn();
    rig.call("wait", turn(run, recv(10_000)));
    rig.confirm_commit();
    rig.did(&["commit: blocked"]);
    rig
}

/// A commit takes this long, and is durable.
fn slow_commit(rig: &mut Rig, ms: u64) {
    rig.feed(Input::StoreInDoubt);
    rig.did(&["commit: nothing"]);
    rig.now = rig.now.plus(ms);
    rig.confirm_commit();
}

/// A commit fails after 100 ms, and the tree is back `ms` after that commit was sent.
fn outage(rig: &mut Rig, ms: u64) {
    rig.feed(Input::StoreInDoubt);
    rig.now = rig.now.plus(100);
    rig.lose_commit();
    rig.did(&["commit: nothing", "outage began"]);
    rig.after(10, &["claim"]);
    rig.now = rig.now.plus(ms - 110);
    rig.win();
    rig.confirm_commit();
    rig.did(&["poll", "commit: unblocked, blocked", "outage ended"]);
}

/// Jumps to just before the wait should end, and sees it end on time.
#[track_caller]
fn assert_wait_has_left(rig: &mut Rig, ms: u64) {
    rig.now = rig.now.plus(ms - 1);
    rig.advance();
    rig.after(1, &["commit: unblocked"]);
}

#[test]
fn only_what_a_commit_takes_beyond_a_quarter_second_is_left_out_of_a_turns_wait() {
    for (commit_ms, left_ms) in [(200, 9_800), (250, 9_750), (3_000, 9_750)] {
        let mut rig = with_a_waiting_turn();
        slow_commit(&mut rig, commit_ms);
        assert_wait_has_left(&mut rig, left_ms);
    }
}

#[test]
fn a_turns_wait_leaves_out_every_outage_and_slow_commit_that_it_has_lived_through() {
    let mut rig = with_a_waiting_turn();
    rig.now = rig.now.plus(1_000);
    outage(&mut rig, 20_000);
    slow_commit(&mut rig, 3_000);
    rig.now = rig.now.plus(2_000);
    outage(&mut rig, 700);
    assert_wait_has_left(&mut rig, 10_000 - 1_000 - 250 - 2_000);
}

#[test]
fn a_hosts_wait_counts_the_time_of_an_outage() {
    let mut rig = Rig::with_session();
    rig.feed(Input::Adopt);
    rig.fail_claim(store_down());
    rig.call("wait", host(recv(1_000)));
    rig.skip();
    rig.after(10, &["claim"]);
    rig.idles_for(290);
    rig.win();
    rig.did(&["poll"]);
    rig.after(700, &["answer wait"]);
}

#[test]
fn the_store_is_probed_only_for_a_turns_timeout_and_only_if_no_commit_would_tell() {
    let (mut rig, run) = Rig::owning_a_turn();
    rig.call("host", host(recv(10_000)));
    rig.call("forever", turn(run, recv_forever()));
    rig.confirm_commit();
    rig.feed(Input::StoreInDoubt);
    rig.did(&["commit: blocked"]);

    rig.call("timed", turn(run, recv(10_000)));
    rig.feed(Input::StoreInDoubt);
    rig.did(&["commit: nothing"]);
    rig.feed(Input::StoreInDoubt);
    rig.confirm_commit();
    rig.did(&[]);
}

#[test]
fn a_timer_waits_for_a_commit_that_would_be_slow_by_then() {
    for (timeout_ms, is_planned) in [(249, true), (250, false)] {
        let mut rig = Rig::owning();
        let due = rig.now.plus(timeout_ms);
        rig.call("wait", host(recv(timeout_ms)));
        rig.call("spawn", spawn("a"));
        rig.skip();
        rig.idles_for(100);
        assert_eq!(rig.machine.next_wake(), is_planned.then_some(due));
        rig.idles_for(400);
        rig.confirm_commit();
        rig.did(&["answer spawn", "answer wait"]);
    }
}

/// The tree has just been claimed, after claims had failed for a second. The turn `a` runs.
fn claimed_after_an_outage() -> Rig {
    let mut rig = Rig::with_session();
    rig.earlier_turn("a", ME);
    rig.feed(Input::Adopt);
    rig.fail_claim(store_down());
    rig.now = rig.now.plus(1_000);
    rig.advance();
    rig.win();
    rig.did(&["claim", "outage began", "claim", "poll"]);
    rig
}

#[test]
fn an_outage_is_forgotten_once_the_tree_has_had_nothing_to_write_for_three_seconds() {
    let mut rig = claimed_after_an_outage();
    rig.idles_for(2_999);
    assert_eq!(rig.machine.outage(rig.now), Some(&store_down()));
    rig.idles_for(1);
    assert_eq!(rig.machine.outage(rig.now), None);

    rig.call("note", note(rig.log.runs["a"], 1));
    rig.lose_commit();
    rig.did(&["commit: noted", "outage began"]);
    rig.after(10, &["claim"]);
}

#[test]
fn an_outage_lasts_while_the_first_commit_after_it_is_in_flight() {
    let mut rig = claimed_after_an_outage();
    rig.call("note", note(rig.log.runs["a"], 1));
    rig.now = rig.now.plus(5_000);
    assert_eq!(rig.machine.outage(rig.now), Some(&store_down()));
    rig.confirm_commit();
    rig.did(&["commit: noted", "outage ended", "answer note"]);
    assert_eq!(rig.machine.outage(rig.now), None);
}

#[test]
fn a_forgotten_outage_counts_as_having_ended_with_the_claim() {
    let mut rig = claimed_after_an_outage();
    let mut wait = rig.incoming("wait", ME, 7, turn(rig.log.runs["a"], recv(10_000)));
    wait.posted.made_at = Timestamp::from_millis(rig.now.as_millis() - 1_500);
    rig.now = rig.now.plus(4_000);
    rig.feed(Input::RemoteCall(wait));
    rig.confirm_commit();
    rig.did(&["commit: blocked"]);

    rig.now = rig.now.plus(10_000 - 500 - 4_000 - 1);
    rig.advance();
    rig.after(1, &["commit: unblocked, delete wait, answer token 7 on worker 1"]);
}
