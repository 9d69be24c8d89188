//! Which host's child an agent is, when several hosts share a root.
//!
//! An agent's turns run in the process of the host that last spawned it or sent to it, for as long as that host lives.

use super::decider::Decider;
use crate::{
    Result, WorkerId,
    lifecycle::{events::Event, state::Index},
};

impl Decider<'_> {
    /// If the caller is no sharing host, or cannot run the agent, any worker may run it.
    pub(super) fn give_to_caller(&mut self, agent: Index) -> Result<()> {
        let host = match &self.host {
            Some(host) if host.can_run(&self.state.queue_name_under(agent, None)) => Some(host.worker),
            _ => None,
        };
        self.set_host(agent, host)
    }

    /// The agent is about to be tied to the machine of its runner. A host that has taken the agent over since the run
    /// started may be on another machine.
    pub(super) fn keep_host_only_if_it_runs(&mut self, index: Index) -> Result<()> {
        let agent = &self.state[index];
        if agent.host() == agent.runner().map(|run| run.worker) {
            return Ok(());
        }
        self.set_host(index, None)
    }

    pub(super) fn free_children_of_dead_hosts(&mut self) -> Result<()> {
        if !self.dead.iter().any(|worker| self.state.hosts.contains_key(worker)) {
            return Ok(());
        }
        for index in self.state.indexes() {
            let agent = &self.state[index];
            let counts_for_its_host = agent.is_working() || agent.is_ending_unread;
            if counts_for_its_host && agent.host().is_some_and(|host| self.dead.contains(&host)) {
                self.set_host(index, None)?;
            }
        }
        Ok(())
    }

    fn set_host(&mut self, agent: Index, worker: Option<WorkerId>) -> Result<()> {
        if self.state[agent].host() == worker { Ok(()) } else { self.emit(agent, Event::Hosted { worker }) }
    }
}
