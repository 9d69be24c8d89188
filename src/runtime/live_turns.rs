//! The turns of one tree that run in this process, and their Managers.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use foldhash::HashMap;
use ractor::{ActorCell, ActorRef, ActorRuntime, ActorStatus};
use tracing::Span;

use super::{
    context::Context,
    manager::{Manager, ManagerMessage},
    telemetry,
};
use crate::{
    AgentId, Limit,
    id::RunId,
    lifecycle::{Exit, RunReport, TurnRequest},
    observe::diagnose::Actor,
    session::{LiveTurn, TreeHandle},
};

pub(super) struct LiveTurns {
    context: Arc<Context>,
    /// From a turn's start until its exit is recorded.
    turns: BTreeMap<RunId, Entry>,
    /// The Manager that takes each parent's next turn. A root's own turn has no parent.
    current: HashMap<Option<AgentId>, u64>,
    /// Every Manager with an entry in `turns`, even a dead one.
    managers: HashMap<u64, ManagerEntry>,
    /// How many entries hold a slot.
    slots_used: usize,
    /// Turns that were stopped while their start was still in the mail.
    stopped_early: BTreeSet<RunId>,
    killed: Vec<Killed>,
    /// The spans of suspended parents, under which their children's turns still belong.
    spans: HashMap<AgentId, Span>,
}

struct Entry {
    turn: Arc<LiveTurn>,
    manager: u64,
    blocked_calls: usize,
    has_exited: bool,
}

struct ManagerEntry {
    /// `None` if it could not be spawned.
    actor: Option<ActorRef<ManagerMessage>>,
    turns: usize,
}

struct Killed {
    agent: AgentId,
    actor: ActorCell,
}

/// How long a turn has to stop by itself.
#[derive(Clone, Copy)]
pub(super) enum Grace {
    Usual,
    None,
}

impl Entry {
    fn holds_slot(&self) -> bool {
        self.blocked_calls == 0 && !self.has_exited
    }
}

