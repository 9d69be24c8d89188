//! The part of `apply` that keeps where each agent works, and the questions about that.

use super::{
    Event, SpawnDetails, Status, TreeState,
    agent::{Agent, Index},
    site::{Location, WorkspaceContext, WorkspaceJob, host_queue_name, queue_name},
};
use crate::{Limit, Text, Timestamp, WorkerId, time::millis};

/// How long, beyond its grace period, a stopped runner's output and files are waited for.
const LATE_RESULTS_MS: u64 = 30_000;

impl Agent {
    pub fn location(&self) -> Option<&Location> {
        self.options.as_ref()?.location.as_deref()
    }

    fn location_mut(&mut self) -> &mut Location {
        self.options.get_or_insert_default().location.get_or_insert_default()
    }

    pub(super) fn location_of_child(&self, details: &SpawnDetails) -> Option<Box<Location>> {
        let inherited_dir = self.location().and_then(Location::dir);
        let location = Location {
            cwd: details.cwd.clone(),
            env: details.env.clone(),
            checkout: details.checkout.clone(),
            machine: self.location().and_then(|location| location.machine.clone()).filter(|_| inherited_dir.is_some()),
            inherited_dir,
            ..Location::default()
        };
        (location != Location::default()).then(|| Box::new(location))
    }

    pub(super) fn apply_to_location(&mut self, event: &Event) {
        match event {
            Event::Started { .. } if self.location().is_some_and(|location| location.workspace.is_some()) => {
                self.location_mut().is_unsaved = true
            }
            Event::Placed { machine, checkout, workspace } => {
                let location = self.location_mut();
                location.machine = machine.clone();
                if let Some(checkout) = checkout {
                    location.checkout = Some((**checkout).clone());
                }
                if let Some(workspace) = workspace {
                    location.workspace = Some((**workspace).clone());
                    location.is_unsaved = true;
                }
            }
            Event::Left { output, stderr, workspace, put_away } => {
                if let (Some(stderr), Some(last)) = (stderr, &mut self.last) {
                    let error = last.error.as_deref().unwrap_or_default();
                    last.error = Some(format!("{error}. The end of its stderr: {stderr}").into());
                }
                if let (Some(output), Some(last)) = (output, &mut self.last) {
                    (last.output, last.truncated) = (Some(output.clone()), true);
                }
                if let Some(workspace) = workspace {
                    let has_children_at_work = self.working_children() > 0;
                    let location = self.location_mut();
                    location.workspace = Some((**workspace).clone());
                    location.is_unsaved = has_children_at_work;
                    location.is_in_use = false;
                    location.is_put_away = *put_away;
                }
            }
            _ => {}
        }
    }

    /// Starts the clocks of its deadline, which stood while its workspace was being made.
    pub(super) fn end_preparing(&mut self, at: Timestamp) {
        self.location_mut().is_in_use = true;
        let (Some(run), Some(work)) = (&mut self.run, &mut self.work) else { return };
        run.is_preparing = false;
        run.working_since = run.working_since.map(|_| at);
        work.deadline = work.deadline.map(|deadline| deadline.plus(millis(at.since(run.started))));
    }

    pub(super) fn workspace_job(&self) -> Option<WorkspaceJob> {
        let location = self
            .location()
            .filter(|location| location.workspace.is_some() && self.run.is_none() && !self.is_working())?;
        if self.status == Status::Closed && !location.is_put_away {
            Some(WorkspaceJob::Remove)
        } else {
            location.is_unsaved.then_some(WorkspaceJob::Save)
        }
    }
}

impl TreeState {
    /// The queue that the agent waits in.
    pub(crate) fn queue_name(&self, agent: Index) -> Text {
        self.queue_name_under(agent, self[agent].host())
    }

    /// The queue that it would wait in as this host's child.
    pub(super) fn queue_name_under(&self, agent: Index, host: Option<WorkerId>) -> Text {
        let runner = &self.profile(agent).runner;
        match (host, self[agent].location().and_then(|location| location.machine.as_ref())) {
            (Some(host), _) => host_queue_name(runner, host),
            (None, Some(machine)) => queue_name(runner, machine),
            (None, None) => runner.clone(),
        }
    }

    /// The agent in whose workspace this one works: itself, or an ancestor.
    fn workspace_owner(&self, agent: Index) -> Option<Index> {
        let mut next = agent;
        loop {
            let location = self[next].location()?;
            if location.workspace.is_some() {
                return Some(next);
            }
            location.inherited_dir.as_ref()?;
            next = self[next].parent?;
        }
    }

    /// For a run that has just started.
    pub(super) fn workspace_context(&self, index: Index, now: Timestamp) -> Option<Box<WorkspaceContext>> {
        let agent = &self[index];
        let owner_above = agent.parent.and_then(|parent| self.workspace_owner(parent));
        if owner_above.is_none() && !agent.run.as_ref()?.is_preparing {
            return None;
        }
        Some(Box::new(WorkspaceContext {
            inherited: owner_above.and_then(|owner| self[owner].location().cloned()),
            has_children_at_work: agent.working_children() > 0,
            time_left_ms: self.deadline_once_prepared(index).map_or(0, |deadline| millis(deadline.since(now))),
        }))
    }

    /// The worktrees that are owed something, and in which no descendant's runner is left.
    pub(crate) fn workspace_jobs(&self) -> impl Iterator<Item = (&Agent, WorkspaceJob)> {
        let is_in_use = |agent: &Agent| {
            self.runs.iter().any(|&other| self.workspace_owner(other).is_some_and(|owner| self[owner].id == agent.id))
        };
        let agents = self.workspace_jobs.iter().map(|&agent| &self[agent]);
        agents.filter(move |agent| !is_in_use(agent)).filter_map(|agent| Some((agent, agent.workspace_job()?)))
    }

    /// If the agent has ended and its output or files are still to come, until when they are worth waiting for.
    pub(super) fn leaving_until(&self, index: Index) -> Option<Timestamp> {
        let agent = &self[index];
        let is_stopping = agent.run.is_some() && self.profile(index).spec().is_some_and(|spec| spec.leaves_work());
        let is_leaving =
            !agent.is_working() && (is_stopping || agent.location().is_some_and(|location| location.is_unsaved));
        is_leaving.then(|| agent.since.plus(self.limit(index, Limit::GraceMs)).plus(LATE_RESULTS_MS))
    }
}
