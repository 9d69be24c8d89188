//! How long each role keeps a tree, and letting go of it.

use super::{requests::*, rig::Rig};
use crate::{
    lifecycle::Verb,
    ownership::{Input, Role},
};

/// How long the role keeps a tree that has this in it, or `None` if that is longer than a second.
fn kept_ms(role: Role, prepare: fn(&mut Rig)) -> Option<u64> {
    let mut rig = Rig::new(role);
    prepare(&mut rig);
    rig.feed(Input::Adopt);
    rig.win();
    for passed in 0..1_000 {
        if rig.log.lines.iter().any(|line| line == "release") {
            return Some(passed);
        }
        rig.now = rig.now.plus(1);
        rig.advance();
    }
    None
}

/// The same for a sole owner, a sharing host, a sharing worker and an operator.
fn kept_ms_by_role(prepare: fn(&mut Rig)) -> [Option<u64>; 4] {
    [Role::SoleOwner, Role::SharingHost, Role::SharingWorker, Role::Operator].map(|role| kept_ms(role, prepare))
}

#[test]
fn an_idle_tree_is_released_at_once_except_by_a_sharing_worker() {
    assert_eq!(kept_ms_by_role(|_| {}), [Some(0), Some(0), Some(200), Some(0)]);
}

#[test]
fn a_session_a_timer_or_a_turn_that_can_start_keeps_the_tree_only_where_nobody_would_take_over() {
    let with_session = |rig: &mut Rig| rig.feed(Input::SessionOpened);
    let with_timer = |rig: &mut Rig| {
        let run = rig.earlier_turn("a", ME);
        rig.earlier(park(run, rig.now.plus(60_000)));
    };
    let with_queued_turn = |rig: &mut Rig| rig.earlier(spawn("a"));
    for prepare in [with_session, with_timer, with_queued_turn] {
        assert_eq!(kept_ms_by_role(prepare), [None, None, Some(200), Some(0)]);
    }
}

#[test]
fn a_queued_turn_that_has_no_runner_here_keeps_nothing() {
    let prepare = |rig: &mut Rig| {
        rig.has_runner = false;
        rig.earlier(spawn("a"));
    };
    assert_eq!(kept_ms_by_role(prepare), [Some(0), Some(0), Some(200), Some(0)]);
}

#[test]
fn a_runner_keeps_the_tree_with_all_but_an_operator_even_when_its_turn_has_ended() {
    let prepare = |rig: &mut Rig| {
        let run = rig.earlier_turn("a", ME);
        rig.earlier(host(Verb::Cancel(run.agent)));
    };
    assert_eq!(kept_ms_by_role(prepare), [None, None, None, Some(0)]);
}

#[test]
fn an_open_call_keeps_the_tree_with_every_role() {
    let prepare = |rig: &mut Rig| {
        rig.call("wait", host(recv_forever()));
    };
    assert_eq!(kept_ms_by_role(prepare), [None; 4]);
}

#[test]
fn the_tree_is_released_when_the_last_session_closes() {
    let mut rig = Rig::owning();
    rig.feed(Input::SessionOpened);
    rig.feed(Input::SessionClosed);
    rig.did(&[]);
    rig.feed(Input::SessionClosed);
    rig.did(&["release"]);
}

#[test]
fn a_commit_keeps_the_tree_even_if_its_call_is_abandoned() {
    let mut rig = Rig::new(Role::Operator);
    let call = rig.call("spawn", spawn("a"));
    rig.win();
    rig.feed(Input::Abandon(call));
    rig.did(&["claim", "poll", "commit: spawned"]);
    rig.confirm_commit();
    rig.did(&["release"]);
}

#[test]
fn a_sharing_worker_counts_its_moment_from_when_the_tree_was_last_needed() {
    let mut rig = Rig::new(Role::SharingWorker);
    rig.own();
    rig.idles_for(150);
    rig.call("wait", host(recv(100)));
    rig.after(100, &["answer wait"]);
    rig.after(200, &["release"]);
}

#[test]
fn a_blocked_remote_call_keeps_the_tree_with_a_worker() {
    let mut rig = Rig::new(Role::SharingWorker);
    rig.own();
    rig.mail("wait", OTHER, 1, host(recv_forever()));
    rig.idles_for(400);
}

#[test]
fn an_operator_leaves_a_blocked_remote_call_in_the_mail() {
    let mut rig = Rig::new(Role::Operator);
    let own = rig.call("own", host(recv_forever()));
    rig.win();
    rig.mail("remote", OTHER, 1, host(recv_forever()));
    rig.did(&["claim", "poll"]);
    rig.idles_for(600);
    rig.feed(Input::Abandon(own));
    rig.did(&["forget remote", "release"]);
}

fn releasing() -> Rig {
    let mut rig = Rig::owning();
    rig.feed(Input::SessionClosed);
    rig.did(&["release"]);
    assert!(!rig.machine.is_finished());
    rig
}

#[test]
fn a_released_tree_is_claimed_again_from_where_it_was_left() {
    let mut rig = releasing();
    rig.feed(Input::ReleaseEnded(Ok(())));
    rig.did(&[]);
    assert!(rig.machine.is_finished());
    rig.call("read", read());
    rig.did(&["claim from position 1"]);
}

#[test]
fn a_call_during_the_release_claims_the_tree_only_once_the_release_has_ended() {
    let mut rig = releasing();
    rig.call("read", read());
    rig.did(&[]);
    rig.feed(Input::ReleaseEnded(Ok(())));
    rig.did(&["claim from position 1"]);
}

#[test]
fn after_a_failed_release_the_tree_is_claimed_and_released_again() {
    let mut rig = releasing();
    rig.feed(Input::ReleaseEnded(Err(store_down())));
    rig.did(&["outage began"]);
    rig.after(10, &["claim"]);
    rig.win();
    rig.feed(Input::ReleaseEnded(Ok(())));
    rig.did(&["poll", "release", "outage ended"]);
}
