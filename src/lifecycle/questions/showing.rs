//! Agents as users are shown them.

use crate::{
    AgentId, AgentSpec, Child, Ending, Status, Text, Timestamp, WaitsFor,
    lifecycle::{
        state::{ChildEnding, Index, TreeState},
        values::Checkout,
    },
};

impl TreeState {
    /// The agent with this id.
    pub fn agent(&self, id: AgentId) -> Option<Child> {
        self.lookup(id).map(|index| self.show(index))
    }

    /// The direct children of `parent`, in spawn order.
    pub fn children(&self, parent: AgentId) -> Vec<Child> {
        let Some(parent) = self.lookup(parent) else { return Vec::new() };
        let mut children = Vec::with_capacity(self[parent].child_count());
        children.extend(self.all_children(parent).map(|child| self.show(child)));
        children
    }

    /// The spec that this agent is pinned to.
    pub fn spec_of(&self, id: AgentId) -> Option<&AgentSpec> {
        self.spec(self.lookup(id)?).map(|spec| &**spec)
    }

    /// What this agent's workspace is made from, or will be.
    pub fn checkout_of(&self, id: AgentId) -> Option<&Checkout> {
        self[self.lookup(id)?].location()?.checkout.as_ref()
    }

    /// The status to show. A root that host code drives has no turn, so it shows how its children stand.
    pub(crate) fn shown_status(&self, index: Index) -> Status {
        let agent = &self[index];
        if self.spec(index).is_some() || agent.status.is_final() {
            agent.status
        } else if agent.working_child_count() > 0 {
            Status::Running
        } else {
            Status::worst(|outcome| self.root_outcomes.has(outcome))
        }
    }

    pub(crate) fn show(&self, index: Index) -> Child {
        let version = self.profile(index).pinned.as_ref().map(|pinned| pinned.version.clone());
        Child { version, ..self.show_without_version(index) }
    }

    pub(in crate::lifecycle) fn show_without_version(&self, index: Index) -> Child {
        let agent = &self[index];
        Child {
            id: agent.id,
            agent: self.profile(index).type_name(),
            name: agent.name().cloned(),
            status: self.shown_status(index),
            reason: agent.reason,
            no_runner: false,
            replaced: agent.is_replaced(),
            ending: agent.ending().map(Ending::lean),
            key: agent.key().cloned(),
            version: None,
            workspace: agent.location().and_then(|location| location.workspace.clone()).map(Box::new),
            check: agent.check().cloned().map(Box::new),
        }
    }

    /// A child as it stood at this ending. It may have been given more work since.
    pub(in crate::lifecycle) fn show_at_ending(&self, then: &ChildEnding) -> Child {
        let now = self.show(then.child);
        let is_unchanged = now.ending().is_some_and(|last| last.turn_id == then.ending.turn_id);
        if is_unchanged {
            return now;
        }
        Child { status: then.ending.outcome, reason: None, ending: Some(then.ending.lean()), check: None, ..now }
    }

    pub(crate) fn waits_for(&self, index: Index) -> Option<WaitsFor> {
        let details = self[index].turn_details()?;
        let signals = details.waits.iter().flat_map(|wait| &wait.cases.signals);
        let names: Vec<Text> = signals.map(|signal| signal.name.clone()).collect();
        if let Some(mismatch) = &details.mismatch {
            Some(WaitsFor::Code { why: mismatch.why.clone() })
        } else if let Some(ask) = details.waits.iter().find_map(|wait| wait.ask_id()) {
            Some(WaitsFor::Person { ask })
        } else if !names.is_empty() {
            Some(WaitsFor::Signal { names })
        } else if details.waits.iter().any(|wait| wait.cases.message) {
            Some(WaitsFor::Message {})
        } else if let Some(limit) = &details.limit {
            Some(WaitsFor::Limit(limit.clone()))
        } else if let Some(name) = &details.gate {
            Some(WaitsFor::Gate { name: name.clone() })
        } else {
            self.parked_until(index).map(|until| WaitsFor::Timer { until })
        }
    }

    /// Some agents that a person would look at first: those that run, and the latest in trouble.
    pub(crate) fn notable(&self, most_running: usize) -> impl Iterator<Item = AgentId> {
        self.runs.iter().take(most_running).chain(&self.troubled).map(|&agent| self[agent].id)
    }

    /// The latest runners that had to be killed, with when.
    pub(crate) fn killed(&self) -> impl Iterator<Item = (Index, Timestamp)> {
        self.killed.iter().copied()
    }
}
