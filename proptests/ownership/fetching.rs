//! Calls that need snapshot parts which are not in memory. In tests, a part has two agents.

use super::{requests::*, rig::Rig};
use crate::{
    lifecycle::Verb,
    ownership::{Input, wire::Request},
    store::snapshot::Fetched,
};

/// The children `b` and `c` share a part in which nothing is alive, and so do `d` and `e`. The turn `live` runs here.
pub fn with_ended_children() -> Rig {
    let mut rig = Rig::with_session();
    for name in ["a", "b", "c", "d", "e"] {
        let run = rig.earlier_turn(name, ME);
        rig.earlier(exit(run));
        rig.earlier(host(recv(0)));
    }
    rig.earlier_turn("live", ME);
    rig
}

fn owning_unloaded_parts() -> Rig {
    let mut rig = with_ended_children();
    rig.own();
    rig
}

pub fn status(rig: &Rig, name: &str) -> Request {
    host(Verb::Status(rig.log.runs[name].agent))
}

#[test]
fn a_fetch_holds_back_every_call_so_that_they_keep_their_order() {
    let mut rig = owning_unloaded_parts();
    rig.call("needs b", status(&rig, "b"));
    rig.call("needs nothing", read());
    rig.mail("remote", OTHER, 7, read());
    rig.did(&["fetch 1"]);
    assert!(rig.machine.owned().unwrap().is_fetching());
    assert!(!rig.machine.is_committed());
    rig.supply_parts();
    rig.did(&["answer needs b", "answer needs nothing", "commit: delete remote, answer token 7 on worker 2"]);
}

#[test]
fn what_later_calls_need_is_asked_for_together_when_the_first_fetch_has_ended() {
    let mut rig = owning_unloaded_parts();
    rig.call("b", status(&rig, "b"));
    rig.call("d", status(&rig, "d"));
    rig.call("e", status(&rig, "e"));
    rig.did(&["fetch 1"]);
    rig.supply_parts();
    rig.did(&["answer b", "fetch 1"]);
    rig.supply_parts();
    rig.did(&["answer d", "answer e"]);
}

#[test]
fn a_call_in_the_mail_needs_no_parts_here() {
    let mut rig = with_ended_children();
    rig.feed(Input::OwnedElsewhere);
    rig.call("b", status(&rig, "b"));
    rig.feed(Input::Adopt);
    rig.win();
    rig.did(&["post b", "claim", "poll"]);
}

#[test]
fn a_remote_call_and_a_request_for_diagnostics_fetch_their_parts() {
    let mut rig = owning_unloaded_parts();
    rig.mail("look", OTHER, 6, diagnose(rig.log.runs["b"].agent));
    rig.supply_parts();
    rig.did(&["fetch 1", "diagnose for look"]);
    rig.mail("status", OTHER, 7, status(&rig, "d"));
    rig.supply_parts();
    rig.did(&["fetch 1", "commit: delete status, answer token 7 on worker 2"]);
}

#[test]
fn the_result_of_another_fetch_is_ignored() {
    let mut rig = owning_unloaded_parts();
    rig.call("b", status(&rig, "b"));
    rig.feed(Input::FetchEnded { id: rig.next_number(), result: Err(store_down()) });
    rig.supply_parts();
    rig.did(&["fetch 1", "answer b"]);
}

#[test]
fn a_state_that_was_rebuilt_from_the_history_supplies_every_part() {
    let mut rig = owning_unloaded_parts();
    rig.call("b", status(&rig, "b"));
    rig.call("d", status(&rig, "d"));
    rig.end_fetch(Ok(Fetched::Rebuilt(Box::new(rig.whole_state()))));
    rig.did(&["fetch 1", "answer b", "answer d"]);
}

