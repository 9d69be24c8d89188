//! This process's calls on a tree that another process owns.

use super::{
    requests::*,
    rig::{ANSWER_WITHIN_MS, DEFAULT_WAIT_MS, Rig},
};
use crate::{
    Error,
    lifecycle::{Reply, Verb, WaitTimeout},
    ownership::{Input, Role},
    store::lease_lost,
};

#[test]
fn a_posted_call_gets_the_owners_answer_once() {
    let mut rig = Rig::remote();
    rig.call("first", read());
    rig.call("second", spawn("a"));
    rig.did(&["post first", "post second"]);
    assert!(!rig.machine.is_finished());

    rig.feed(Input::RemoteAnswer { token: rig.log.posts["second"].token, answer: Err(Error::BudgetExhausted) });
    rig.answer_post("first");
    rig.answer_post("first");
    rig.did(&["fail second", "answer first"]);
    assert_eq!(rig.log.answers["first"], Ok(Reply::Done));
    assert_eq!(rig.error_of("second"), Error::BudgetExhausted);
    assert!(rig.machine.is_finished());

    rig.idles_for(500);
    assert_eq!(rig.machine.next_wake(), None);
}

#[test]
fn another_owner_is_believed_in_for_half_a_second() {
    for (ms, expected) in [(499, "post read"), (500, "claim"), (501, "claim")] {
        let mut rig = Rig::remote();
        rig.idles_for(ms);
        rig.call("read", read());
        rig.did(&[expected]);
    }
}

#[test]
fn fresh_news_of_the_owner_renews_that_belief() {
    let mut rig = Rig::remote();
    rig.idles_for(400);
    rig.feed(Input::OwnedElsewhere);
    rig.idles_for(499);
    rig.call("read", read());
    rig.did(&["post read"]);
}

#[test]
fn a_posted_call_says_when_it_was_made_and_not_when_it_was_posted() {
    let mut rig = Rig::new(Role::SharingWorker);
    let made_at = rig.now;
    rig.call("wait", host(recv(1_000)));
    rig.now = rig.now.plus(300);
    rig.refuse_claim();
    assert_eq!(rig.log.posts["wait"].made_at, made_at);
}

#[test]
fn an_open_call_has_the_tree_claimed_every_half_second_and_is_never_posted_twice() {
    let mut rig = Rig::remote();
    rig.call("first", note(some_run(), 1));
    rig.did(&["post first"]);
    rig.idles_for(100);
    rig.call("second", note(some_run(), 2));
    rig.did(&["post second"]);
    rig.after(400, &["claim"]);
    rig.refuse_claim();
    rig.after(500, &["claim"]);
}

#[test]
fn a_process_that_wins_the_tree_keeps_it_and_leaves_its_posted_call_to_the_mail() {
    let mut rig = Rig::remote();
    rig.call("spawn", spawn("a"));
    rig.skip();
    rig.after(500, &["claim"]);
    rig.win();
    rig.did(&["poll"]);
    rig.idles_for(300);
    rig.answer_post("spawn");
    rig.did(&["answer spawn"]);
}

#[test]
fn a_hosts_call_that_is_safe_in_the_mail_outlasts_a_failed_claim() {
    let mut rig = Rig::remote();
    rig.call("spawn", spawn("a"));
    rig.skip();
    rig.after(500, &["claim"]);
    rig.fail_claim(store_down());
    rig.answer_post("spawn");
    rig.did(&["outage began", "answer spawn"]);
}

#[test]
fn a_hosts_call_fails_at_the_first_check_after_its_own_timeout_and_the_owners_time_to_answer() {
    for (request, own_ms) in [
        (read(), 0),
        (host(recv(500)), 500),
        (host(recv(501)), 1_000),
        (host(Verb::Recv(WaitTimeout::Default, None)), DEFAULT_WAIT_MS),
    ] {
        let mut rig = Rig::remote();
        rig.call("call", request);
        rig.skip();
        rig.after(500, &["claim"]);
        rig.after(own_ms + ANSWER_WITHIN_MS - 500, &["fail call"]);
        assert!(rig.error_of("call").to_string().contains("the call may still take effect"));
        assert_eq!(rig.machine.next_wake(), None);
    }
}

#[test]
fn a_turns_call_and_a_wait_without_a_timeout_are_never_given_up() {
    let mut rig = Rig::remote();
    rig.call("note", note(some_run(), 1));
    rig.call("wait", host(recv_forever()));
    rig.skip();
    rig.now = rig.now.plus(1_000_000_000);
    rig.advance();
    rig.did(&["claim"]);
}

#[test]
fn an_abandoned_call_is_withdrawn_and_its_answer_is_dropped() {
    let mut rig = Rig::remote();
    let call = rig.call("wait", host(recv_forever()));
    rig.feed(Input::Abandon(call));
    rig.answer_post("wait");
    rig.did(&["post wait", "post withdrawal of wait"]);
    rig.idles_for(600);
}

#[test]
fn a_request_for_diagnostics_never_claims_the_tree() {
    let mut rig = Rig::new(Role::Operator);
    rig.call("diagnose", diagnose(root()));
    rig.did(&["post diagnose"]);
    rig.after(ANSWER_WITHIN_MS, &["fail diagnose"]);
}

#[test]
fn a_lost_lease_fails_posted_calls_and_drops_the_fence() {
    let mut rig = Rig::remote();
    rig.call("note", note(some_run(), 1));
    rig.fail_post("note");
    rig.feed(Input::LeaseLost);
    rig.did(&["post note", "stop all turns", "fail note"]);
    assert_eq!(rig.error_of("note"), lease_lost());
    assert!(rig.machine.is_finished());
    assert_eq!(rig.machine.next_wake(), None);
}
