//! Workers that are gone, and calls that are fenced off.

use super::*;
use crate::OnCrash;

fn resuming() -> AgentSpec {
    spec("resumes").on_crash(OnCrash::Resume)
}

#[test]
fn a_lost_turn_is_resumed_or_detached_and_only_a_crash_spends_an_attempt() {
    for (crashed, reason, attempt) in [(true, StopReason::Crash, 2), (false, StopReason::Shutdown, 1)] {
        let mut core = Core::new(Limits::new());
        let lost = core.run(Host, spec("a"));
        core.run(Host, resuming());
        let [alive, queued] = ["b", "c"].map(|name| core.spawn(Host, spec(name)));
        core.claim("b");
        core.decide(Command::Recover { dead: vec![remote()], crashed, detach_queued: false });
        assert_eq!(core.outcome(lost.agent), (Status::Detached, reason));
        assert_eq!([alive, queued].map(|id| core.status(id)), [Status::Running, Status::Queued]);
        assert_eq!(core.start("resumes").attempt, attempt);
    }
}

#[test]
fn a_turn_is_given_up_after_too_many_resumes_with_no_progress_between() {
    let (mut core, _) = Core::with_running_root(Limits::new().max_resumes(1));
    core.crash(remote());
    let run = core.start("root").run;
    core.ok(run, Verb::Note("1".into()));
    core.crash(remote());
    assert_eq!(core.start("root").attempt, 3);
    core.crash(remote());
    assert_eq!(core.outcome(run.agent), (Status::Failed, StopReason::Crash));
}

#[test]
fn a_lost_turn_that_is_past_its_own_deadline_is_timed_out() {
    for (now_ms, expected) in [(999, Status::Queued), (1_000, Status::TimedOut)] {
        let mut core = Core::new(Limits::new());
        let lost = core.run(Host, resuming().timeout(ms(1_000)));
        let alive = core.spawn(Host, spec("a").timeout(ms(1_000)));
        core.claim("a");
        core.now = at(now_ms);
        core.crash(remote());
        assert_eq!([lost.agent, alive].map(|id| core.status(id)), [expected, Status::Running]);
        assert_eq!(core.effects, [], "a dead worker is told nothing");
        assert_eq!(core.state.workers().count(), 1);
    }
}

#[test]
fn a_runner_that_was_stopping_on_a_dead_worker_is_gone() {
    let mut core = Core::new(Limits::new());
    let run = core.run(Host, spec("a"));
    core.ok(Host, Verb::Cancel(run.agent));
    core.crash(owner());
    assert!(core.state.has_runs());
    core.crash(remote());
    assert!(!core.state.has_runs());
}

#[test]
fn a_recovery_that_lets_nothing_start_detaches_what_would_resume() {
    let mut core = Core::new(Limits::new());
    let run = core.run(Host, resuming());
    core.decide(Command::Recover { dead: vec![remote()], crashed: true, detach_queued: true });
    assert_eq!(core.status(run.agent), Status::Detached);
}

#[test]
fn a_fence_voids_one_workers_lower_tokens_and_never_goes_back() {
    let fence = |token| Command::Fence { worker: remote(), token };
    let mut core = Core::default();
    assert_eq!(core.command(fence(5)), Ok(Reply::Done));
    core.assert_wrote_nothing();

    core.configure(Limits::new());
    core.decide(fence(5));
    core.decide(fence(3));
    core.assert_wrote_nothing();
    assert_eq!([4, 5].map(|token| core.state.is_fenced(remote(), token)), [true, false]);
    assert!(!core.state.is_fenced(owner(), 4));
}

#[test]
fn a_lead_is_not_given_up_while_the_agents_below_it_get_further() {
    let ways_to_get_further: [fn(&mut Core, RunId); 3] = [
        |core, run| core.returns(run),
        |core, run| core.fails(run),
        |core, run| drop(core.ok(run, Verb::Note("1".into()))),
    ];
    for get_further in ways_to_get_further {
        let (mut core, root) = Core::with_running_root(Limits::new().max_resumes(1));
        let lead = core.run(root, spec("lead").on_crash(OnCrash::Resume));
        let child = core.run(lead, resuming());
        let statuses = |core: &Core| [root.agent, lead.agent].map(|id| core.status(id));
        let crash_and_resume = |core: &mut Core| {
            core.crash(remote());
            assert_eq!(statuses(core), [Status::Queued; 2]);
            core.start("root");
            core.start("lead");
        };
        crash_and_resume(&mut core);
        let resumed = core.start("resumes").run;
        assert_eq!(resumed.agent, child.agent);
        get_further(&mut core, resumed);
        crash_and_resume(&mut core);

        core.crash(remote());
        assert_eq!(core.outcome(root.agent), (Status::Failed, StopReason::Crash));
    }
}

#[test]
fn a_child_that_is_blocked_again_and_again_is_no_progress_of_its_parent() {
    let (mut core, root) = Core::with_running_root(Limits::new().max_resumes(1));
    core.run(root, resuming());
    core.crash(remote());
    core.start("root");
    let child = core.start("resumes").run;
    core.exit(child, Exit::Blocked("the step does not fit".into()));
    core.crash(remote());
    assert_eq!(core.outcome(root.agent), (Status::Failed, StopReason::Crash));
}
