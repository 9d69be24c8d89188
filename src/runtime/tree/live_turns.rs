//! The turns of one tree that run in this process.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use foldhash::HashMap;
use ractor::{ActorCell, ActorStatus};
use tracing::Span;

use super::{
    manager::ManagerMessage,
    manager_table::{ManagerId, ManagerTable},
};
use crate::{
    AgentId, Limit,
    id::RunId,
    lifecycle::{Exit, RunReport, TurnRequest},
    observe::diagnose::Actor,
    runtime::shared::{Context, telemetry},
    session::{LiveTurn, TreeHandle},
};

pub(super) struct LiveTurns {
    /// Each turn is here from its start until its exit is recorded.
    turns: BTreeMap<RunId, TurnEntry>,
    managers: ManagerTable,
    /// How many entries hold a slot.
    slots_used: usize,
    /// Turns that were stopped while their start was still in the mail.
    stopped_early: BTreeSet<RunId>,
    /// Actors that were killed, and may still be in blocking code.
    killed: Vec<KilledActor>,
    /// The spans of suspended parents, under which their children's turns still belong.
    spans: HashMap<AgentId, Span>,
}

struct TurnEntry {
    turn: Arc<LiveTurn>,
    manager: ManagerId,
    blocked_calls: usize,
    has_exited: bool,
}

struct KilledActor {
    agent: AgentId,
    actor: ActorCell,
}

/// How long a turn has to stop by itself.
#[derive(Clone, Copy)]
pub(super) enum Grace {
    Usual,
    None,
}

impl TurnEntry {
    fn holds_slot(&self) -> bool {
        self.blocked_calls == 0 && !self.has_exited
    }
}

impl LiveTurns {
    pub fn new(context: Arc<Context>) -> Self {
        Self {
            turns: BTreeMap::new(),
            managers: ManagerTable::new(context),
            slots_used: 0,
            stopped_early: BTreeSet::new(),
            killed: Vec::new(),
            spans: HashMap::default(),
        }
    }

    pub fn get(&self, run: RunId) -> Option<&Arc<LiveTurn>> {
        self.turns.get(&run).map(|entry| &entry.turn)
    }