impl LiveTurns {
    pub fn new(context: Arc<Context>) -> Self {
        Self {
            context,
            turns: BTreeMap::new(),
            current: HashMap::default(),
            managers: HashMap::default(),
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
        let above = request.parent.and_then(|parent| self.span_of(parent));
        let span = telemetry::turn_span(tree.root(), &request, above);
        let turn = Arc::new(LiveTurn::new(request, span));
        if self.stopped_early.remove(&run) {
            turn.cancellation.cancel();
        }
        let manager = self.hand_to_manager(&turn, tree);
        self.turns.insert(run, Entry { turn, manager, blocked_calls: 0, has_exited: false });
        self.slots_used += 1;
    }

    /// Fires the turn's token. Its Manager kills it if it outlasts its grace period.
    pub fn stop(&mut self, run: RunId, grace: Grace) {
        let Some(Entry { turn, manager, .. }) = self.turns.get(&run) else {
            self.stopped_early.insert(run);
            return;
        };
        let grace = match grace {
            Grace::Usual => Duration::from_millis(turn.limit(Limit::GraceMs)),
            Grace::None => Duration::ZERO,
        };
        turn.stop();
        self.tell(*manager, ManagerMessage::Stop { run, grace });
    }

    /// Stops every runner that is still at work, and has its result ignored. Gives their turns.
    pub fn disown(&mut self, grace: Grace) -> BTreeSet<RunId> {
        let working = self.turns.iter().filter(|(_, entry)| !entry.has_exited);
        let working: BTreeSet<RunId> = working.map(|(&run, _)| run).collect();
        // All are marked first, since stopping one can make another return.
        working.iter().filter_map(|&run| self.get(run)).for_each(|turn| turn.disown());
        working.iter().for_each(|&run| self.stop(run, grace));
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

    /// The turn's exit is recorded, or never will be.
    pub fn remove(&mut self, run: RunId) {
        let Some(entry) = self.turns.remove(&run) else { return };
        self.slots_used -= usize::from(entry.holds_slot());
        entry.turn.stop();
        self.leave_manager(entry.manager, entry.turn.request.parent);
    }

    /// The turns that the Manager had begun went with it. The others go to its successor.
    pub fn manager_gone(&mut self, manager: u64, tree: &TreeHandle) {
        let Some(gone) = self.managers.get_mut(&manager) else { return };
        gone.actor = None;
        let theirs = self.turns.values().filter(|entry| entry.manager == manager);
        for turn in theirs.map(|entry| entry.turn.clone()).collect::<Vec<Arc<LiveTurn>>>() {
            if turn.has_begun() || turn.cancellation.is_cancelled() || !self.context.is_supervising() {
                turn.exit(tree, Exit::Lost);
                turn.cancellation.cancel();
            } else {
                let successor = self.hand_to_manager(&turn, tree);
                self.change(turn.request.run, |entry| entry.manager = successor);
                self.leave_manager(manager, turn.request.parent);
            }
        }
    }

    pub fn note_killed(&mut self, agent: AgentId, actor: ActorCell) {
        self.killed.retain(Killed::is_stuck);
        self.killed.push(Killed { agent, actor });
    }

    /// The agents whose killed actor is still in blocking code.
    pub fn stuck(&self) -> Vec<AgentId> {
        self.killed.iter().filter(|killed| killed.is_stuck()).map(|killed| killed.agent).collect()
    }

    pub fn actors(&self) -> BTreeMap<RunId, Actor> {
        let actor = |turn: &LiveTurn| Actor { seen: turn.last_heartbeat(), has_exited: turn.has_exited() };
        self.turns.iter().map(|(&run, entry)| (run, actor(&entry.turn))).collect()
    }

    pub fn keep_span(&mut self, agent: AgentId, span: Span) {
        self.spans.insert(agent, span);
    }

    pub fn close_span(&mut self, agent: AgentId) {
        self.spans.remove(&agent);
    }

    fn span_of(&self, agent: AgentId) -> Option<&Span> {
        let runs = RunId { agent, start: 0 }..=RunId { agent, start: u64::MAX };
        self.turns.range(runs).next_back().map(|(_, entry)| &entry.turn.span).or(self.spans.get(&agent))
    }

    fn change(&mut self, run: RunId, change: impl FnOnce(&mut Entry)) {
        if let Some(entry) = self.turns.get_mut(&run) {
            self.slots_used -= usize::from(entry.holds_slot());
            change(entry);
            self.slots_used += usize::from(entry.holds_slot());
        }
    }

    /// If the Manager is dead, its `ManagerGone` is on the way, and sees to the turn.
    fn tell(&self, manager: u64, message: ManagerMessage) {
        if let Some(ManagerEntry { actor: Some(actor), .. }) = self.managers.get(&manager) {
            let _ = actor.send_message(message);
        }
    }

    /// Gives the id of the parent's Manager, which is started if there is none.
    fn hand_to_manager(&mut self, turn: &Arc<LiveTurn>, tree: &TreeHandle) -> u64 {
        let is_alive = |id: &u64| self.managers.get(id).is_some_and(|manager| manager.actor.is_some());
        let id = match self.current.get(&turn.request.parent).copied().filter(is_alive) {
            Some(id) => id,
            None => self.spawn_manager(turn.request.parent, tree),
        };
        if let Some(manager) = self.managers.get_mut(&id) {
            manager.turns += 1;
        }
        self.tell(id, ManagerMessage::Start(turn.clone()));
        id
    }

    fn spawn_manager(&mut self, parent: Option<AgentId>, tree: &TreeHandle) -> u64 {
        let id = self.context.common.next_number();
        let manager = Manager { id, tree: tree.clone(), context: self.context.clone() };
        let supervisor = self.context.actor.get().cloned();
        let spawned = supervisor.and_then(|above| ActorRuntime::spawn_linked_instant(None, manager, (), above).ok());
        self.managers.insert(id, ManagerEntry { actor: spawned.map(|(actor, _)| actor), turns: 0 });
        self.current.insert(parent, id);
        id
    }

    /// A Manager with no turn left stops.
    fn leave_manager(&mut self, id: u64, parent: Option<AgentId>) {
        let Some(manager) = self.managers.get_mut(&id) else { return };
        manager.turns -= 1;
        if manager.turns > 0 {
            return;
        }
        if let Some(ManagerEntry { actor: Some(actor), .. }) = self.managers.remove(&id) {
            actor.stop(None);
        }
        if self.current.get(&parent) == Some(&id) {
            self.current.remove(&parent);
        }
    }
}

impl Killed {
    fn is_stuck(&self) -> bool {
        self.actor.get_status() != ActorStatus::Stopped
    }
}

impl Drop for LiveTurns {
    fn drop(&mut self) {
        self.disown(Grace::None);
    }
}
