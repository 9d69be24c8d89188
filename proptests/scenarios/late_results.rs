//! What a program leaves after its turn has ended, and how long a wait holds on for that.

use super::*;
use crate::lifecycle::LateResults;

/// A program that was cancelled at one second, and is still there. Its grace period is two seconds.
fn stopping() -> (Core, RunId) {
    let mut core = Core::new(Limits::new().max_text_bytes(4));
    let run = core.run(Host, spec("program").command(["true"]));
    core.now = at(1_000);
    core.ok(Host, Verb::Cancel(run.agent));
    (core, run)
}

fn hand_in(results: LateResults) -> Command {
    Command::HandIn(Box::new(results))
}

#[test]
fn a_wait_holds_on_until_a_stopped_program_has_gone() {
    for verb in [wait(Wait::all()), wait(Wait::any()), Verb::NextEnding(Reading::INBOX)] {
        let (mut core, run) = stopping();
        let call = core.block(Host, verb);
        core.decide(hand_in(LateResults { output: Some("half done".into()), ..nothing_left_by(run) }));
        core.assert_blocked(call);
        core.exit(run, Exit::Killed);
        assert_eq!(core.selection(call).children[0].output(), Some("half"), "it is cut to the limit");
    }
}

#[test]
fn a_wait_holds_on_for_its_own_timeout_or_half_a_minute_past_the_grace_period() {
    for (request, until_ms) in [(Wait::all().forever(), 33_000), (Wait::all().timeout(ms(500)), 1_500)] {
        let (mut core, run) = stopping();
        let call = core.block(Host, wait(request));
        assert_eq!(core.next_timer_ms(), Some(until_ms));
        core.tick(until_ms - 1);
        core.assert_blocked(call);
        core.tick(until_ms);
        assert_eq!(ids(&core.selection(call)), [run.agent]);
    }
}

#[test]
fn a_call_that_cannot_give_the_program_does_not_hold_on_for_it() {
    let (mut core, _) = stopping();
    let plain = core.run(Host, spec("plain"));
    assert_eq!(ids(&core.select(plain, wait(Wait::all()))), []);
    core.ok(Host, Verb::Cancel(plain.agent));
    assert_eq!(ids(&core.select(Host, wait(Wait::all().ids([plain.agent])))), [plain.agent]);
    assert_eq!(core.ok(Host, Verb::Recv(WaitTimeout::Forever, None)).messages().unwrap().len(), 1);
}

#[test]
fn a_wait_that_is_cut_short_does_not_hold_on() {
    let mut core = Core::new(Limits::new());
    let lead = core.run(Host, spec("lead"));
    let program = core.run(lead, spec("program").command(["true"]));
    core.spawn(lead, spec("a"));
    core.ok(lead, Verb::Cancel(program.agent));
    let call = core.block(lead, wait(Wait::all()));
    core.ok(Host, send(lead.agent, "news"));
    assert!(core.selection(call).interrupted);
}

#[test]
fn a_wait_holds_on_only_for_the_children_that_had_ended_when_it_was_met() {
    let (mut core, first) = stopping();
    let second = core.run(Host, spec("program").command(["true"]));
    let call = core.block(Host, wait(one_ending()));
    core.ok(Host, Verb::Cancel(second.agent));
    core.exit(first, Exit::Killed);
    assert_eq!(ids(&core.selection(call)), [first.agent]);
}

#[test]
fn a_wait_holds_on_until_a_workspace_is_saved() {
    let mut core = Core::new(Limits::new());
    let run = core.run(Host, spec("a"));
    let workspace = Some(Box::default());
    core.ok(run, Verb::Place { machine: None, checkout: None, workspace: workspace.clone() });
    let call = core.block(Host, wait(Wait::all()));
    core.exit(run, Exit::Lost);
    core.assert_blocked(call);
    core.decide(hand_in(LateResults { start: None, workspace, ..nothing_left_by(run) }));
    assert_eq!(ids(&core.selection(call)), [run.agent]);
}

#[test]
fn stderr_joins_the_error_only_of_a_turn_that_timed_out() {
    let stderr = |run| hand_in(LateResults { stderr: Some("stuck".into()), ..nothing_left_by(run) });
    let (mut core, cancelled) = stopping();
    core.decide(stderr(cancelled));
    core.assert_wrote_nothing();

    let run = core.run(Host, spec("slow").timeout(ms(10)));
    core.tick(1_010);
    core.decide(Command::Overdue { run, worked_ms: 10 });
    core.decide(stderr(run));
    assert!(core.child(run.agent).error().unwrap().ends_with("The end of its stderr: stuck"));
}

#[test]
fn output_is_dropped_if_its_run_has_gone_or_its_turn_is_still_open() {
    let output = |run| hand_in(LateResults { output: Some("late".into()), ..nothing_left_by(run) });
    let (mut core, gone) = stopping();
    core.exit(gone, Exit::Killed);
    core.ok(Host, send(gone.agent, "more"));
    let live = core.start("program").run;
    core.decide(output(live));
    core.assert_wrote_nothing();
    core.ok(Host, Verb::Cancel(live.agent));
    core.decide(output(gone));
    core.assert_wrote_nothing();
}