    pub fn report_on(&self, run: RunId) -> RunReport {
        match self.get(run) {
            Some(turn) if turn.has_exited() => RunReport::Exited,
            Some(turn) => RunReport::Working { worked_ms: turn.clock.worked_ms() },
            None => RunReport::Unknown,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    pub fn slots_used(&self) -> usize {
        self.slots_used
    }

    pub fn start(&mut self, request: TurnRequest, tree: &TreeHandle) {
        let run = request.run;
        let parent_span = request.parent.and_then(|parent| self.span_of(parent));
        let span = telemetry::turn_span(tree.root(), &request, parent_span);
        let turn = Arc::new(LiveTurn::new(request, span));
        if self.stopped_early.remove(&run) {
            turn.cancellation.cancel();
        }
        let manager = self.managers.add_turn(&turn, tree);
        self.turns.insert(run, TurnEntry { turn, manager, blocked_calls: 0, has_exited: false });
        self.slots_used += 1;
    }

    /// Fires the turn's token. If the turn outlasts its grace period, its Manager kills it.
    pub fn stop(&mut self, run: RunId, grace: Grace) {
        let Some(TurnEntry { turn, manager, .. }) = self.turns.get(&run) else {
            self.stopped_early.insert(run);
            return;
        };
        let grace = match grace {
            Grace::Usual => Duration::from_millis(turn.limit(Limit::GraceMs)),
            Grace::None => Duration::ZERO,
        };
        turn.stop();
        self.managers.send(*manager, ManagerMessage::Stop { run, grace });
    }

    /// Stops every runner that is still at work, and has its result ignored. Gives the runs that it stopped.
    pub fn stop_and_ignore_all(&mut self, grace: Grace) -> BTreeSet<RunId> {
        let working = self.turns.iter().filter(|(_, entry)| !entry.has_exited);
        let working: BTreeSet<RunId> = working.map(|(&run, _)| run).collect();
        // All are marked first, since stopping one can make another return.
        for &run in &working {
            if let Some(turn) = self.get(run) {
                turn.mark_ignored();
            }
        }
        for &run in &working {
            self.stop(run, grace);
        }
        working
    }

    /// A call of the turn is blocked, so its slot is free until [`unblock`](Self::unblock).
    pub fn block(&mut self, run: RunId) {
        self.change(run, |entry| entry.blocked_calls += 1);
    }

    pub fn unblock(&mut self, run: RunId) {
        self.change(run, |entry| entry.blocked_calls = entry.blocked_calls.saturating_sub(1));
    }

    pub fn mark_exited(&mut self, run: RunId) {
        self.change(run, |entry| entry.has_exited = true);
    }

    /// Forgets a turn whose exit is recorded, or never will be.
    pub fn remove(&mut self, run: RunId) {
        let Some(entry) = self.turns.remove(&run) else { return };
        self.slots_used -= usize::from(entry.holds_slot());
        entry.turn.stop();
        self.managers.remove_turn(entry.manager, entry.turn.request.parent);
    }

    /// The turns that a dead Manager had begun are lost with it. The others go to a new Manager.
    pub fn manager_gone(&mut self, manager: ManagerId, tree: &TreeHandle) {
        if !self.managers.has_turns(manager) {
            return;
        }
        self.managers.mark_dead(manager);
        let its_entries = self.turns.values().filter(|entry| entry.manager == manager);
        let its_turns: Vec<Arc<LiveTurn>> = its_entries.map(|entry| entry.turn.clone()).collect();
        for turn in its_turns {
            if turn.has_begun() || turn.cancellation.is_cancelled() || !self.managers.can_spawn() {
                turn.exit(tree, Exit::Lost);
                turn.cancellation.cancel();
            } else {
                let successor = self.managers.add_turn(&turn, tree);
                self.change(turn.request.run, |entry| entry.manager = successor);
                self.managers.remove_turn(manager, turn.request.parent);
            }
        }
    }

    pub fn note_killed(&mut self, agent: AgentId, actor: ActorCell) {
        self.killed.retain(KilledActor::is_stuck);
        self.killed.push(KilledActor { agent, actor });
    }

    /// The agents whose killed actor is still in blocking code.
    pub fn stuck(&self) -> Vec<AgentId> {
        self.killed.iter().filter(|killed| killed.is_stuck()).map(|killed| killed.agent).collect()
    }

    pub fn actors(&self) -> BTreeMap<RunId, Actor> {
        let actor = |turn: &LiveTurn| Actor {
            seen: turn.last_heartbeat(),
            has_exited: turn.has_exited(),
            stall: turn.stall.lock().clone(),
        };
        self.turns.iter().map(|(&run, entry)| (run, actor(&entry.turn))).collect()
    }

    pub fn keep_span(&mut self, agent: AgentId, span: Span) {
        self.spans.insert(agent, span);
    }

    pub fn close_span(&mut self, agent: AgentId) {
        self.spans.remove(&agent);
    }

    /// The span of the agent's latest run here, or else the span that was kept when the agent was suspended.
    fn span_of(&self, agent: AgentId) -> Option<&Span> {
        let runs = RunId { agent, start: 0 }..=RunId { agent, start: u64::MAX };
        match self.turns.range(runs).next_back() {
            Some((_, latest)) => Some(&latest.turn.span),
            None => self.spans.get(&agent),
        }
    }

    /// Changes an entry, and keeps the count of used slots right.
    fn change(&mut self, run: RunId, change: impl FnOnce(&mut TurnEntry)) {
        if let Some(entry) = self.turns.get_mut(&run) {
            self.slots_used -= usize::from(entry.holds_slot());
            change(entry);
            self.slots_used += usize::from(entry.holds_slot());
        }
    }
}

impl KilledActor {
    fn is_stuck(&self) -> bool {
        self.actor.get_status() != ActorStatus::Stopped
    }
}

impl Drop for LiveTurns {
    fn drop(&mut self) {
        self.stop_and_ignore_all(Grace::None);
    }
}
