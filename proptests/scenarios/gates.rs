//! Turns that wait at a gate or are parked, and what that does to their deadlines.

use super::*;
use crate::{WaitsFor, lifecycle::GateWait};

/// A turn whose deadline is at one second, 300 ms after its start.
fn running() -> (Core, RunId) {
    let mut core = Core::new(Limits::new());
    let run = core.run(Host, spec("a").escalate().timeout(ms(1_000)));
    core.now = at(300);
    (core, run)
}

fn waits_for(core: &Core, run: RunId) -> Option<WaitsFor> {
    core.state.waits_for(core.index(run.agent))
}

fn at_gate(name: &str) -> Verb {
    Verb::WaitAtGate(GateWait { gate: name.into(), limit: None })
}

fn at_limit(until_ms: u64) -> Verb {
    Verb::WaitAtGate(GateWait { gate: "model".into(), limit: limit_until(until_ms) })
}

fn parked(park: Park) -> Exit {
    Exit::Parked(Box::new(park))
}

#[test]
fn a_turn_shows_the_first_gate_at_which_it_still_waits() {
    let (mut core, run) = running();
    let first = core.block(run, at_gate("first"));
    assert_eq!(core.events, ["blocked", "at_gate"]);
    let second = core.block(run, at_gate("second"));
    core.assert_wrote_nothing();
    assert_eq!(waits_for(&core, run), Some(WaitsFor::Gate { name: "first".into() }));
    assert_eq!(core.deadline_ms(run.agent), Some(1_000));

    core.decide(Command::Abandon(first.0));
    assert_eq!(waits_for(&core, run), Some(WaitsFor::Gate { name: "second".into() }));
    core.decide(Command::Abandon(second.0));
    assert_eq!(core.events, ["at_gate", "unblocked"]);
    assert_eq!(waits_for(&core, run), None);
}

#[test]
fn a_deadline_stands_only_while_the_gate_is_closed_for_a_limit() {
    let (mut core, run) = running();
    let limited = core.block(run, at_limit(5_000));
    assert_eq!(waits_for(&core, run), limit_until(5_000).map(WaitsFor::Limit));
    assert_eq!(core.deadline_ms(run.agent), None);
    core.tick(5_000);
    core.block(run, at_gate("model"));
    core.decide(Command::Abandon(limited.0));
    assert_eq!(waits_for(&core, run), Some(WaitsFor::Gate { name: "model".into() }));
    assert_eq!(core.deadline_ms(run.agent), Some(5_700));
}

#[test]
fn a_new_owner_forgets_the_waits_that_the_old_owner_held() {
    let (mut core, run) = running();
    core.block(run, at_limit(5_000));
    core.waiters = Default::default();
    core.crash(owner());
    assert_eq!((waits_for(&core, run), core.state.slots_taken()), (None, 1));
    assert_eq!(core.deadline_ms(run.agent), Some(1_000));
}

#[test]
fn a_sleeping_turn_wakes_at_its_time_with_what_it_had_and_for_no_message() {
    let (mut core, run) = running();
    for millis in [200, 900] {
        assert_eq!(core.ok(run, nap(millis)).wait().unwrap().wait.as_ref().unwrap().until, Some(at(500)));
    }
    core.exit(run, parked_for(["nap"]));
    core.ok(Host, send(run.agent, "news"));
    core.tick(499);
    assert_eq!(core.reason(run.agent), Some(QueueReason::Timer));
    assert_eq!(waits_for(&core, run), Some(WaitsFor::Timer { until: at(500) }));

    core.tick(500);
    assert_eq!(core.next_timer_ms(), Some(1_000), "only the deadline is left");
    let request = core.start("a");
    assert_eq!((texts(&request.input), request.attempt), (vec!["task"], 1));
    assert_eq!(request.earlier_runs.unwrap().past.wait("nap").unwrap().end, Some(WaitEnd::Time));
}

#[test]
fn a_turn_whose_time_came_while_it_was_being_parked_is_queued_at_once() {
    for (exit_ms, expected) in [(401, QueueReason::Slot), (400, QueueReason::Slot), (399, QueueReason::Timer)] {
        let (mut core, run) = running();
        core.ok(run, nap(100));
        core.now = at(exit_ms);
        core.exit(run, parked_for(["nap"]));
        assert_eq!(core.reason(run.agent), Some(expected));
    }
}

#[test]
fn an_answer_wakes_a_parked_turn_whether_it_comes_before_the_exit_or_after() {
    for is_answered_first in [true, false] {
        let (mut core, run) = running();
        let [_, id] = ["one", "two"].map(|name| core.ask_named(run, name));
        let exit = parked_for(["one", "two"]);
        if is_answered_first {
            core.ok(Host, Verb::Answer(id, json!(true)));
            core.exit(run, exit);
        } else {
            core.exit(run, exit);
            assert_eq!(core.reason(run.agent), Some(QueueReason::Ask));
            core.ok(Host, Verb::Answer(id, json!(true)));
        }
        assert_eq!(core.reason(run.agent), Some(QueueReason::Slot));
    }
}

#[test]
fn a_turn_that_is_parked_for_a_limit_keeps_its_time_and_gets_back_a_run_in_vain() {
    for spec in [spec("a"), spec("a").timeout(ms(1_000))] {
        for (was_in_vain, deadline_ms) in [(false, 5_700), (true, 6_000)] {
            let mut core = Core::new(Limits::new().turn_timeout(ms(1_000)));
            let run = core.run(Host, spec.clone());
            core.now = at(300);
            let limit = limit_until(5_000);
            core.exit(run, parked(Park { limit, was_in_vain, ..Park::default() }));
            assert_eq!((core.reason(run.agent), core.next_timer_ms()), (Some(QueueReason::Limit), Some(5_000)));
            core.tick(5_000);
            core.start("a");
            assert_eq!(core.deadline_ms(run.agent), Some(deadline_ms));
        }
    }
}

#[test]
fn a_retry_wakes_the_turns_below_that_are_parked_for_a_limit() {
    let (mut core, lead) = running();
    let [limited, sleeping] = ["b", "c"].map(|name| core.run(lead, spec(name)));
    core.exit(limited, parked(Park { limit: limit_until(5_000), ..Park::default() }));
    core.ok(sleeping, nap(5_000));
    core.exit(sleeping, parked_for(["nap"]));
    let call = core.block(lead, at_limit(5_000));
    let plan = |gates| Reply::RetryPlan { to_replace: vec![], gates };
    assert_eq!(core.ok(Host, Verb::PlanRetry(sleeping.agent)), plan(vec![]));
    assert_eq!(core.ok(Host, Verb::PlanRetry(core.root())), plan(vec!["model".into()]));

    assert_eq!(ids_in(core.ok(Host, retry(core.root()))), []);
    let reasons = [lead, limited, sleeping].map(|run| core.reason(run.agent));
    assert_eq!(reasons, [None, Some(QueueReason::Slot), Some(QueueReason::Timer)]);
    core.assert_blocked(call);
}
