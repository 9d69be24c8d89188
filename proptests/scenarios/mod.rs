//! Orders of commands, and forged records, that the running system seldom or never produces.

mod receipts;
mod worktrees;

use std::{num::NonZeroU64, sync::Arc};

use crate::{
    AgentId, AgentSpec, Ending, Error, Input, Result, Spawn, Status, StopReason, Timestamp, TurnId, WorkerId,
    id::RunId,
    lifecycle::{
        CallId, Caller, Command, Decision, Effect, Env, Event, Exit, Open, Reading, Record, Reply, TreeState, Verb,
        WaitTimeout, Waiters, decide,
    },
    spec::Pinned,
};

#[derive(Default)]
struct Core {
    state: TreeState,
    waiters: Waiters,
    calls: u64,
    free_slots: usize,
    now: Timestamp,
}

impl Core {
    /// A root with a queued child of each type.
    fn with<const N: usize>(types: [&str; N]) -> (Self, [AgentId; N]) {
        let mut core = Self::default();
        core.decide(Command::Open(Box::new(Open::new(AgentId::generate(), "test".into()))));
        core.host(Verb::Spawn {
            requests: types.map(|name| Spawn::new(name, "")).into(),
            types: types.map(pin).into(),
        });
        let ids: Vec<_> = core.state.indexes().skip(1).map(|agent| core.state[agent].id()).collect();
        (core, ids.try_into().unwrap())
    }

    fn decide(&mut self, command: Command) -> Decision {
        let now = self.now;
        let worker = WorkerId::from_bytes([1; 16]);
        let mut out = Decision::default();
        let env = Env { free_slots: self.free_slots, ..Env::at(now, worker, &AgentId::generate) };
        self.calls += 1;
        decide(&mut self.state, &mut self.waiters, CallId(self.calls), command, &env, &mut out).unwrap();
        out
    }

    fn host(&mut self, verb: Verb) -> Decision {
        self.decide(Command::Act(Caller::Host, verb))
    }

    /// Has another worker start all that it can with this runner.
    fn claim(&mut self, runner: &str) -> Vec<RunId> {
        starts(
            self.decide(Command::Offer {
                worker_info: crate::lifecycle::WorkerInfo {
                    worker: WorkerId::generate(),
                    runners: Some(vec![runner.into()]),
                    machine: None,
                }
                .into(),
                count: 9,
            }),
        )
    }

    /// Applies to a copy of the state a record that is numbered rightly.
    fn forge(&self, agent: AgentId, event: Event) -> Result<()> {
        let root = &self.state[crate::lifecycle::Index::ROOT];
        let known = self.state.find(agent).ok();
        let number = known.map_or(0, |index| self.state[index].journal_length()) + 1;
        let parent = known.map(|_| (root.id(), NonZeroU64::new(root.journal_length() + 1).unwrap()));
        let position = self.state.position() + 1;
        self.state.clone().apply(&Record { position, at: self.state.updated(), agent, number, parent, event })
    }
}

fn pin(name: &str) -> Pinned {
    Pinned::new(Arc::new(AgentSpec::new(name, "Does whatever the test says")))
}

fn starts(decision: Decision) -> Vec<RunId> {
    let start = |effect| if let Effect::Start(_, request) = effect { Some(request.run) } else { None };
    decision.effects.into_iter().filter_map(start).collect()
}

fn answers(decision: Decision) -> Vec<Result<Reply>> {
    let answer = |effect| if let Effect::Answer(_, answer) = effect { Some(answer) } else { None };
    decision.effects.into_iter().filter_map(answer).collect()
}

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
