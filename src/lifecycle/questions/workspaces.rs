//! Whose workspace an agent works in, and what is still to be done to each workspace.

use crate::{
    Limit, Timestamp, Workspace,
    lifecycle::state::{Agent, Index, TreeState, WorkspaceContext, WorkspaceJob},
    time::millis,
};

/// How long, beyond its grace period, a stopped runner's output and files are waited for.
const LATE_RESULTS_MS: u64 = 30_000;

impl TreeState {
    /// The agent in whose workspace this agent works: itself, or an ancestor.
    fn workspace_owner(&self, agent: Index) -> Option<Index> {
        let mut candidate = agent;
        loop {
            let location = self[candidate].location()?;
            if location.workspace.is_some() {
                return Some(candidate);
            }
            let shares_a_workspace = location.inherited_dir.is_some();
            if !shares_a_workspace {
                return None;
            }
            candidate = self[candidate].parent?;
        }
    }

    /// What to tell a run that has just started.
    pub(in crate::lifecycle) fn workspace_context(
        &self,
        index: Index,
        now: Timestamp,
    ) -> Option<Box<WorkspaceContext>> {
        let agent = &self[index];
        let owner_above = agent.parent.and_then(|parent| self.workspace_owner(parent));
        if owner_above.is_none() && !agent.runner()?.is_preparing {
            return None;
        }
        Some(Box::new(WorkspaceContext {
            inherited: owner_above.and_then(|owner| self[owner].location().cloned()),
            has_children_at_work: agent.working_child_count() > 0,
            of_predecessors: self.workspaces_to_start_from(index),
            time_left_ms: self.deadline_if_not_held(index).map_or(0, |deadline| millis(deadline.since(now))),
        }))
    }

    fn workspaces_to_start_from(&self, index: Index) -> Vec<Workspace> {
        if !self[index].may_start_from_siblings() {
            return Vec::new();
        }
        self.predecessors_of(index).filter_map(|predecessor| self[predecessor].location()?.workspace.clone()).collect()
    }

    /// The workspaces that must be saved or removed, and in which no descendant's runner is left.
    pub(crate) fn workspace_jobs(&self) -> impl Iterator<Item = (&Agent, WorkspaceJob)> {
        let is_free = |owner: &Index| self.runs.iter().all(|&agent| self.workspace_owner(agent) != Some(*owner));
        let owners = self.workspace_jobs.iter().copied().filter(is_free);
        owners.filter_map(|owner| Some((&self[owner], self[owner].workspace_job()?)))
    }

    /// If the agent has ended and its output or files are still to come, until when they are worth waiting for.
    pub(in crate::lifecycle) fn late_results_until(&self, index: Index) -> Option<Timestamp> {
        let agent = &self[index];
        let is_stopping = agent.run.is_some() && self.spec(index).is_some_and(|spec| spec.leaves_work());
        let is_unsaved = agent.location().is_some_and(|location| location.is_unsaved);
        if agent.is_working() || !(is_stopping || is_unsaved) {
            return None;
        }
        Some(agent.since.plus(self.limit(index, Limit::GraceMs)).plus(LATE_RESULTS_MS))
    }
}
