//! What a new owner does first, and in which order.

use super::{requests::*, rig::Rig};
use crate::{
    Error, Limits,
    lifecycle::{Open, Verb},
    ownership::{Input, Role},
};

#[test]
fn a_new_owner_ends_the_turns_of_dead_workers_and_an_operator_leaves_them() {
    for (role, expected) in [(Role::SharingWorker, "commit: ended"), (Role::Operator, "release")] {
        let mut rig = Rig::new(role);
        rig.earlier_turn("a", OTHER);
        rig.feed(Input::Adopt);
        rig.win_with(rig.whole_state(), &[OTHER]);
        rig.did(&["claim", "poll", expected]);
    }
}

#[test]
fn an_operator_fires_no_timer_that_is_overdue() {
    let mut rig = Rig::new(Role::Operator);
    rig.earlier(spawn_with_timeout("a", 100));
    rig.earlier(offer(ME));
    rig.now = rig.now.plus(200);
    rig.call("wait", host(recv_forever()));
    rig.win();
    rig.did(&["claim", "poll"]);
    rig.idles_for(100);
}

#[test]
fn a_new_owner_times_out_a_running_turn_before_it_decides_that_turns_calls() {
    let mut rig = Rig::with_session();
    rig.earlier(spawn_with_timeout("a", 100));
    rig.earlier(offer(ME));
    rig.now = rig.now.plus(200);
    rig.call("note", note(rig.log.runs["a"], 1));
    rig.win();
    rig.confirm_commit();
    rig.did(&["claim", "poll", "commit: ended", "stop a", "fail note"]);
}

#[test]
fn a_result_that_waited_for_the_claim_is_recorded_before_its_deadline_is_judged() {
    let mut rig = Rig::with_session();
    rig.earlier(spawn_with_timeout("a", 100));
    rig.earlier(offer(ME));
    let run = rig.log.runs["a"];
    rig.call("exit", exit(run));
    rig.now = rig.now.plus(200);
    rig.win();
    rig.confirm_commit();
    rig.did(&["claim", "poll", "commit: ended", "answer exit"]);
    assert_eq!(rig.whole_state().agent(run.agent).unwrap().output(), Some("done"));
}

#[test]
fn a_hosts_cancel_goes_before_a_turns_earlier_call() {
    let mut rig = Rig::with_session();
    let run = rig.earlier_turn("a", ME);
    rig.call("note", note(run, 1));
    rig.call("cancel", host(Verb::Cancel(run.agent)));
    rig.win();
    rig.confirm_commit();
    rig.did(&["claim", "poll", "commit: ended", "stop a", "answer cancel", "fail note"]);
    assert_eq!(rig.error_of("note"), Error::TurnEnded);
}

#[test]
fn no_turn_starts_before_the_openers_limits_are_set() {
    let mut rig = Rig::with_session();
    rig.earlier(spawn("a"));
    rig.earlier(spawn("b"));
    rig.slots = 2;
    rig.call("read", read());
    rig.call("open", open(Open { limits: Limits::new().max_tree_running(1), ..opening() }));
    rig.win();
    rig.confirm_commit();
    rig.did(&["claim", "poll", "commit: configured, started", "start a", "answer open", "answer read"]);
}

#[test]
fn the_decisions_of_one_input_share_the_free_slots() {
    let mut rig = Rig::with_session();
    rig.slots = 2;
    for name in ["a", "b", "c"] {
        rig.call(name, spawn(name));
    }
    rig.win();
    rig.did(&["claim", "poll", "commit: spawned, started, spawned, started, spawned"]);
    assert_eq!(rig.machine.pending_starts(), 2);
}

#[test]
fn an_opener_that_allows_nothing_to_start_has_the_queue_detached_in_the_recovery() {
    let mut rig = Rig::with_session();
    rig.earlier(spawn("a"));
    rig.slots = 1;
    rig.call("open", open(Open { detach_queued: true, limits: Limits::new().max_tree_running(1), ..opening() }));
    rig.win();
    rig.did(&["claim", "poll", "commit: ended, configured"]);
}

#[test]
fn a_new_owner_stops_its_own_runners_whose_turns_have_ended() {
    let mut rig = Rig::with_session();
    rig.earlier_turn("live", ME);
    for (name, worker) in [("here", ME), ("there", OTHER)] {
        let run = rig.earlier_turn(name, worker);
        rig.earlier(host(Verb::Cancel(run.agent)));
    }
    rig.feed(Input::Adopt);
    rig.win();
    rig.did(&["claim", "stop here", "poll", "check workers [2]"]);
}
