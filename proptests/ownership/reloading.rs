//! Getting a tree back after a commit has failed or the lease is lost.

use super::{requests::*, rig::Rig};
use crate::{
    ownership::{CommitResult, Input},
    store::lease_lost,
};

/// The turn `a` has spawned `b`, and the commit of that is in flight.
fn committing_a_turns_spawn() -> Rig {
    let (mut rig, run) = Rig::owning_a_turn();
    rig.slots = 1;
    rig.call("spawn", turn(run, spawning(child("b"))));
    rig.did(&["commit: spawned, started"]);
    rig
}

fn land_unconfirmed(rig: &mut Rig) {
    let batch = rig.land();
    rig.feed(Input::CommitEnded { batch, result: CommitResult::Unknown(store_down()) });
}

#[test]
fn a_commit_that_landed_after_all_has_its_effects_once_and_the_batch_behind_it_is_decided_again() {
    let mut rig = committing_a_turns_spawn();
    rig.call("note", note(rig.log.runs["a"], 1));
    land_unconfirmed(&mut rig);
    rig.did(&["outage began"]);
    assert_eq!(rig.machine.pending_starts(), 1);

    // The doubt outlasts a failed claim.
    rig.after(10, &["claim"]);
    rig.fail_claim(store_down());
    rig.after(20, &["claim"]);
    rig.win();
    rig.did(&["start b", "answer spawn", "poll", "commit: noted"]);
}

#[test]
fn a_turns_call_whose_commit_did_not_land_is_decided_again() {
    for result in [CommitResult::Unknown(store_down()), CommitResult::Refused] {
        let mut rig = committing_a_turns_spawn();
        rig.end_commit(result);
        rig.did(&["outage began"]);
        rig.after(10, &["claim"]);
        rig.win();
        rig.did(&["poll", "commit: spawned, started"]);
    }
}

#[test]
fn a_refused_commit_is_not_mistaken_for_what_another_owner_wrote_since() {
    let mut rig = committing_a_turns_spawn();
    rig.end_commit(CommitResult::Refused);
    assert_eq!(rig.machine.pending_starts(), 0);
    let run = rig.log.runs["a"];
    rig.earlier(note(run, 1));
    rig.earlier(note(run, 2));
    rig.skip();
    rig.after(10, &["claim"]);
    rig.win();
    rig.did(&["poll", "commit: spawned, started"]);
}

#[test]
fn a_failed_commit_fails_all_calls_of_hosts_and_none_is_decided_again() {
    let mut rig = Rig::owning();
    rig.call("blocked", host(recv_forever()));
    rig.call("in flight", spawn("a"));
    rig.call("open batch", spawn("b"));
    rig.lose_commit();
    rig.did(&["commit: spawned", "outage began", "fail blocked", "fail in flight", "fail open batch"]);
    assert_eq!(rig.error_of("in flight"), store_down());

    rig.call("meanwhile", read());
    rig.after(10, &["claim"]);
    rig.win();
    rig.did(&["poll", "answer meanwhile"]);
}

#[test]
fn an_owner_whose_tree_was_taken_stops_its_turns_and_forwards_only_undecided_calls() {
    let mut rig = committing_a_turns_spawn();
    rig.lose_commit();
    rig.call("read", read());
    rig.skip();
    rig.after(10, &["claim"]);
    rig.refuse_claim();
    rig.did(&["outage ended", "stop all turns", "fail spawn", "post read"]);
    assert_eq!(rig.error_of("spawn"), lease_lost());
}

#[test]
fn a_lost_lease_fails_even_a_turns_call_and_a_commit_that_landed_starts_nothing() {
    let mut rig = committing_a_turns_spawn();
    rig.feed(Input::LeaseLost);
    rig.did(&["stop all turns", "outage began", "fail spawn"]);
    assert_eq!(rig.error_of("spawn"), lease_lost());
    rig.confirm_commit();
    rig.after(10, &["claim"]);
    rig.win();
    rig.did(&["poll"]);
}

#[test]
fn the_turns_that_a_lost_lease_stopped_are_not_stopped_again() {
    let mut rig = Rig::owning();
    rig.feed(Input::LeaseLost);
    rig.skip();
    rig.after(10, &["claim"]);
    rig.refuse_claim();
    rig.did(&["outage ended"]);
}
