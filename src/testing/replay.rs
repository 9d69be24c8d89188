//! Running new code against what a lead has saved, to learn before a deploy whether the two fit.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tracing::Span;

use crate::{
    AgentId, Error, Limits, Result, Runner, StopReason, Text, Turn, TurnId, WorkerId,
    gate::{Admission, GateMessage, Grant, Request as GateRequest},
    lifecycle::{
        CallId, Command, Decision, Effect, Env, Event, Exit, Past, Record, Reply, Save, Saved, TreeState, TurnRequest,
        Verb, WaitEnd, Waiters, decide, saved_name, start_again,
    },
    observe::Observer,
    ownership::wire::Request,
    session::{Common, LiveTurn, Reached, TreeHandle, TreeMessage},
    text::quote,
};

/// Each round is replayed from a copy of the state, so only this many of the latest are.
const ROUNDS_REPLAYED: usize = 100;
/// A run that has made no call for this long has got as far as it will.
const QUIET: Duration = Duration::from_secs(3);

/// Why a [`replay`] failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReplayError {
    /// The code does not do what the history has.
    #[error("in turn {turn}, the code parts from the history: {how}")]
    #[non_exhaustive]
    Parted {
        /// The turn in which they part.
        turn: TurnId,
        /// Which call differs, and how.
        how: String,
    },
    /// The history could not be read.
    #[error(transparent)]
    Unreadable(#[from] Error),
}

/// Runs `runner` against the stored history of one lead, and says where the two part.
///
/// The runner goes through each of the agent's turns, and each of the latest hundred rounds of a
/// [`repeat`](Turn::repeat). It is given what was saved, and must come to every saved call, with the same types, subjects and
/// children. A turn or a round that had completed must give the same result. No step does its work, no child runs, and
/// nothing is written to the store. Code outside steps does run.
///
/// # Errors
/// The first place at which the code parts from the history, or an error of the store.
pub async fn replay(observer: &Observer, agent: AgentId, runner: impl Runner) -> Result<(), ReplayError> {
    let history = observer.history(observer.root_of(agent).await?.id).await?;
    let is_round = |record: &Record| record.agent() == agent && matches!(record.event(), Event::Repeated { .. });
    let mut rounds_left = history.iter().filter(|record| is_round(record)).count();

    let mut state = TreeState::default();
    for record in &history {
        let mut is_checked = record.agent() == agent && record.event().ending().is_some();
        if is_round(record) {
            is_checked = rounds_left <= ROUNDS_REPLAYED;
            rounds_left -= 1;
        }
        if is_checked {
            check(observer, &state, agent, &runner, Some(record.event())).await?;
        }
        state.apply(record)?;
    }
    if state.agent(agent).is_some_and(|agent| !agent.status().is_terminal()) {
        check(observer, &state, agent, &runner, None).await?;
    }
    Ok(())
}

/// Runs the agent's open turn once, from this state. `next` is what the history has next, unless it ends here.
async fn check(
    observer: &Observer,
    state: &TreeState,
    agent: AgentId,
    runner: &impl Runner,
    next: Option<&Event>,
) -> Result<(), ReplayError> {
    let ending_loop = if let Some(Event::Repeated { name, .. }) = next { Some(name.clone()) } else { None };
    let mut tree = PrivateTree::new(state.clone(), ending_loop);
    let live = Arc::new(LiveTurn::new(tree.start_run(agent)?, Span::none()));
    let Some(past) = live.past() else { return Ok(()) };
    live.calls.make_a_replay();

    let root = observer.root_of(agent).await?.id;
    let (gatekeeper, mut gate_inbox) = mpsc::unbounded_channel();
    let common = Common {
        store: observer.store.clone(),
        types: tree.state.pinned_types(),
        limits: Limits::new(),
        allowed_hosts: Vec::new(),
        guarded: Vec::new(),
        machine: None,
        host: None,
        counter: AtomicU64::new(0),
        gatekeeper: gatekeeper.clone(),
    };
    let (handle, mut inbox) = TreeHandle::new(root, Arc::new(common));
    let Some(turn) = Turn::new(handle, live.clone()) else { return Ok(()) };

    let mut running = runner.run(turn);
    let stop = loop {
        tokio::select! {
            biased;
            result = &mut running => break Stop::Exited(match result {
                Ok(output) => Exit::Returned(output.into()),
                Err(error) => error.into_exit(),
            }),
            exit = live.parking.ready() => break Stop::Exited(exit),
            never = live.keep_results_coming() => match never {},
            Some(envelope) = inbox.recv() => if let Some(stop) = tree.take(envelope.message)? { break stop },
            Some(message) = gate_inbox.recv() => open_gate(message, &gatekeeper),
            () = tokio::time::sleep(QUIET) => break Stop::Quiet,
        }
    };

    let run =
        FinishedRun { past, reached: live.calls.reached(), stop, has_the_first_input: live.has_the_first_input() };
    match run.difference_from(next) {
        Some(how) => Err(ReplayError::Parted { turn: live.request.turn, how }),
        None => Ok(()),
    }
}

fn open_gate(message: GateMessage, gatekeeper: &mpsc::UnboundedSender<GateMessage>) {
    if let GateRequest::Enter { waiter, .. } = message.request {
        let grant = Grant { gate: message.gate, number: 0, gatekeeper: gatekeeper.clone() };
        let _ = waiter.reply.send(Ok(Admission::Granted(grant)));
    }
}

/// A copy of a tree's state that answers one run's calls. Its clock stands still, and it starts no other run.
struct PrivateTree {
    state: TreeState,
    waiters: Waiters,
    worker: WorkerId,
    callers: BTreeMap<CallId, oneshot::Sender<Result<Reply>>>,
    /// The loop whose round the history ends next. A loop beside that one is kept waiting at the end of its own round.
    ending_loop: Option<Text>,
}

