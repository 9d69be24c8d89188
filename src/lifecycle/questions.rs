//! What the rest of the crate may ask of a tree's state. Its fields are the core's own.

use std::iter::successors;

use super::{Ask, AskId, OpenAsk, Status, TreeState, WaitsFor, agent::Index, lead::PendingAsk};
use crate::{AgentId, Limit, Timestamp, WorkerId, id::RunId};

impl TreeState {
    /// The time of the last record.
    pub(crate) fn updated(&self) -> Timestamp {
        self.at
    }

    /// Whether no agent is queued or running.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.working == 0
    }

    /// Whether a runner exists anywhere, live or stopping.
    pub(crate) fn has_runs(&self) -> bool {
        !self.runs.is_empty()
    }

    /// The workers whose death would change something: that of each runner, and each host that has a child.
    pub(crate) fn workers(&self) -> impl Iterator<Item = WorkerId> {
        self.runs.iter().filter_map(|&agent| Some(self[agent].run.as_ref()?.worker)).chain(self.hosts.keys().copied())
    }

    /// The runners on `worker` whose turn has ended under them.
    pub(crate) fn stopping_on(&self, worker: WorkerId) -> impl Iterator<Item = RunId> {
        let is_stopping_there = move |agent: &Index| {
            let agent = &self[*agent];
            agent.status != Status::Running && agent.run.as_ref().is_some_and(|run| run.worker == worker)
        };
        self.runs.iter().copied().filter(is_stopping_there).filter_map(|agent| self.run_id(agent))
    }

    /// Whether a turn could start now on a worker with these runners.
    pub(crate) fn can_start(&self, can_run: impl Fn(&str) -> bool) -> bool {
        self.has_free_slot() && self.ready.next(can_run).is_some()
    }

    /// Whether this live turn has children at work.
    pub(crate) fn awaits_children(&self, run: RunId) -> bool {
        self.running(run).is_some_and(|agent| self[agent].working_children() > 0)
    }

    pub(crate) fn id_if_parent_at_rest(&self, agent: Index) -> Option<AgentId> {
        let agent = &self[agent];
        (!agent.is_working() && agent.has_children()).then_some(agent.id)
    }

    pub(crate) fn is_fenced(&self, worker: WorkerId, token: u64) -> bool {
        self.fences.get(&worker).is_some_and(|&fence| token < fence)
    }

    pub(crate) fn tree_limit(&self, limit: Limit) -> u64 {
        self.limits.get(limit)
    }

    /// The runners that are not blocked in a wait.
    pub(crate) fn slots_taken(&self) -> usize {
        self.slots_taken
    }

    /// The latest runners that had to be killed, with when.
    pub(crate) fn killed(&self) -> impl Iterator<Item = (Index, Timestamp)> {
        self.killed.iter().copied()
    }

    /// How many agents below the root have each status.
    pub(crate) fn statuses(&self) -> impl Iterator<Item = (Status, usize)> {
        self[Index::ROOT].family().map(|family| family.descendants).unwrap_or_default().counts()
    }

    /// Some agents that a person would look at first: those that run, and the latest in trouble.
    pub(crate) fn notable(&self, most_running: usize) -> impl Iterator<Item = AgentId> {
        self.runs.iter().take(most_running).chain(&self.troubled).map(|&agent| self[agent].id)
    }

    pub(crate) fn ask_ids(&self) -> impl ExactSizeIterator<Item = AskId> {
        self.asks.keys().copied()
    }

    pub(crate) fn open_asks(&self) -> Vec<(AskId, Ask)> {
        self.asks.iter().map(|(&id, pending)| (id, pending.ask.clone())).collect()
    }

    /// The asks that wait for a person, from any agent, oldest first.
    pub fn asks(&self) -> Vec<OpenAsk> {
        self.asks.iter().map(|(&id, pending)| self.show_ask(id, pending)).collect()
    }

    /// Those of the descendants of `top`.
    pub(super) fn asks_below(&self, top: Index) -> Vec<OpenAsk> {
        let below = self.asks.iter().filter(|(_, pending)| self.is_below(pending.agent, top));
        below.map(|(&id, pending)| self.show_ask(id, pending)).collect()
    }

    /// Whether a descendant of `top` has an open ask with a higher id than `known`.
    pub(super) fn has_new_ask_below(&self, top: Index, known: u64) -> bool {
        let mut newer = self.asks.range(AskId(known.saturating_add(1))..);
        newer.any(|(_, pending)| self.is_below(pending.agent, top))
    }

    fn is_below(&self, agent: Index, top: Index) -> bool {
        successors(self[agent].parent, |&above| self[above].parent).any(|above| above == top)
    }

    fn show_ask(&self, id: AskId, pending: &PendingAsk) -> OpenAsk {
        OpenAsk { id, agent: self[pending.agent].id, ask: pending.ask.clone(), until: pending.until }
    }

    pub(super) fn asks_of(&self, agent: Index) -> impl Iterator<Item = (AskId, &PendingAsk)> {
        let ids = self[agent].lead().map_or(&[][..], |lead| &lead.asks);
        ids.iter().filter_map(|&id| Some((id, self.asks.get(&id)?)))
    }

    /// Whether an answer is to come as a message, so that the turn stays open for it.
    pub(crate) fn expects_answer(&self, agent: Index) -> bool {
        self.asks_of(agent).any(|(_, pending)| pending.name.is_none())
    }

    pub(crate) fn waits_for(&self, index: Index) -> Option<WaitsFor> {
        let lead = self[index].lead()?;
        if let Some(&ask) = lead.asks.first() {
            Some(WaitsFor::Person { ask })
        } else if let Some(limit) = &lead.limit {
            Some(WaitsFor::Limit(limit.clone()))
        } else if let Some(name) = &lead.gate {
            Some(WaitsFor::Gate { name: name.clone() })
        } else {
            self.parked_until(index).map(|until| WaitsFor::Timer { until })
        }
    }

    pub(crate) fn parked_until(&self, index: Index) -> Option<Timestamp> {
        let agent = &self[index];
        if agent.is_parked() { agent.work.as_ref()?.wake_at } else { None }
    }
}
