//! Taking a tree that this process does not own.

use super::{requests::*, rig::Rig};
use crate::{
    Error,
    ownership::{Input, Role},
    store::lease_lost,
};

#[test]
fn calls_on_an_unowned_tree_share_one_claim_and_are_answered_in_order_once_it_is_won() {
    let mut rig = Rig::with_session();
    assert!(rig.machine.is_finished());
    rig.call("first", read());
    rig.call("second", read());
    rig.did(&["claim"]);
    assert!(rig.machine.owned().is_none());
    assert!(rig.machine.is_committed());

    rig.win();
    rig.did(&["poll", "answer first", "answer second"]);
    assert_eq!(rig.machine.owned().unwrap().state(), &rig.whole_state());
    assert!(!rig.machine.is_finished());
}

#[test]
fn a_request_to_adopt_claims_only_a_tree_that_is_unowned_or_remote() {
    for mut rig in [Rig::with_session(), Rig::remote()] {
        rig.feed(Input::Adopt);
        rig.did(&["claim"]);
        assert!(!rig.machine.is_finished());
        rig.feed(Input::Adopt);
        rig.did(&[]);
        rig.win();
        rig.feed(Input::Adopt);
        rig.did(&["poll"]);
    }
}

#[test]
fn news_of_another_owner_is_ignored_while_claiming_and_while_owning() {
    let mut rig = Rig::with_session();
    rig.feed(Input::Adopt);
    rig.feed(Input::OwnedElsewhere);
    rig.call("early", read());
    rig.win();
    rig.feed(Input::OwnedElsewhere);
    rig.call("late", read());
    rig.did(&["claim", "poll", "answer early", "answer late"]);
}

#[test]
fn a_refused_claim_sends_the_calls_to_the_owner() {
    let mut rig = Rig::new(Role::SharingHost);
    rig.call("open", open(opening()));
    rig.call("note", note(some_run(), 1));
    rig.refuse_claim();
    rig.did(&["claim", "post open", "post note"]);
    rig.call("read", read());
    rig.did(&["post read"]);
}

#[test]
fn a_sole_owner_cannot_open_a_tree_that_another_has_but_can_make_other_calls() {
    let mut rig = Rig::new(Role::SoleOwner);
    rig.feed(Input::OwnedElsewhere);
    rig.call("early", read());
    rig.call("open", open(opening()));
    rig.call("late", spawn("a"));
    rig.refuse_claim();
    rig.did(&["post early", "claim", "fail open", "post late"]);
    assert_eq!(rig.error_of("open"), Error::Owned { root: "test".into() });
}

#[test]
fn a_call_that_is_abandoned_during_the_claim_is_never_decided() {
    let mut rig = Rig::with_session();
    let call = rig.call("spawn", spawn("a"));
    rig.feed(Input::Abandon(call));
    rig.win();
    rig.did(&["claim", "poll"]);
}

#[test]
fn a_failed_claim_fails_a_hosts_call_and_keeps_a_turns() {
    let mut rig = Rig::with_session();
    let run = rig.earlier_turn("a", ME);
    rig.call("read", read());
    rig.call("note", note(run, 1));
    rig.fail_claim(store_down());
    rig.did(&["claim", "outage began", "fail read"]);
    assert_eq!(rig.error_of("read"), store_down());
    assert!(!rig.machine.is_committed());

    rig.after(10, &["claim"]);
    rig.win();
    rig.did(&["poll", "commit: noted"]);
    rig.confirm_commit();
    rig.did(&["outage ended", "answer note"]);
}

#[test]
fn failed_claims_go_on_without_any_call_after_pauses_that_double_up_to_a_second() {
    let mut rig = Rig::with_session();
    rig.feed(Input::Adopt);
    rig.fail_claim(lease_lost());
    rig.did(&["claim", "outage began"]);
    assert!(rig.machine.is_committed());
    assert!(!rig.machine.is_finished());
    for pause in [10, 20, 40, 80, 160, 320, 640, 1_000, 1_000] {
        rig.after(pause, &["claim"]);
        rig.idles_for(5);
        rig.fail_claim(store_down());
    }
    assert_eq!(rig.machine.outage(rig.now), Some(&store_down()));

    // This process never had the tree, so it has no turns to stop.
    rig.after(1_000, &["claim"]);
    rig.refuse_claim();
    rig.did(&["outage ended"]);
    assert_eq!(rig.machine.outage(rig.now), None);
    assert!(rig.machine.is_finished());
}

#[test]
fn a_claim_that_is_won_for_a_worker_whose_lease_has_gone_does_not_count() {
    for (worker_now, has_lease) in [(ME, false), (OTHER, true)] {
        let mut rig = Rig::with_session();
        rig.call("read", read());
        rig.worker = worker_now;
        rig.has_lease = has_lease;
        rig.win();
        rig.did(&["claim", "outage began", "fail read"]);
        assert_eq!(rig.error_of("read"), lease_lost());
        rig.after(10, &["claim"]);
    }
}

#[test]
fn a_damaged_tree_fails_even_a_turns_call_and_is_no_outage() {
    let mut rig = Rig::with_session();
    rig.call("note", note(some_run(), 1));
    rig.fail_claim(store_down());
    rig.skip();
    rig.after(10, &["claim"]);
    rig.fail_claim(store_corrupt());
    rig.did(&["unusable", "fail note"]);
    assert_eq!(rig.error_of("note"), store_corrupt());
    assert_eq!(rig.machine.outage(rig.now), None);
}

fn found_damaged() -> Rig {
    let mut rig = Rig::with_session();
    rig.feed(Input::Adopt);
    rig.fail_claim(store_corrupt());
    rig.did(&["claim", "unusable"]);
    rig
}

#[test]
fn a_damaged_tree_is_not_adopted_for_two_seconds() {
    let mut rig = found_damaged();
    rig.idles_for(1_999);
    rig.feed(Input::Adopt);
    rig.did(&[]);
    rig.now = rig.now.plus(1);
    rig.feed(Input::Adopt);
    rig.did(&["claim"]);
}

#[test]
fn the_machine_of_a_damaged_tree_lasts_as_long_as_it_avoids_the_tree() {
    let mut rig = found_damaged();
    assert_eq!(rig.machine.next_wake(), Some(rig.now.plus(2_000)));
    rig.idles_for(1_999);
    assert!(!rig.machine.is_finished());
    rig.idles_for(1);
    assert!(rig.machine.is_finished());
}

#[test]
fn a_call_tries_a_damaged_tree_again_at_once() {
    let mut rig = found_damaged();
    rig.call("read", read());
    rig.did(&["claim"]);
}
