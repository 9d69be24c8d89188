//! What a turn says, and how it ends: by a return, a failure or a `finish`.

use super::*;
use crate::{Replies, Retry};

fn counter() -> AgentSpec {
    spec("a").result_schema(json!({"type": "integer"}))
}

#[test]
fn an_output_over_the_limit_fails_its_turn_and_is_kept_in_part() {
    for (output, reason) in [("1234", StopReason::EndTurn), ("12345", StopReason::OutputLimit)] {
        let (mut core, run) = Core::with_running_child(spec("a"), Limits::new().max_text_bytes(4));
        core.exit(run, Exit::Returned(output.into()));
        let child = core.child(run.agent);
        assert_eq!((child.stop_reason(), child.output()), (Some(reason), Some("1234")));
    }
}

#[test]
fn an_error_is_cut_at_eight_kibibytes() {
    let longest = "e".repeat(8_192);
    for (error, expected) in [(longest.clone(), longest.clone()), (format!("{longest}e"), format!("{longest}… (cut)"))]
    {
        let (mut core, run) = Core::with_running_child(spec("a"), Limits::new());
        core.exit(run, failure(&error));
        assert_eq!(core.child(run.agent).error(), Some(&*expected));
    }
}

#[test]
fn a_turn_that_is_cut_short_leaves_what_it_last_said_used_and_had_not_read() {
    let (mut core, run) = Core::with_running_child(spec("a"), Limits::new());
    core.ok(run, Verb::Say("so far".into()));
    core.ok(run, Verb::Use(Usage::call(1, 2)));
    core.ok(run, Verb::Use(Usage::call(1, 2)));
    core.ok(Host, send(run.agent, "unread"));
    core.fails(run);
    let ending = core.child(run.agent).ending().unwrap().clone();
    assert_eq!((ending.output(), ending.is_truncated(), ending.discarded()), (Some("so far"), true, 1));
    let root = core.state[Index::ROOT].family().unwrap().usage;
    let totals = [ending.usage(), core.state[core.index(run.agent)].usage(), root, core.state.usage()];
    assert_eq!(totals.map(|usage| usage.tokens()), [6; 4]);
}

#[test]
fn an_output_must_fit_the_result_schema_unless_it_is_said_in_a_conversation() {
    for (spec, output, expected) in [
        (counter(), "7", Status::Completed),
        (counter(), "seven", Status::Failed),
        (counter().replies(Replies::Forward), "seven", Status::Completed),
    ] {
        let (mut core, run) = Core::with_running_child(spec, Limits::new());
        core.exit(run, Exit::Returned(output.into()));
        assert_eq!(core.status(run.agent), expected);
    }
}

#[test]
fn a_listening_parent_gets_all_that_is_said_while_its_inbox_has_room() {
    let (mut core, run) = Core::with_running_child(spec("a").replies(Replies::Forward), Limits::new().max_unread(1));
    let recv = Verb::Recv(WaitTimeout::Millis(0), None);
    core.ok(run, Verb::Say("".into()));
    core.ok(run, Verb::Say("first".into()));
    assert_eq!(core.refused(run, Verb::Say("second".into())), over(Limit::MaxUnread, 1, 2));
    assert_eq!(texts(&core.ok(Host, recv.clone()).messages().unwrap()), ["first"]);
    core.returns(run);
    assert_eq!(texts(&core.ok(Host, recv).messages().unwrap()), ["done"]);
}

#[test]
fn a_transient_error_is_tried_again_after_a_pause_as_often_as_the_spec_allows() {
    let (mut core, mut run) = Core::with_running_child(spec("a").retry(Retry::attempts(3)), Limits::new());
    for (attempt, longest_pause_ms) in [(2, 1_000), (3, 2_000)] {
        core.exit(run, transient_failure());
        assert_eq!(core.reason(run.agent), Some(QueueReason::Retry));
        assert_eq!(core.state.parked_until(core.index(run.agent)), None);
        let until_ms = core.next_timer_ms().unwrap();
        assert!((longest_pause_ms / 2..=longest_pause_ms).contains(&(until_ms - core.now.as_millis())));
        core.tick(until_ms);
        let request = core.start("a");
        assert_eq!((request.attempt, texts(&request.input)), (attempt, vec!["task"]));
        run = request.run;
    }
    core.exit(run, transient_failure());
    assert_eq!(core.status(run.agent), Status::Failed);
}

