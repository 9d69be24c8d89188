//! Which turn starts when, under the caps and the budget.

use super::*;

fn spend_a_call(core: &mut Core, run: RunId) {
    core.ok(run, Verb::Use(Usage::call(1, 1)));
}

fn out_of_budget() -> Exit {
    Exit::Failed {
        error: "spent".into(),
        reason: StopReason::BudgetExhausted,
        transient: false,
        partial: None,
        ended_by: Vec::new(),
    }
}

#[test]
fn an_offer_is_given_no_more_than_it_asks_for_and_the_caps_allow() {
    for limits in [Limits::new().max_running(3), Limits::new().max_tree_running(3)] {
        let (mut core, _) = Core::with(["a"; 5]);
        core.configure(limits);
        assert_eq!(core.offer(worker_info(remote(), None), 2).len(), 2);
        assert!(core.state.can_start(|queue| queue == "a"));
        assert!(!core.state.can_start(|queue| queue == "b"));
        assert_eq!(core.state.startable_queues(), ["a".into()] as [crate::Text; 1]);
        assert_eq!(core.offer(worker_info(remote(), None), 2).len(), 1);
        assert!(!core.state.can_start(|_| true));
        assert!(core.state.startable_queues().is_empty());
    }
}

#[test]
fn a_follow_up_skips_the_queue_only_if_nothing_stands_in_its_way() {
    type Obstacle = fn(&mut Core);
    let obstacles: [(Obstacle, bool); 6] = [
        (|_| {}, false),
        (|core| core.configure(Limits::new().max_running(1)), true),
        (|core| core.configure(Limits::new().max_tree_running(1)), true),
        (|core| core.configure(Limits::new().budget_calls(0)), true),
        (|core| core.missing_runner = Some("completes"), true),
        (|core| assert_eq!(ids_in(core.ok(Host, spawn(spec("older")))).len(), 1), true),
    ];
    for (place, (obstacle, is_queued)) in obstacles.into_iter().enumerate() {
        let mut core = Core::new(Limits::new());
        let id = core.completed(Host);
        core.run(Host, spec("other"));
        obstacle(&mut core);
        core.free_slots = 1;
        core.ok(Host, send(id, "more"));
        assert_eq!(core.events.contains(&"queued"), is_queued, "obstacle {place}");
        assert_eq!(core.status(id) == Status::Running, !is_queued, "obstacle {place}");
    }
}

#[test]
fn the_next_turn_waits_until_the_last_runner_has_gone() {
    let mut core = Core::new(Limits::new());
    let run = core.run(Host, spec("a"));
    core.ok(Host, Verb::Cancel(run.agent));
    core.free_slots = 1;
    core.now = at(100);
    assert_eq!(core.ok(Host, send(run.agent, "more")), Reply::Status(Status::Queued));
    core.now = at(350);
    core.exit(run, Exit::Killed);
    let request = &core.started()[0];
    assert_eq!((request.turn, request.queued_ms, texts(&request.input)), (TurnId(2), 250, vec!["more"]));
}

#[test]
fn a_turn_that_starts_at_once_was_not_queued_and_takes_one_slot() {
    let (mut core, root) = Core::with_running_root(Limits::new());
    core.returns(root);
    core.free_slots = 1;
    core.now = at(100);
    core.ok(Host, Verb::Tell("more".into()));
    assert_eq!(core.events, ["received", "started"]);
    assert_eq!((core.started()[0].turn, core.started()[0].queued_ms), (TurnId(2), 0));
}

#[test]
fn a_spent_budget_fails_what_could_start_and_spares_what_runs_or_is_suspended() {
    let mut core = Core::new(Limits::new().budget_calls(1));
    let lead = core.run(Host, spec("lead"));
    let child = core.run(lead, spec("child"));
    core.returns(lead);
    let queued = core.spawn(Host, spec("a"));
    assert_eq!(core.ok(child, Verb::CheckBudget), Reply::NanodollarsLeft(None));
    spend_a_call(&mut core, child);
    assert_eq!(core.outcome(queued), (Status::Failed, StopReason::BudgetExhausted));
    assert_eq!([lead, child].map(|run| core.status(run.agent)), [Status::Queued, Status::Running]);
    assert_eq!(core.refused(child, Verb::CheckBudget), Error::BudgetExhausted);
    assert_eq!(core.refused(Host, spawn(spec("a"))), Error::BudgetExhausted);
    assert_eq!(core.refused(Host, retry(queued)), Error::BudgetExhausted);
    assert_eq!(ids_in(core.ok(Host, retry(lead.agent))), [], "there is nothing to refuse");
    core.returns(child);
    assert_eq!(core.outcome(lead.agent), (Status::Failed, StopReason::BudgetExhausted));
}

#[test]
fn a_larger_budget_carries_on_only_what_the_budget_stopped() {
    let mut core = Core::new(Limits::new().budget_calls(1));
    let broken = core.failed(Host);
    let [lead, unlucky_lead] = ["lead", "unlucky"].map(|name| core.run(Host, spec(name)));
    core.failed(unlucky_lead);
    core.fails(unlucky_lead);
    let child = core.run(lead, spec("child"));
    let [queued, closed] = [(); 2].map(|()| core.spawn(Host, spec("a")));
    spend_a_call(&mut core, child);
    core.exit(child, out_of_budget());
    core.ok(lead, wait(Wait::all()));
    core.fails(lead);
    core.ok(Host, Verb::Close(closed));
    core.ok(Host, wait(Wait::all()));

    core.configure(Limits::new().max_depth(9));
    assert_eq!(core.events, ["configured"]);
    core.configure(Limits::new().budget_calls(2));
    assert_eq!([lead.agent, child.agent, queued].map(|id| core.status(id)), [Status::Queued; 3]);
    assert_eq!([broken, unlucky_lead.agent].map(|id| core.status(id)), [Status::Failed; 2]);
}

#[test]
fn a_larger_budget_leaves_alone_a_failure_that_a_working_parent_has_read() {
    let (mut core, root) = Core::with_running_root(Limits::new().budget_calls(1));
    let [read, unread] = [(); 2].map(|()| core.spawn(root, spec("a")));
    spend_a_call(&mut core, root);
    core.ok(root, wait(one_ending()));
    core.configure(Limits::new().budget_calls(2));
    assert_eq!([read, unread].map(|id| core.status(id)), [Status::Failed, Status::Queued]);
}

#[test]
fn a_stopped_root_goes_on_only_if_the_opening_frees_its_budget_and_lets_turns_start() {
    for (has_spent, detach_queued, expected) in
        [(true, false, Status::Queued), (true, true, Status::Failed), (false, false, Status::Failed)]
    {
        let (mut core, root) = Core::with_running_root(Limits::new().budget_calls(1));
        if has_spent {
            spend_a_call(&mut core, root);
        }
        core.exit(root, out_of_budget());
        core.open(Open { limits: Limits::new().budget_calls(2), detach_queued, ..opening() }).unwrap();
        assert_eq!(core.status(root.agent), expected);
    }
}
