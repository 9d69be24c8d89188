//! Orders of commands, and forged records, that the running system seldom or never produces.

mod asks;
mod blocked_calls;
mod callers;
mod deadlines;
mod durable_waits;
mod exits;
mod gates;
mod hosts;
mod late_results;
mod limits;
mod onlookers;
mod opening;
mod receipts;
mod recovery;
mod retried_turns;
mod retries;
mod rig;
mod scheduling;
mod waits;
mod workspace_context;
mod worktrees;

use std::time::Duration;

use serde_json::json;

use self::rig::*;
use crate::{
    AgentId, AgentSpec, Ask, Ending, Error, Input, Limit, Limits, QueueReason, Result, Spawn, Status, StopReason,
    Timestamp, TurnId, Usage, Wait, WorkerId,
    id::RunId,
    lifecycle::{
        Caller::{self, Host, Operator},
        Command, Effect, Event, Exit, Index, Open, Park, Reading, Reply, Save, Saved, Verb, WaitEnd, WaitRequest,
        WaitTime, WaitTimeout,
    },
    spec::Pinned,
};

fn ended(outcome: Status) -> Event {
    let turn_id = TurnId(1);
    let stop_reason = StopReason::Error;
    let (output, error, truncated, discarded, usage) = Default::default();
    let ending = Ending { turn_id, outcome, stop_reason, output, output_at: None, error, truncated, discarded, usage };
    Event::Ended { ending, stopping: false }
}

#[test]
fn a_record_that_the_table_forbids_is_damage() {
    let (mut core, [queued, running, cancelled, closed]) = Core::with(["a", "b", "a", "a"]);
    core.claim("b");
    core.host(Verb::Cancel(cancelled));
    core.host(Verb::Close(closed));
    assert_eq!(core.forge(running, ended(Status::Completed)), Ok(()));
    for (agent, event) in [
        (running, Event::Queued {}),
        (closed, Event::Queued {}),
        (queued, ended(Status::Completed)),
        (queued, ended(Status::Running)),
        (cancelled, ended(Status::Closed)),
        (AgentId::generate(), Event::Opened { name: "second".into(), version: None, spec: None }),
    ] {
        assert!(matches!(core.forge(agent, event.clone()), Err(Error::Damaged { .. })), "{event:?}");
    }
}

#[test]
fn a_call_on_a_root_that_was_never_opened_is_refused() {
    assert!(matches!(answers(Core::default().host(Verb::List))[..], [Err(Error::Invalid { .. })]));
}

#[test]
fn a_worker_is_given_only_the_turns_that_it_has_the_runner_for() {
    let (mut core, [_, wanted, _]) = Core::with(["a", "b", "c"]);
    assert_eq!(core.claim("b").iter().map(|run| run.agent).collect::<Vec<_>>(), [wanted]);
}

#[test]
fn a_turn_that_starts_at_once_uses_up_a_free_slot() {
    let (mut core, [id]) = Core::with(["a"]);
    let parent = core.claim("a")[0];
    let types = vec![pin("b")];
    core.decide(Command::Act(Caller::Turn(parent), Verb::Spawn { requests: vec![Spawn::new("b", "")], types }));
    let run = core.claim("b")[0];
    core.decide(Command::Exit { run: parent, exit: Exit::Returned("".into()), clock: None });
    core.decide(Command::Act(Caller::Operator, Verb::Send { to: run.agent, input: Input::new("more") }));
    // This ending both restarts the child and wakes its parent.
    core.free_slots = 1;
    assert_eq!(starts(core.decide(Command::Exit { run, exit: Exit::Returned("".into()), clock: None })).len(), 1);
    assert_eq!(core.state.agent(id).unwrap().reason(), Some(crate::QueueReason::Slot));
}

#[test]
fn a_cancel_releases_the_turns_blocked_calls() {
    let (mut core, [id]) = Core::with(["a"]);
    let run = core.claim("a")[0];
    assert_eq!(answers(core.decide(Command::Act(Caller::Turn(run), Verb::Recv(WaitTimeout::Forever, None)))), []);
    assert_eq!(answers(core.host(Verb::Cancel(id))), [Ok(Reply::Status(Status::Cancelled)), Err(Error::TurnEnded)]);
}

#[test]
fn a_turn_lends_its_slot_from_its_first_blocked_call_to_its_last() {
    let (mut core, [id]) = Core::with(["a"]);
    let recv = Command::Act(Caller::Turn(core.claim("a")[0]), Verb::Recv(WaitTimeout::Forever, None));
    let send = Command::Act(Caller::Host, Verb::Send { to: id, input: Input::new("") });
    let steps = [&recv, &recv, &send, &send].map(|command| {
        let records = core.decide(command.clone()).records;
        (records.iter().filter(|record| record.event.name().ends_with("blocked")).count(), core.state.slots_taken())
    });
    assert_eq!(steps, [(1, 0), (0, 0), (0, 0), (1, 1)]);
}

#[test]
fn polling_an_empty_inbox_writes_nothing() {
    assert_eq!(Core::with([]).0.host(Verb::Recv(WaitTimeout::Millis(0), Some(1))).records, []);
}

#[test]
fn a_snapshot_that_was_no_good_is_replaced_however_small_the_tree() {
    let (mut core, [_]) = Core::with(["a"]);
    assert!(!core.state.is_snapshot_due());
    core.state.void_snapshot();
    assert!(core.state.is_snapshot_due());
    core.state.take_snapshot(&core.waiters);
    assert!(!core.state.is_snapshot_due());
}
