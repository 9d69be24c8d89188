//! When a turn is timed out, and on whose word.

use super::*;
use crate::{
    Retry,
    lifecycle::{RunClock, RunReport},
};

/// A turn on the remote worker that may work for a second.
fn running(spec: AgentSpec) -> (Core, RunId) {
    Core::with_running_child(spec, Limits::new().turn_timeout(ms(1_000)))
}

/// The same in the owner's own process.
fn running_here(spec: AgentSpec) -> (Core, RunId) {
    let mut core = Core::new(Limits::new().turn_timeout(ms(1_000)));
    core.spawn(Host, spec);
    let run = core.offer(worker_info(owner(), None), 1)[0].run;
    (core, run)
}

fn with_own_deadline() -> AgentSpec {
    spec("a").timeout(ms(1_000))
}

fn program() -> AgentSpec {
    with_own_deadline().command(["true"])
}

#[test]
fn a_turn_is_timed_out_at_its_deadline_and_told_which_that_was() {
    for (spec, error) in [(spec("a"), "the limit for a turn"), (with_own_deadline(), "had not ended by its deadline")] {
        let (mut core, run) = running_here(spec);
        assert_eq!(core.state.next_timer(), Some(at(1_000)));
        core.tick(999);
        core.assert_wrote_nothing();
        core.tick(1_000);
        assert_eq!(core.outcome(run.agent), (Status::TimedOut, StopReason::Deadline));
        assert!(core.child(run.agent).error().unwrap().contains(error));
        assert_eq!((core.state.next_timer(), core.effects), (None, vec![Effect::Stop(owner(), run)]));
    }
}

#[test]
fn a_spawns_timeout_goes_before_its_specs() {
    let mut core = Core::new(Limits::new());
    let requests = vec![Spawn::new("a", "").timeout(ms(5_000))];
    core.ok(Host, Verb::Spawn { requests, types: vec![Pinned::new(with_own_deadline().into())] });
    core.now = at(100);
    let run = core.start("a").run;
    assert_eq!(core.deadline_ms(run.agent), Some(5_100));
}

#[test]
fn a_remote_turns_worker_is_asked_once_and_its_timer_rests_meanwhile() {
    let (mut core, run) = running(spec("a"));
    core.tick(1_000);
    assert_eq!(core.effects, [Effect::CheckDeadline(remote(), run)]);
    assert_eq!((core.status(run.agent), core.next_timer_ms()), (Status::Running, None));
    core.tick(1_001);
    assert_eq!(core.effects, []);
    core.decide(Command::Overdue { run, worked_ms: 1_000 });
    assert_eq!(core.status(run.agent), Status::TimedOut);
}

#[test]
fn a_question_about_one_run_does_not_rest_the_timer_of_the_next() {
    let (mut core, run) = running(spec("a"));
    core.tick(1_000);
    core.returns(run);
    core.ok(Host, send(run.agent, "more"));
    let next = core.start("a").run;
    core.decide(Command::Overdue { run, worked_ms: 1_000 });
    assert_eq!(core.next_timer_ms(), Some(2_000));
    core.tick(2_000);
    assert_eq!(core.effects, [Effect::CheckDeadline(remote(), next)]);
}

#[test]
fn the_owner_times_out_a_run_that_it_does_not_know_only_by_the_turns_own_deadline() {
    for (spec, report, expected) in [
        (with_own_deadline(), RunReport::Unknown, Status::TimedOut),
        (spec("a"), RunReport::Unknown, Status::Running),
        (with_own_deadline(), RunReport::Exited, Status::Running),
    ] {
        let (mut core, run) = running_here(spec);
        core.report = Some(report);
        core.tick(1_000);
        assert_eq!(core.status(run.agent), expected);
        assert_eq!(core.effects.contains(&Effect::CheckDeadline(owner(), run)), expected == Status::Running);
    }
}

#[test]
fn time_that_the_store_took_is_given_back_if_it_is_a_quarter_of_a_second() {
    for (worked_ms, deadline) in [(751, None), (750, Some(1_250)), (400, Some(1_600))] {
        let (mut core, run) = running(spec("a"));
        core.tick(1_000);
        core.decide(Command::Overdue { run, worked_ms });
        assert_eq!((core.deadline_ms(run.agent), core.next_timer_ms()), (deadline, deadline));
    }
    let (mut core, run) = running(with_own_deadline());
    core.tick(1_000);
    core.decide(Command::Overdue { run, worked_ms: 0 });
    assert_eq!(core.events, ["ended"], "a turn's own deadline is by the wall clock");
}

#[test]
fn the_default_deadline_stands_while_a_turn_waits() {
    let (mut core, run) = running(spec("a"));
    core.now = at(300);
    core.block(run, Verb::Recv(WaitTimeout::Millis(5_000), None));
    assert_eq!(core.deadline_ms(run.agent), None);
    core.tick(5_300);
    assert_eq!(core.deadline_ms(run.agent), Some(6_000));
}

#[test]
fn a_run_that_leaves_its_turn_open_is_charged_only_for_what_it_worked() {
    for exit in [parked_for(["nap"]), transient_failure()] {
        let (mut core, run) = running(spec("a").retry(Retry::attempts(2)));
        core.ok(run, nap(2_000));
        core.now = at(900);
        core.exit_after(run, exit, 200);
        core.tick(2_000);
        core.start("a");
        assert_eq!(core.deadline_ms(run.agent), Some(2_800));
    }
}