/// How far a run has got.
enum Stop {
    Exited(Exit),
    /// The run is about to save a round.
    EndOfRound {
        name: Text,
        json: Text,
    },
    Quiet,
}

impl PrivateTree {
    fn new(state: TreeState, ending_loop: Option<Text>) -> Self {
        Self { state, waiters: Waiters::default(), worker: WorkerId::generate(), callers: BTreeMap::new(), ending_loop }
    }

    fn start_run(&mut self, agent: AgentId) -> Result<TurnRequest> {
        let env = Env::at(self.state.updated(), self.worker, &AgentId::generate);
        start_again(&mut self.state, agent, &env)
    }

    fn take(&mut self, message: TreeMessage) -> Result<Option<Stop>> {
        let TreeMessage::Call { call, request, reply } = message else { return Ok(None) };
        let Request::Command(command) = *request else { return Ok(None) };
        self.callers.insert(call, reply);
        if let Command::Act(_, Verb::Save { name, what: Save::Round { json, .. } }) = command {
            let is_expected = self.ending_loop.as_ref().is_none_or(|expected| *expected == name);
            return Ok(is_expected.then_some(Stop::EndOfRound { name, json }));
        }
        let env = Env::at(self.state.updated(), self.worker, &AgentId::generate);
        let mut decision = Decision::default();
        decide(&mut self.state, &mut self.waiters, call, command, &env, &mut decision)?;
        for effect in decision.effects {
            if let Effect::Answer(call, answer) = effect
                && let Some(caller) = self.callers.remove(&call)
            {
                let _ = caller.send(answer);
            }
        }
        Ok(None)
    }
}

struct FinishedRun<'a> {
    past: &'a Past,
    reached: Reached,
    stop: Stop,
    has_the_first_input: bool,
}

impl FinishedRun<'_> {
    fn difference_from(&self, next: Option<&Event>) -> Option<String> {
        if let Stop::Exited(Exit::Blocked(why)) = &self.stop {
            return Some(why.to_string());
        }
        if let Some(name) = self.first_name_not_reached() {
            return Some(format!("the history has {}, and the code {} instead", shown(name), self.what_it_did()));
        }
        match (next, &self.stop) {
            (Some(Event::Repeated { name, .. }), _) if self.is_inside_a_step(name) => None,
            (Some(Event::Repeated { name, json, .. }), Stop::EndOfRound { name: its_name, json: its_json })
                if name == its_name && is_same_json(json, its_json) =>
            {
                None
            }
            (Some(Event::Repeated { name, round, json, .. }), _) => Some(format!(
                "round {round} of {} ended with {}, and the code {}",
                shown(name),
                quote(json),
                self.what_it_did()
            )),
            (Some(Event::Ended { ending, .. }), stop) if ending.stop_reason() == StopReason::EndTurn => {
                let output = ending.output().unwrap_or_default();
                let is_same = matches!(stop, Stop::Exited(Exit::Returned(its_output)) if its_output.as_str() == output);
                (!is_same).then(|| format!("the turn returned {}, and the code {}", quote(output), self.what_it_did()))
            }
            (None, Stop::Exited(Exit::Failed { .. })) => {
                Some(format!("the turn is open, and the code {}", self.what_it_did()))
            }
            _ => None,
        }
    }

    fn first_name_not_reached(&self) -> Option<&Text> {
        if !self.has_the_first_input {
            return None;
        }
        let is_needed = |saved: &Saved| match saved {
            Saved::Wait(saved) => {
                saved.end != Some(WaitEnd::Dropped) && !saved.wait.as_ref().is_some_and(|wait| wait.in_place)
            }
            Saved::Step { .. } | Saved::Loop(_) => true,
        };
        let values = self.past.saved.iter().filter(|(_, saved)| is_needed(saved)).map(|(name, _)| name);
        let failures = self
            .past
            .failures
            .iter()
            .filter(|(_, failures)| failures.tries.iter().any(|saved| !saved.failure.dropped))
            .map(|(name, _)| name);
        let mut names = values.chain(failures).chain(self.past.groups.keys());
        names.find(|name| {
            !self.reached.all.contains(*name) && !self.is_inside_a_step(name) && !self.may_be_inside_a_step(name)
        })
    }

    /// Format 2 did not record which step a name was inside.
    fn may_be_inside_a_step(&self, name: &str) -> bool {
        let stops_at_no_other_call = self.reached.new.iter().all(|new| self.reached.steps.contains(new));
        self.past.unscoped.contains(name) && !self.reached.steps.is_empty() && stops_at_no_other_call
    }

    /// No step does its work here, so what is inside a step cannot be reached.
    fn is_inside_a_step(&self, name: &str) -> bool {
        self.reached.steps.iter().any(|step| saved_name::is_inside(name, step))
    }

    fn what_it_did(&self) -> String {
        if let Some(name) = self.reached.new.first() {
            return format!("calls {}", shown(name));
        }
        match &self.stop {
            Stop::Exited(Exit::Returned(output)) => format!("returns {}", quote(output)),
            Stop::Exited(Exit::Failed { error, .. }) => format!("fails with {}", quote(error)),
            Stop::EndOfRound { name, json } => format!("ends a round of {} with {}", shown(name), quote(json)),
            Stop::Exited(_) | Stop::Quiet => "waits".into(),
        }
    }
}

fn shown(stored_name: &str) -> String {
    quote(&saved_name::shown(stored_name))
}

/// A map can be written in another order in each run.
fn is_same_json(one: &str, other: &str) -> bool {
    serde_json::from_str::<Value>(one).ok() == serde_json::from_str(other).ok()
}
