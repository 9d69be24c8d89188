//! Other processes' calls on a tree that this process owns, and watching over those processes.

use super::{requests::*, rig::Rig};
use crate::{
    Error,
    lifecycle::Reply,
    ownership::{
        CommitResult, Input, Role,
        wire::{PostedCall, Request},
    },
};

#[test]
fn a_remote_call_is_deleted_and_answered_in_the_commit_of_its_records() {
    let mut rig = Rig::owning();
    rig.mail("spawn", OTHER, 7, spawn("a"));
    rig.did(&["commit: spawned, delete spawn, answer token 7 on worker 2"]);
    rig.confirm_commit();
    rig.did(&["forget spawn"]);
}

#[test]
fn a_call_from_a_poll_that_began_before_the_claim_was_won_is_not_served() {
    let mut rig = Rig::with_session();
    let stale = rig.incoming("spawn", OTHER, 7, spawn("a"));
    rig.own();
    rig.feed(Input::RemoteCall(stale));
    rig.did(&["forget spawn"]);
}

#[test]
fn a_remote_call_on_an_unowned_tree_has_all_but_an_operator_claim_it() {
    let mut worker = Rig::new(Role::SharingWorker);
    worker.mail("read", OTHER, 7, read());
    worker.did(&["forget read", "claim"]);

    let mut operator = Rig::new(Role::Operator);
    operator.mail("read", OTHER, 7, read());
    operator.did(&["forget read"]);
}

