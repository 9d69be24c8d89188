//! The tree as a whole: its position, its budget, and the workers that it depends on.

use std::collections::BTreeMap;

use crate::{
    AgentId, AgentSpec, Limit, Status, Text, Timestamp, Usage, WorkerId,
    id::RunId,
    lifecycle::state::{Index, TreeState},
    spec::Pinned,
};

impl TreeState {
    /// How many records have been applied.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// What the whole tree has used.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// The spec of each agent type that the tree has pinned, in each of its versions.
    pub fn specs(&self) -> impl Iterator<Item = &AgentSpec> {
        self.profiles.iter().filter_map(|profile| profile.spec()).map(|spec| &**spec)
    }

    /// One Version of each agent type that the tree has spawned, by the type's name.
    pub(crate) fn pinned_types(&self) -> BTreeMap<Text, Pinned> {
        let pinned = self.profiles.iter().filter_map(|profile| profile.pinned.clone());
        pinned.map(|pinned| (pinned.spec.name.clone(), pinned)).collect()
    }

    /// The time of the last record.
    pub(crate) fn updated(&self) -> Timestamp {
        self.updated
    }

    pub(crate) fn tree_limit(&self, limit: Limit) -> u64 {
        self.limits.get(limit)
    }

    pub(crate) fn budget_is_spent(&self) -> bool {
        self.usage.tokens() >= self.limits.get(Limit::BudgetTokens)
            || self.usage.calls() >= self.limits.get(Limit::BudgetCalls)
            || self.usage.nanodollars() >= self.limits.get(Limit::BudgetNanodollars)
    }

    /// `None` if the budget has no limit in dollars.
    pub(in crate::lifecycle) fn nanodollars_left(&self) -> Option<u64> {
        let budget = self.limits.get(Limit::BudgetNanodollars);
        (budget < u64::MAX).then(|| budget.saturating_sub(self.usage.nanodollars()))
    }

    /// How many agents below the root have each status.
    pub(crate) fn statuses(&self) -> impl Iterator<Item = (Status, usize)> {
        self[Index::ROOT].family().map(|family| family.descendants).unwrap_or_default().counts()
    }

    /// Whether no agent is queued or running.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.working_agents == 0
    }

    /// Whether a runner exists anywhere, live or stopping.
    pub(crate) fn has_runs(&self) -> bool {
        !self.runs.is_empty()
    }

    /// The workers whose death would change something: the worker of each runner, and each host that has a child.
    pub(crate) fn workers(&self) -> impl Iterator<Item = WorkerId> {
        let of_runs = self.runs.iter().filter_map(|&agent| self[agent].runner()).map(|run| run.worker);
        of_runs.chain(self.hosts.keys().copied())
    }

    /// The runs on `worker` whose turn has ended under them.
    pub(crate) fn stopping_on(&self, worker: WorkerId) -> impl Iterator<Item = RunId> {
        let is_stopping_there = move |agent: &Index| {
            let agent = &self[*agent];
            agent.status != Status::Running && agent.runner().is_some_and(|run| run.worker == worker)
        };
        self.runs.iter().copied().filter(is_stopping_there).filter_map(|agent| self.run_id(agent))
    }

    /// Whether this live turn has children at work.
    pub(crate) fn awaits_children(&self, run: RunId) -> bool {
        self.agent_of_live_run(run).is_some_and(|agent| self[agent].working_child_count() > 0)
    }

    /// The agent's id, if the agent has children and is at rest.
    pub(crate) fn id_if_parent_at_rest(&self, agent: Index) -> Option<AgentId> {
        let agent = &self[agent];
        (!agent.is_working() && agent.has_children()).then_some(agent.id)
    }

    /// Whether this forwarded call of `worker` has been made void.
    pub(crate) fn is_fenced(&self, worker: WorkerId, token: u64) -> bool {
        self.fences.get(&worker).is_some_and(|&fence| token < fence)
    }
}
