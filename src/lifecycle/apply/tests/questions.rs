//! What a state says of its agents and of the whole tree.

use super::tree::{ROOT, Tree, ending, id, worker};
use crate::{
    Error, LimitWait, Limits, QueueReason, Status, Timestamp, Usage, WaitsFor, Workspace,
    id::RunId,
    lifecycle::{
        events::Event,
        state::{Index, WorkspaceJob},
    },
};

#[test]
fn an_unknown_id_is_refused_with_the_twenty_newest_children() {
    let mut tree = Tree::new();
    for _ in 1..=21 {
        tree.spawn(ROOT);
    }
    let grandchild = tree.spawn(1);
    let child_of_root = |agent| tree.state.child_of(Index::ROOT, id(agent));
    assert_eq!(child_of_root(21).unwrap(), Index(21));
    assert!(matches!(child_of_root(grandchild), Err(Error::NotAChild { .. })));
    let Err(Error::UnknownAgent { candidates, .. }) = child_of_root(99) else { panic!("99 is unknown") };
    assert_eq!(candidates, Vec::from_iter((2..=21).rev().map(|child| id(child).to_string())));

    let Error::Damaged { number, .. } = tree.state.contradiction("why") else { panic!("it is damage") };
    assert_eq!(number, tree.state.position() + 1);
}

#[test]
fn a_root_without_a_runner_shows_how_its_children_stand() {
    let mut tree = Tree::new();
    let shown = |tree: &Tree| tree.state.shown_status(Index::ROOT);
    assert_eq!(shown(&tree), Status::Completed);
    for (outcome, worst) in [
        (Status::Cancelled, Status::Cancelled),
        (Status::TimedOut, Status::TimedOut),
        (Status::Detached, Status::Failed),
        (Status::Completed, Status::Failed),
    ] {
        let child = tree.spawn(ROOT);
        assert_eq!(shown(&tree), Status::Running);
        tree.settle(child, outcome);
        assert_eq!(shown(&tree), worst);
    }
    tree.emit(3, Event::Replaced { by: id(4) });
    assert_eq!(shown(&tree), Status::TimedOut);
    assert_eq!([3, 4].map(|child| tree.state.show(Index(child)).is_replaced()), [true, false]);
    tree.emit(ROOT, Event::Closed { ending: None });
    assert_eq!(shown(&tree), Status::Closed);
}

#[test]
fn a_turn_waits_for_a_person_before_a_limit_and_for_a_limit_before_a_gate() {
    let mut tree = Tree::new();
    let child = tree.running_child(ROOT);
    let waits_for = |tree: &Tree| tree.state.waits_for(Index(child));
    let until = Timestamp::from_millis(50);
    let limit = Box::new(LimitWait { gate: "model".into(), until, why: "busy".into() });
    assert_eq!(waits_for(&tree), None);
    tree.emit(child, Event::AtGate { gate: Some("model".into()), limit: None });
    assert_eq!(waits_for(&tree), Some(WaitsFor::Gate { name: "model".into() }));
    tree.emit(child, Event::AtGate { gate: Some("model".into()), limit: Some(limit.clone()) });
    assert_eq!(waits_for(&tree), Some(WaitsFor::Limit(limit)));
    let ask = tree.ask(child, Some("a"), true);
    assert_eq!(waits_for(&tree), Some(WaitsFor::Person { ask }));

    let parked = Event::Parked {
        reason: QueueReason::Timer,
        until: Some(until),
        limit: None,
        was_in_vain: false,
        mismatch: None,
    };
    tree.emit(child, parked);
    assert_eq!(waits_for(&tree), Some(WaitsFor::Timer { until }));
    assert!(!tree.agent(child).wakes_on_inbox());
    tree.emit(child, Event::Queued {});
    assert_eq!(waits_for(&tree), None);
    assert!(!tree.agent(child).wakes_on_inbox());
    tree.emit(child, Event::Resuspended { reason: QueueReason::Children });
    assert!(tree.agent(child).wakes_on_inbox());
}

#[test]
fn each_budget_is_spent_when_it_is_reached() {
    let mut tree = Tree::new();
    let child = tree.running_child(ROOT);
    tree.emit(child, Event::Used { usage: Box::new(Usage::call(2, 3).cost(1.0)), scope: None });
    let mut under = |limits| {
        tree.configure(limits);
        (tree.state.budget_is_spent(), tree.state.nanodollars_left())
    };
    assert_eq!(under(Limits::new().budget_tokens(5)), (true, None));
    assert_eq!(under(Limits::new().budget_tokens(6)), (false, None));
    assert_eq!(under(Limits::new().budget_calls(1)), (true, None));
    assert_eq!(under(Limits::new().budget_calls(2)), (false, None));
    assert_eq!(under(Limits::new().budget_usd(1.0)), (true, Some(0)));
    assert_eq!(under(Limits::new().budget_usd(1.5)), (false, Some(500_000_000)));
}

