//! What the rest of the crate may ask of a tree's state. Its fields are the core's own.

use super::{Ask, AskId, Status, TreeState, agent::Index};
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

    /// The worker of each runner.
    pub(crate) fn workers(&self) -> impl Iterator<Item = WorkerId> {
        self.runs.iter().filter_map(|&agent| Some(self[agent].run.as_ref()?.worker))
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
        (!agent.is_working() && !agent.children().is_empty()).then_some(agent.id)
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

    pub(crate) fn open_asks(&self) -> Vec<(AskId, Ask)> {
        self.asks.iter().map(|(&id, ask)| (id, ask.clone())).collect()
    }
}
