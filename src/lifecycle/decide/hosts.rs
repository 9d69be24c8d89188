//! Which host's child an agent is, and which host's wait gets its ending.

use super::Decider;
use crate::{
    Result, WorkerId,
    lifecycle::{Event, agent::Index, waiters::Waiter},
};

/// What a wait for any can be given.
pub(super) struct Supply {
    /// Children whose ending nobody has had, oldest first.
    pub ended: Vec<Index>,
    pub more_can_come: bool,
}

impl Decider<'_> {
    /// If the caller is no host, or cannot run the agent, any worker may.
    pub(super) fn give_to_caller(&mut self, agent: Index) -> Result<()> {
        let host = self.host.as_ref().filter(|host| host.can_run(&self.state.queue_name_under(agent, None)));
        self.set_host(agent, host.map(|host| host.worker))
    }

    /// The agent is about to be tied to the machine of its runner, which a host that came since may not be on.
    pub(super) fn keep_host_if_here(&mut self, index: Index) -> Result<()> {
        let agent = &self.state[index];
        self.set_host(index, agent.host().filter(|&host| agent.runner().is_some_and(|run| run.worker == host)))
    }

    pub(super) fn free_children_of_dead_hosts(&mut self) -> Result<()> {
        if !self.dead.iter().any(|worker| self.state.hosts.contains_key(worker)) {
            return Ok(());
        }
        for index in self.state.indexes() {
            let agent = &self.state[index];
            if (agent.is_working() || agent.unreported) && agent.host().is_some_and(|host| self.dead.contains(&host)) {
                self.set_host(index, None)?;
            }
        }
        Ok(())
    }

    fn set_host(&mut self, agent: Index, worker: Option<WorkerId>) -> Result<()> {
        if self.state[agent].host() == worker { Ok(()) } else { self.emit(agent, Event::Hosted { worker }) }
    }

    /// `None` unless another host has children here. A host is given its own, and those of no host. Only if it has none
    /// at work or unread is it given another's, and then only if that one is not waiting.
    pub(super) fn supply_among_hosts(&self, waiter: &Waiter) -> Option<Supply> {
        let state = &*self.state;
        let host = waiter.host?;
        state.hosts.keys().find(|&&other| other != host)?;
        let parent = &state[waiter.agent];
        let is_own = |child: &Index| !state[*child].is_foreign_to(waiter.host);
        let (own, mut foreign): (Vec<Index>, Vec<Index>) = state.unreported_of(waiter.agent).partition(is_own);

        let has_own_at_work = parent.working_ones().rev().any(|child| is_own(&child));
        if has_own_at_work || !own.is_empty() {
            return Some(Supply { ended: own, more_can_come: has_own_at_work });
        }
        foreign.retain(|&child| state[child].host().is_none_or(|its| !self.waiters.has_wait_of(waiter.agent, its)));
        Some(Supply { ended: foreign, more_can_come: parent.working_children() > 0 })
    }
}