#[test]
fn a_run_is_live_then_stopping_then_gone() {
    let mut tree = Tree::new();
    let lead = tree.running_child(ROOT);
    let run = tree.state.run_id(Index(lead)).unwrap();
    let stopping_on = |tree: &Tree, number| Vec::from_iter(tree.state.stopping_on(worker(number)));
    assert_eq!(tree.state.agent_of_live_run(run), Some(Index(lead)));
    assert_eq!(tree.state.agent_of_run(RunId { start: run.start + 1, ..run }), None);
    assert!(stopping_on(&tree, 1).is_empty());
    assert!(!tree.state.awaits_children(run));

    let child = tree.spawn(lead);
    tree.emit(child, Event::Hosted { worker: Some(worker(2)) });
    assert!(tree.state.awaits_children(run));
    assert_eq!(Vec::from_iter(tree.state.workers()), [worker(1), worker(2)]);
    assert_eq!(tree.state.id_if_parent_at_rest(Index(lead)), None);
    assert_eq!(Vec::from_iter(tree.state.statuses().take(3).map(|(_, count)| count)), [1, 1, 0]);
    tree.settle(child, Status::Completed);

    tree.emit(lead, Event::Ended { ending: ending(Status::Cancelled), stopping: true });
    assert_eq!((tree.state.agent_of_run(run), tree.state.agent_of_live_run(run)), (Some(Index(lead)), None));
    assert_eq!([stopping_on(&tree, 1), stopping_on(&tree, 2)], [vec![run], Vec::new()]);
    assert_eq!([lead, child].map(|agent| tree.state.id_if_parent_at_rest(Index(agent))), [Some(id(lead)), None]);
    assert!(tree.state.has_runs());
    tree.emit(lead, Event::Stopped { killed: false });
    assert!(!tree.state.has_runs());
}

#[test]
fn the_notable_agents_are_the_first_that_run_and_those_in_trouble() {
    let mut tree = Tree::new();
    for _ in 1..=4 {
        tree.running_child(ROOT);
    }
    tree.settle(1, Status::Failed);
    assert_eq!(Vec::from_iter(tree.state.notable(2)), [2, 3, 1].map(id));
}

#[test]
fn a_fence_voids_the_lower_tokens_of_its_own_worker() {
    let mut tree = Tree::new();
    tree.emit(ROOT, Event::Fenced { worker: worker(1), token: 5 });
    assert_eq!([4, 5, 6].map(|token| tree.state.is_fenced(worker(1), token)), [true, false, false]);
    assert!(!tree.state.is_fenced(worker(2), 4));
}

#[test]
fn a_workspace_is_saved_once_its_runner_is_gone_and_removed_once_its_agent_is_closed() {
    let mut tree = Tree::new();
    tree.configure(Limits::new().keep_ended(1));
    let child = tree.running_child(ROOT);
    let workspace = Workspace { branch: "work".into(), ..Workspace::default() };
    let left =
        |put_away| Event::Left { output: None, stderr: None, workspace: Some(workspace.clone().into()), put_away };
    let mut job_after = |event| {
        tree.emit(child, event);
        tree.agent(child).workspace_job()
    };
    assert_eq!(
        job_after(Event::Placed { machine: None, checkout: None, workspace: Some(workspace.clone().into()) }),
        None
    );
    assert_eq!(job_after(Event::Interrupted { crashed: true }), None);
    assert_eq!(job_after(Event::Started { turn_id: crate::TurnId(1), worker: worker(1), took: None }), None);
    assert_eq!(job_after(Event::Ended { ending: ending(Status::Cancelled), stopping: true }), None);
    assert_eq!(job_after(Event::Stopped { killed: true }), Some(WorkspaceJob::Save));
    assert_eq!(job_after(left(false)), None);
    assert_eq!(job_after(Event::Closed { ending: None }), Some(WorkspaceJob::Remove));
    assert_eq!(job_after(left(true)), None);
    assert_eq!(tree.state.agent(id(child)).unwrap().workspace(), Some(&workspace));
}