#[test]
fn parts_that_cannot_be_read_fail_only_the_calls_that_need_them() {
    let mut rig = owning_unloaded_parts();
    rig.call("b", status(&rig, "b"));
    rig.call("read", read());
    rig.mail("remote b", OTHER, 6, status(&rig, "b"));
    rig.mail("remote read", OTHER, 7, read());
    rig.end_fetch(Err(store_corrupt()));
    rig.did(&[
        "fetch 1",
        "fail b",
        "answer read",
        "commit: delete remote b, delete remote read, fail token 6 on worker 2, answer token 7 on worker 2",
    ]);
    assert_eq!(rig.error_of("b"), store_corrupt());
}

/// The turn `live` has just begun to wait for ten seconds, and a fetch has just begun.
fn fetching_while_a_turn_waits() -> Rig {
    let mut rig = owning_unloaded_parts();
    rig.call("wait", turn(rig.log.runs["live"], recv(10_000)));
    rig.confirm_commit();
    rig.mail("remote", OTHER, 7, diagnose(rig.log.runs["b"].agent));
    rig.did(&["commit: blocked", "fetch 1"]);
    rig
}

#[test]
fn an_outage_during_a_fetch_reloads_the_tree_and_counts_from_the_start_of_the_fetch() {
    let mut rig = fetching_while_a_turn_waits();
    rig.now = rig.now.plus(3_000);
    rig.end_fetch(Err(store_down()));
    rig.did(&["forget remote", "outage began"]);
    rig.after(10, &["claim"]);
    rig.win();
    rig.confirm_commit();
    rig.skip();
    rig.idles_for(50);
    assert_eq!(rig.machine.next_wake(), Some(rig.now.plus(10_000 - 50)));
}

#[test]
fn a_slow_fetch_is_left_out_of_a_turns_wait_as_a_slow_commit_is() {
    let mut rig = fetching_while_a_turn_waits();
    rig.now = rig.now.plus(3_000);
    rig.supply_parts();
    rig.now = rig.now.plus(10_000 - 250 - 1);
    rig.advance();
    rig.did(&["diagnose for remote", "check workers [2]"]);
    rig.after(1, &["commit: unblocked"]);
}

#[test]
fn timers_wait_for_a_fetch_and_commits_do_not() {
    let mut rig = owning_unloaded_parts();
    rig.call("wait", host(recv(50)));
    rig.call_alone("note", note(rig.log.runs["live"], 1));
    rig.call("b", status(&rig, "b"));
    rig.confirm_commit();
    rig.did(&["fetch 1", "commit: noted", "answer note"]);
    assert_eq!(rig.machine.next_wake(), None);
    rig.idles_for(100);
    rig.supply_parts();
    rig.did(&["answer b", "answer wait"]);
}

#[test]
fn recovery_waits_for_the_parts_of_the_waiting_calls_and_remembers_who_died_meanwhile() {
    let mut rig = with_ended_children();
    rig.earlier_turn("on-other", OTHER);
    rig.earlier_turn("on-third", THIRD);
    rig.call("b", status(&rig, "b"));
    rig.call("d", status(&rig, "d"));
    let state = rig.stored_state();
    rig.win_with(state, &[OTHER]);
    rig.feed(Input::WorkersDied(vec![worker(THIRD)]));
    rig.did(&["claim", "poll", "fetch 2"]);
    rig.supply_parts();
    rig.confirm_commit();
    rig.did(&["commit: ended, ended", "answer b", "answer d"]);
}

#[test]
fn a_part_that_was_only_read_is_unloaded_a_moment_later() {
    for (ms, expected) in [(19, "answer again"), (20, "fetch 1")] {
        let mut rig = owning_unloaded_parts();
        rig.idles_for(50);
        rig.mail("look", OTHER, 7, diagnose(rig.log.runs["b"].agent));
        rig.supply_parts();
        rig.skip();
        assert_eq!(rig.machine.next_wake(), Some(rig.now.plus(20)));
        rig.idles_for(ms);
        rig.call("again", status(&rig, "b"));
        rig.did(&[expected]);
    }
}