#[test]
fn a_request_that_cannot_be_read_is_answered_with_an_error() {
    assert!(PostedCall::decode(br#"{"token": 7}"#).is_none());

    let mut rig = Rig::owning();
    let newer = PostedCall { from: worker(OTHER), token: 7, made_at: rig.now, request: "OfALaterRelease" };
    let mut incoming = rig.incoming("newer", OTHER, 7, read());
    incoming.posted = PostedCall::decode(&serde_json::to_vec(&newer).unwrap()).unwrap();
    rig.feed(Input::RemoteCall(incoming));
    rig.did(&["commit: delete newer, fail token 7 on worker 2"]);
}

#[test]
fn diagnostics_are_made_outside_and_then_answered_by_mail() {
    let mut rig = Rig::owning();
    let call = rig.mail("look", OTHER, 7, diagnose(root()));
    rig.did(&["diagnose for look"]);
    rig.feed(Input::Diagnosed { call, answer: Ok(Reply::Json("{}".into())) });
    rig.did(&["commit: delete look, answer token 7 on worker 2"]);
}

#[test]
fn a_remote_wait_counts_its_timeout_from_when_it_was_made() {
    let mut rig = Rig::owning();
    let incoming = rig.incoming("wait", OTHER, 7, host(recv(400)));
    rig.idles_for(300);
    rig.feed(Input::RemoteCall(incoming));
    rig.after(100, &["commit: delete wait, answer token 7 on worker 2"]);
}

/// Each of two workers has blocked calls with the tokens 4 and 6.
fn with_blocked_calls() -> Rig {
    let mut rig = Rig::owning();
    for (name, from, token) in
        [("other-4", OTHER, 4), ("other-6", OTHER, 6), ("third-4", THIRD, 4), ("third-6", THIRD, 6)]
    {
        rig.mail(name, from, token, host(recv_forever()));
    }
    rig.did(&[]);
    rig
}

#[test]
fn a_withdrawal_deletes_just_that_call_of_that_worker_without_an_answer() {
    let mut rig = with_blocked_calls();
    rig.mail("withdrawal", OTHER, 8, Request::Withdraw(4));
    rig.did(&["commit: delete other-4, delete withdrawal, answer token 8 on worker 2"]);
    rig.confirm_commit();
    rig.did(&["forget other-4", "forget withdrawal"]);
}

#[test]
fn a_call_that_is_withdrawn_when_its_answer_is_on_the_way_is_still_answered() {
    let mut rig = Rig::owning();
    let incoming = rig.incoming("spawn", OTHER, 4, spawn("a"));
    rig.feed_alone(Input::RemoteCall(incoming));
    rig.mail("withdrawal", OTHER, 5, Request::Withdraw(4));
    rig.did(&[
        "commit: spawned, delete spawn, delete withdrawal, answer token 4 on worker 2, answer token 5 on worker 2",
    ]);
}

#[test]
fn a_fence_deletes_its_workers_earlier_blocked_calls_without_an_answer() {
    let mut rig = with_blocked_calls();
    rig.mail("fence", OTHER, 5, Request::Fence);
    rig.did(&["commit: fenced, delete other-4, delete fence, answer token 5 on worker 2"]);
}

#[test]
fn a_call_that_arrives_after_the_fence_which_voids_it_has_no_effect() {
    let mut rig = Rig::owning();
    rig.mail("fence", OTHER, 5, Request::Fence);
    for (from, token, expected) in [
        (OTHER, 4, "commit: delete spawn"),
        (OTHER, 6, "commit: spawned, delete spawn, answer token 6 on worker 2"),
        (THIRD, 3, "commit: spawned, delete spawn, answer token 3 on worker 3"),
    ] {
        rig.confirm_commit();
        rig.skip();
        rig.mail("spawn", from, token, spawn(&format!("child-{token}")));
        rig.did(&[expected]);
    }
}

#[test]
fn after_a_failed_commit_a_poll_may_bring_each_remote_call_again() {
    for (result, expected) in [
        (CommitResult::Unknown(store_down()), ["forget blocked", "forget in flight", "outage began"]),
        (CommitResult::Refused, ["forget in flight", "forget blocked", "outage began"]),
    ] {
        let mut rig = Rig::owning();
        rig.mail("blocked", OTHER, 1, host(recv_forever()));
        rig.mail("in flight", OTHER, 2, read());
        rig.skip();
        rig.end_commit(result);
        rig.did(&expected);
        rig.after(10, &["claim"]);
        rig.win();
        rig.did(&["poll"]);
    }
}

#[test]
fn the_workers_of_blocked_calls_are_checked_every_half_second_until_they_have_died() {
    let mut rig = with_blocked_calls();
    rig.after(500, &["check workers [2, 3]"]);
    rig.feed(Input::WorkersDied(vec![worker(OTHER)]));
    rig.did(&["commit: delete other-4, delete other-6"]);
    rig.confirm_commit();
    rig.skip();
    rig.after(500, &["check workers [3]"]);
    rig.feed(Input::WorkersDied(vec![worker(THIRD)]));
    rig.confirm_commit();
    rig.skip();
    rig.idles_for(500);
    assert_eq!(rig.machine.next_wake(), None);
}

#[test]
fn a_new_owner_checks_at_once_on_a_worker_that_runs_its_only_turn() {
    let mut rig = Rig::with_session();
    rig.earlier_turn("a", OTHER);
    rig.feed(Input::Adopt);
    rig.win();
    rig.did(&["claim", "poll", "check workers [2]"]);
}

#[test]
fn a_new_owner_watches_the_other_workers_that_run_its_turns() {
    let mut rig = Rig::with_session();
    let here = rig.earlier_turn("here", ME);
    let there = rig.earlier_turn("there", OTHER);
    rig.feed(Input::Adopt);
    rig.win();
    rig.did(&["claim", "poll", "check workers [2]"]);
    rig.after(500, &["check workers [2]"]);

    rig.feed(Input::WorkersDied(vec![worker(OTHER)]));
    rig.call("here", note(here, 1));
    rig.call("there", note(there, 1));
    rig.confirm_commit();
    rig.confirm_commit();
    rig.did(&["commit: ended", "commit: noted", "answer here", "fail there"]);
    assert_eq!(rig.error_of("there"), Error::TurnEnded);
    rig.idles_for(600);
}