#[test]
fn a_run_that_is_suspended_is_charged_only_for_what_it_worked() {
    for has_child in [true, false] {
        let (mut core, run) = running(spec("a").escalate());
        if has_child {
            core.spawn(run, spec("b"));
        } else {
            core.ask(run, "ok?");
        }
        core.now = at(900);
        core.exit_after(run, Exit::Returned("".into()), 200);
        core.ok(Host, send(run.agent, "more"));
        core.start("a");
        assert_eq!(core.deadline_ms(run.agent), Some(1_700));
    }
}

#[test]
fn a_run_that_ends_its_turn_needs_no_correction() {
    for exit in [Exit::Returned("".into()), failure("broke"), Exit::Lost] {
        let (mut core, run) = running(spec("a"));
        core.now = at(900);
        core.exit_after(run, exit, 0);
        assert_eq!(core.events, ["ended"]);
    }
}

#[test]
fn an_exit_is_judged_by_the_runners_clock_however_late_the_news_is() {
    for (spec, went_ms, worked_ms, expected) in [
        (spec("a"), 5_000, 1_000, Status::Completed),
        (spec("a"), 5_000, 1_001, Status::TimedOut),
        (with_own_deadline(), 1_000, 0, Status::Completed),
        (with_own_deadline(), 1_001, 0, Status::TimedOut),
        (program(), 5_000, 5_000, Status::Completed),
        (spec("a").acp(["agent"]), 5_000, 5_000, Status::Completed),
        (spec("a").isolation(crate::Isolation::Worktree), 5_000, 5_000, Status::Completed),
    ] {
        let (mut core, run) = running(spec);
        core.now = at(9_000);
        let clock = Some(RunClock { at: at(went_ms), worked_ms });
        core.decide(Command::Exit { run, exit: Exit::Returned("output".into()), clock });
        let ending = core.child(run.agent).ending().unwrap().clone();
        assert_eq!((ending.outcome(), ending.output()), (expected, Some("output")));
        assert_eq!(ending.is_truncated(), expected == Status::TimedOut);
        assert_eq!((core.state.has_runs(), core.effects), (false, vec![]));
    }
}

#[test]
fn the_work_of_earlier_runs_counts_towards_the_default_deadline() {
    for (worked_ms, expected) in [(400, Status::Completed), (401, Status::TimedOut)] {
        let (mut core, run) = running(spec("a").retry(Retry::attempts(2)));
        core.now = at(600);
        core.exit(run, transient_failure());
        core.tick(2_000);
        let run = core.start("a").run;
        core.exit_after(run, Exit::Returned("".into()), worked_ms);
        assert_eq!(core.status(run.agent), expected);
    }
}

#[test]
fn only_a_program_whose_deadline_is_noticed_late_gets_an_extension() {
    for (spec, now_ms, expected) in [
        (program(), 1_049, Status::TimedOut),
        (program(), 1_050, Status::Running),
        (with_own_deadline(), 1_050, Status::TimedOut),
    ] {
        let (mut core, run) = running_here(spec);
        core.tick(now_ms);
        assert_eq!(core.status(run.agent), expected);
    }
}

#[test]
fn an_extension_lasts_a_second_and_is_given_once() {
    let (mut core, run) = running_here(program());
    core.tick(1_500);
    core.tick(2_499);
    assert_eq!((core.status(run.agent), core.next_timer_ms()), (Status::Running, Some(2_500)));
    core.tick(2_500);
    assert_eq!((core.status(run.agent), core.next_timer_ms()), (Status::TimedOut, None));
}

#[test]
fn asking_a_remote_worker_again_earns_no_second_extension() {
    let (mut core, run) = running(program());
    let overdue = Command::Overdue { run, worked_ms: 1_500 };
    core.tick(1_500);
    core.decide(overdue.clone());
    core.tick(2_500);
    assert_eq!(core.effects, [Effect::CheckDeadline(remote(), run)]);
    assert_eq!(core.next_timer_ms(), None);
    core.decide(overdue);
    assert_eq!(core.status(run.agent), Status::TimedOut);
}

#[test]
fn the_extension_of_a_program_that_ended_in_time_is_forgotten() {
    let (mut core, run) = running_here(program());
    core.tick(1_500);
    core.exit_after(run, Exit::Returned("".into()), 1_500);
    core.tick(2_500);
    assert_eq!((core.status(run.agent), core.next_timer_ms()), (Status::Completed, None));
}

#[test]
fn a_suspended_lead_is_timed_out_ahead_of_a_child_that_is_due_as_well() {
    let (mut core, lead) = running(with_own_deadline());
    core.spawn(lead, spec("b").timeout(ms(500)));
    let child = core.offer(worker_info(owner(), None), 1)[0].run;
    core.returns(lead);
    core.tick(1_000);
    assert_eq!(core.outcome(lead.agent), (Status::TimedOut, StopReason::Deadline));
    assert_eq!(core.outcome(child.agent), (Status::Cancelled, StopReason::ParentEnded));
}
