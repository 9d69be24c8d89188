//! A post that fails may land all the same, so the call is repeated only behind a fence.

use super::{requests::*, rig::Rig};

/// The post of a turn's call `note` has just failed.
fn after_a_failed_post() -> Rig {
    let mut rig = Rig::remote();
    rig.call("note", note(some_run(), 1));
    rig.fail_post("note");
    rig.did(&["post note"]);
    rig
}

#[test]
fn only_unanswered_calls_from_before_the_fence_are_posted_again() {
    let mut rig = after_a_failed_post();
    rig.call("answered", note(some_run(), 2));
    rig.call("unanswered", read());
    rig.skip();
    rig.after(10, &["post fence"]);
    rig.call("later", note(some_run(), 3));
    rig.answer_post("answered");
    rig.did(&["post later", "answer answered"]);

    rig.answer_post("fence");
    rig.did(&["post note", "post unanswered"]);
    for name in ["later", "note", "unanswered"] {
        rig.answer_post(name);
    }
    rig.did(&["answer later", "answer note", "answer unanswered"]);
    assert!(rig.machine.is_finished());
}

#[test]
fn the_time_until_the_fence_is_answered_counts_against_a_hosts_timeout_and_not_a_turns() {
    let mut rig = Rig::remote();
    let start = rig.now;
    rig.call("early", note(some_run(), 1));
    rig.call("host", read());
    rig.now = start.plus(30);
    rig.fail_post("early");
    rig.now = start.plus(35);
    rig.call("late", note(some_run(), 2));
    rig.skip();
    rig.after(5, &["post fence"]);
    rig.now = start.plus(100);
    rig.answer_post("fence");
    let made_at = ["early", "host", "late"].map(|name| rig.log.posts[name].made_at);
    assert_eq!(made_at, [start.plus(70), start, start.plus(100)]);
}

#[test]
fn a_fence_that_cannot_be_posted_is_tried_again_after_longer_pauses() {
    let mut rig = after_a_failed_post();
    for pause in [10, 20, 40] {
        rig.after(pause, &["post fence"]);
        rig.fail_post("fence");
    }
}

#[test]
fn another_failure_does_not_put_off_a_fence_that_is_due() {
    let mut rig = after_a_failed_post();
    rig.idles_for(6);
    rig.call("second", note(some_run(), 2));
    rig.fail_post("second");
    rig.skip();
    rig.after(4, &["post fence"]);
}

#[test]
fn a_failure_after_the_fence_was_posted_needs_a_new_fence() {
    let mut rig = after_a_failed_post();
    rig.after(10, &["post fence"]);
    let old_fence = rig.log.posts.remove("fence").unwrap();
    rig.call("second", note(some_run(), 2));
    rig.fail_post("second");
    rig.did(&["post second"]);
    rig.after(20, &["post fence"]);

    rig.log.posts.insert("old fence".into(), old_fence);
    rig.answer_post("old fence");
    rig.did(&[]);
    rig.answer_post("fence");
    rig.did(&["post note", "post second"]);
}

#[test]
fn a_hosts_failed_post_gets_the_error_and_its_fence_alone_keeps_the_machine_at_work() {
    let mut rig = Rig::remote();
    rig.call("spawn", spawn("a"));
    rig.fail_post("spawn");
    rig.did(&["post spawn", "fail spawn"]);
    assert_eq!(rig.error_of("spawn"), store_down());
    rig.after(10, &["post fence"]);
    assert!(!rig.machine.is_finished());

    rig.after(490, &["claim"]);
    rig.refuse_claim();
    rig.after(500, &["claim"]);
    rig.win();
    rig.did(&["poll"]);
    rig.idles_for(300);
    rig.answer_post("fence");
    rig.after(200, &["release"]);
}

#[test]
fn a_failed_request_for_diagnostics_needs_no_fence() {
    let mut rig = Rig::remote();
    rig.call("diagnose", diagnose(root()));
    rig.fail_post("diagnose");
    rig.did(&["post diagnose", "fail diagnose"]);
    assert!(rig.machine.is_finished());
    rig.idles_for(600);
}

#[test]
fn a_tree_that_is_gone_needs_no_fence() {
    let mut rig = after_a_failed_post();
    rig.after(10, &["post fence"]);
    rig.after(490, &["claim"]);
    rig.fail_claim(store_corrupt());
    rig.did(&["unusable", "fail note"]);
    rig.idles_for(2_000);
    assert!(rig.machine.is_finished());
}
