//! What the core keeps of a worktree, and of what a runner leaves after its turn has ended.

use super::*;
use crate::{
    Workspace,
    lifecycle::{LateResults, WorkspaceJob},
};

fn workspace() -> Option<Box<Workspace>> {
    Some(Box::new(Workspace { path: "/tree".into(), ..Workspace::default() }))
}

/// A child that runs in a worktree.
fn placed() -> (Core, RunId) {
    let (mut core, [_]) = Core::with(["a"]);
    let run = core.claim("a")[0];
    let place = Verb::Place { machine: Some("here".into()), checkout: None, workspace: workspace() };
    core.decide(Command::Act(Caller::Turn(run), place));
    (core, run)
}

#[test]
fn a_worktree_is_owed_something_only_while_no_turn_needs_it() {
    let (mut core, run) = placed();
    let owed = |core: &Core| Vec::from_iter(core.state.workspace_jobs().map(|(_, workspace_job)| workspace_job));
    let left = |put_away| LateResults {
        agent: run.agent,
        start: None,
        output: None,
        stderr: None,
        workspace: workspace(),
        put_away,
        usage: Default::default(),
    };
    assert_eq!(owed(&core), []);
    for (command, expected) in [
        (Command::Act(Caller::Host, Verb::Cancel(run.agent)), None),
        (Command::Exit { run, exit: Exit::Killed, clock: None }, Some(WorkspaceJob::Save)),
        (Command::HandIn(left(false).into()), None),
        (Command::Act(Caller::Host, Verb::Close(run.agent)), Some(WorkspaceJob::Remove)),
        (Command::HandIn(left(true).into()), None),
    ] {
        core.decide(command.clone());
        assert_eq!(owed(&core), Vec::from_iter(expected), "after {command:?}");
    }
}

#[test]
fn a_worktree_is_not_saved_under_a_turn_that_is_queued() {
    let (mut core, run) = placed();
    core.decide(Command::Exit { run, exit: Exit::Returned("".into()), clock: None });
    assert_eq!(core.state.workspace_jobs().count(), 1);
    core.host(Verb::Send { to: run.agent, input: Input::new("more") });
    assert_eq!(core.state.workspace_jobs().count(), 0);
}

#[test]
fn a_child_works_in_its_parents_worktree_and_on_its_machine() {
    let (mut core, run) = placed();
    let types = vec![pin("b")];
    core.decide(Command::Act(Caller::Turn(run), Verb::Spawn { requests: vec![Spawn::new("b", "")], types }));
    let location = core.state[core.state.indexes().last().unwrap()].location().unwrap();
    assert_eq!((location.dir().as_deref(), location.machine.as_deref()), (Some("/tree"), Some("here")));
}

#[test]
fn late_output_is_kept_after_a_cancel_and_never_replaces_a_result() {
    for (has_finished, expected) in [(false, "late"), (true, "7")] {
        let (mut core, run) = placed();
        core.decide(match has_finished {
            true => Command::Act(Caller::Turn(run), Verb::Finish(7.into())),
            false => Command::Act(Caller::Host, Verb::Cancel(run.agent)),
        });
        let agent = run.agent;
        let start = Some(run.start);
        let output = Some("late".into());
        core.decide(Command::HandIn(
            LateResults {
                agent,
                start,
                output,
                stderr: None,
                workspace: None,
                put_away: false,
                usage: Default::default(),
            }
            .into(),
        ));
        assert_eq!(core.state.children(core.state[crate::lifecycle::Index::ROOT].id())[0].output(), Some(expected));
    }
}

#[test]
fn an_agent_whose_worktree_is_saved_may_leave_memory() {
    let (mut core, ids) = Core::with(std::array::from_fn::<_, 600, _>(|nth| if nth == 300 { "a" } else { "b" }));
    let run = core.claim("a")[0];
    core.decide(Command::Act(Caller::Turn(run), Verb::Place { machine: None, checkout: None, workspace: workspace() }));
    core.decide(Command::Exit { run, exit: Exit::Returned("".into()), clock: None });
    let left = LateResults {
        agent: run.agent,
        start: None,
        output: None,
        stderr: None,
        workspace: workspace(),
        put_away: false,
        usage: Default::default(),
    };
    core.decide(Command::HandIn(left.into()));
    ids.iter().for_each(|&id| drop(core.host(Verb::Cancel(id))));
    core.host(Verb::Wait(crate::Wait::all(), Reading::INBOX));
    core.state.take_snapshot(&core.waiters);
    assert!(!core.state.all_wanted().is_empty(), "nothing left memory");
    assert_eq!(core.state.workspace_jobs().count(), 0);
}

fn left_by(run: RunId, workspace: Option<Box<Workspace>>) -> Command {
    Command::HandIn(
        LateResults {
            agent: run.agent,
            start: Some(run.start),
            output: None,
            stderr: None,
            workspace,
            put_away: false,
            usage: Default::default(),
        }
        .into(),
    )
}

#[test]
fn a_turn_completes_only_after_a_save_that_had_no_problem() {
    let troubled = Workspace { problem: Some("no room".into()), ..Workspace::default() };
    for (saved, expected) in [
        (workspace(), StopReason::EndTurn),
        (Some(troubled.into()), StopReason::UnsavedWork),
        (None, StopReason::UnsavedWork),
    ] {
        let (mut core, run) = placed();
        core.decide(left_by(run, saved));
        core.decide(Command::Exit { run, exit: Exit::Returned("said".into()), clock: None });
        let ending = core.state.show(core.state.find(run.agent).unwrap()).ending().unwrap().clone();
        assert_eq!((ending.stop_reason(), ending.output()), (expected, Some("said")));
        assert_eq!(ending.outcome() == Status::Completed, expected == StopReason::EndTurn);
    }
}

#[test]
fn a_suspended_leads_folder_is_saved_again_once_the_child_that_shares_it_has_gone() {
    let (mut core, lead) = placed();
    let spawn = Verb::Spawn { requests: vec![Spawn::new("b", "")], types: vec![pin("b")] };
    core.decide(Command::Act(Caller::Turn(lead), spawn));
    core.decide(left_by(lead, workspace()));
    core.decide(Command::Exit { run: lead, exit: Exit::Returned("".into()), clock: None });
    let child = core.claim("b")[0];
    core.host(Verb::Cancel(lead.agent));
    assert_eq!(core.state.workspace_jobs().count(), 0);
    core.decide(Command::Exit { run: child, exit: Exit::Killed, clock: None });
    assert_eq!(core.state.workspace_jobs().count(), 1);
}

#[test]
fn a_deadline_counts_from_when_the_workspace_is_ready() {
    let (mut core, []) = Core::with([]);
    let spec = AgentSpec::new("a", "Does whatever the test says").isolation(crate::Isolation::Worktree);
    let request = Spawn::new("a", "").timeout(std::time::Duration::from_secs(2));
    core.host(Verb::Spawn { requests: vec![request], types: vec![Pinned::new(spec.into())] });
    let run = core.claim("a")[0];
    let agent = core.state.find(run.agent).unwrap();
    assert_eq!(core.state.deadline(agent), None);
    core.now = Timestamp::from_millis(5_000);
    core.decide(Command::Act(Caller::Turn(run), Verb::Prepared));
    assert_eq!(core.state.deadline(agent), Some(Timestamp::from_millis(7_000)));
}