#[test]
fn an_error_is_final_unless_it_is_transient_and_the_spec_has_retries() {
    for (spec, exit) in [(spec("a"), transient_failure()), (spec("a").retry(Retry::attempts(3)), failure("broke"))] {
        let (mut core, run) = Core::with_running_child(spec, Limits::new());
        core.exit(run, exit);
        assert_eq!(core.status(run.agent), Status::Failed);
    }
}

#[test]
fn a_turn_finishes_only_with_a_fitting_result_and_nothing_owed() {
    let (mut core, run) = Core::with_running_child(counter(), Limits::new());
    let finish = Verb::Finish(json!(7));
    assert!(core.refused(Host, finish.clone()).to_string().contains("a root has no parent"));
    assert!(matches!(core.refused(run, Verb::Finish(json!("seven"))), Error::SchemaMismatch { .. }));
    let child = core.run(run, spec("b"));
    assert!(core.refused(run, finish.clone()).to_string().contains("1 of your children"));
    core.returns(child);
    core.ok(Host, send(run.agent, "more"));
    assert!(core.refused(run, finish.clone()).to_string().contains("unread"));
    core.ok(run, Verb::Take(None));

    assert_eq!(core.ok(run, finish), Reply::Status(Status::Closed));
    assert_eq!(core.outcome(run.agent), (Status::Closed, StopReason::Finished));
    assert_eq!((core.child(run.agent).output(), core.status(child.agent)), (Some("7"), Status::Closed));
}

#[test]
fn a_cancel_stops_the_deepest_turns_first_and_siblings_in_spawn_order() {
    let (mut core, lead) = Core::with_running_child(spec("lead"), Limits::new());
    let [first, second] = ["a", "b"].map(|name| core.run(lead, spec(name)));
    let deepest = core.run(second, spec("c"));
    core.ok(Host, Verb::Cancel(lead.agent));
    assert_eq!(core.effects, [deepest, first, second, lead].map(|run| Effect::Stop(remote(), run)));
}

#[test]
fn closing_cancels_a_running_agent_and_puts_any_other_away() {
    let (mut core, run) = Core::with_running_child(spec("a"), Limits::new());
    let queued = core.spawn(Host, spec("b"));
    assert_eq!(core.ok(Host, Verb::Close(run.agent)), Reply::Status(Status::Cancelled));
    core.ok(Host, Verb::Close(run.agent));
    core.ok(Host, Verb::Close(queued));
    assert_eq!(core.outcome(run.agent), (Status::Closed, StopReason::Cancelled));
    assert_eq!(core.outcome(queued), (Status::Closed, StopReason::Closed));
    assert_eq!(core.ok(Host, Verb::Close(queued)), Reply::Status(Status::Closed));
    core.assert_wrote_nothing();
}

#[test]
fn the_last_sixteen_runners_that_had_to_be_killed_are_remembered() {
    let mut core = Core::new(Limits::new());
    for now_ms in 0..18 {
        core.now = at(now_ms);
        let run = core.run(Host, spec("a"));
        core.ok(Host, Verb::Cancel(run.agent));
        core.exit(run, if now_ms < 17 { Exit::Killed } else { Exit::Lost });
    }
    assert_eq!(Vec::from_iter(core.state.killed().map(|(_, when)| when.as_millis())), Vec::from_iter(1..17));
}

#[test]
fn a_resumed_run_is_given_again_only_what_no_step_has_read() {
    let (mut core, run) = Core::with_running_child(spec("a").on_crash(crate::OnCrash::Resume), Limits::new());
    core.ok(Host, send(run.agent, "in the step"));
    core.ok(Host, send(run.agent, "after it"));
    let taken = core.ok(run, Verb::Take(None)).messages().unwrap();
    let reads = crate::lifecycle::Reads { messages: [taken[0].id()].into(), ..Default::default() };
    core.ok(
        run,
        Verb::Save {
            name: "step".into(),
            what: Save::Step { json: "1".into(), reads, usage: Default::default(), in_step: false },
        },
    );
    core.exit(run, Exit::Lost);
    assert_eq!(texts(&core.start("a").input), ["task", "after it"]);
}
