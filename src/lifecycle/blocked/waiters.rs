//! All of a tree's blocked calls, indexed so that a change looks only at the calls that it can affect.

use std::collections::{BTreeMap, BTreeSet};

use super::{ChildrenGoal, Goal, Waiter, Which};
use crate::{
    Timestamp, WorkerId,
    id::RunId,
    lifecycle::{
        calls::{CallId, GateWait},
        state::{Index, TreeState},
    },
    time::millis,
};

#[derive(Debug, Default)]
pub(crate) struct Waiters {
    all: BTreeMap<CallId, Waiter>,
    /// Every call, by the agent in whose name it was made.
    by_agent: CallsByAgent,
    /// The calls that any child of their agent can satisfy.
    by_parent: CallsByAgent,
    /// The calls that name children, by each of those children.
    by_child: CallsByAgent,
    timeouts: BTreeSet<(Timestamp, CallId)>,
    /// The calls that must be looked at again.
    to_check: BTreeSet<CallId>,
    /// For each turn, the newest message that has cut a wait short. A message does so only once.
    pub(in crate::lifecycle) announced: BTreeMap<Index, u64>,
    /// The overdue turns whose worker has been asked about them. Their timers rest until the worker answers or dies.
    pub(in crate::lifecycle) deadline_checks: BTreeMap<Index, RunId>,
    /// The programs that were found overdue late, and until when they can still hand in a result. Their timers rest.
    pub(in crate::lifecycle) extensions: BTreeMap<Index, Timestamp>,
}

type CallsByAgent = BTreeSet<(Index, CallId)>;

fn calls_of(calls: &CallsByAgent, agent: Index) -> impl Iterator<Item = CallId> {
    calls.range((agent, CallId(0))..=(agent, CallId(u64::MAX))).map(|&(_, call)| call)
}

/// Adding, finding and removing calls.
impl Waiters {
    pub(in crate::lifecycle) fn insert(&mut self, call: CallId, waiter: Waiter) {
        self.by_agent.insert((waiter.agent, call));
        if let Some(until) = waiter.until {
            self.timeouts.insert((until, call));
        }
        if let Some(children) = waiter.chosen_children() {
            self.by_child.extend(children.iter().map(|&child| (child, call)));
        } else {
            self.by_parent.insert((waiter.agent, call));
        }
        self.all.insert(call, waiter);
    }

    pub(in crate::lifecycle) fn remove(&mut self, call: CallId) -> Option<Waiter> {
        let waiter = self.all.remove(&call)?;
        self.by_agent.remove(&(waiter.agent, call));
        self.by_parent.remove(&(waiter.agent, call));
        if let Some(until) = waiter.until {
            self.timeouts.remove(&(until, call));
        }
        for &child in waiter.chosen_children().unwrap_or_default() {
            self.by_child.remove(&(child, call));
        }
        Some(waiter)
    }

    pub(in crate::lifecycle) fn get(&self, call: CallId) -> Option<&Waiter> {
        self.all.get(&call)
    }

    pub(in crate::lifecycle) fn iter(&self) -> impl Iterator<Item = &Waiter> {
        self.all.values()
    }

    pub fn contains(&self, call: CallId) -> bool {
        self.all.contains_key(&call)
    }

    pub fn count_of(&self, agent: Index) -> usize {
        calls_of(&self.by_agent, agent).count()
    }

    /// Whether the run has a blocked call for which it lends its slot.
    pub(in crate::lifecycle) fn is_blocking(&self, agent: Index, run: RunId) -> bool {
        let mut waiters = calls_of(&self.by_agent, agent).filter_map(|call| self.get(call));
        waiters.any(|waiter| waiter.run_id() == Some(run) && waiter.lends_slot())
    }

    /// Whether this host is waiting for children of the agent.
    pub(in crate::lifecycle) fn has_wait_of(&self, agent: Index, host: WorkerId) -> bool {
        let mut waiters = calls_of(&self.by_parent, agent).filter_map(|call| self.get(call));
        waiters.any(|waiter| waiter.sharing_host() == Some(host))
    }

    /// A gate at which a call of the agent waits.
    pub(in crate::lifecycle) fn gate_of(&self, agent: Index) -> Option<&GateWait> {
        calls_of(&self.by_agent, agent).find_map(|call| match &self.get(call)?.goal {
            Goal::Gate(wait) => Some(wait),
            _ => None,
        })
    }
}

/// Which calls must be looked at again.
impl Waiters {
    /// Something has changed that may end any call of this agent.
    pub(in crate::lifecycle) fn check(&mut self, agent: Index) {
        self.to_check.extend(calls_of(&self.by_agent, agent));
    }

    /// A child came to rest, or left its rest.
    pub(in crate::lifecycle) fn child_changed(&mut self, parent: Index, child: Index, is_at_rest: bool) {
        self.to_check.extend(calls_of(&self.by_parent, parent));
        for call in calls_of(&self.by_child, child) {
            if let Some(waiter) = self.all.get_mut(&call)
                && let Goal::Children(ChildrenGoal { which: Which::Chosen { ended, .. }, .. }) = &mut waiter.goal
            {
                *ended = if is_at_rest { *ended + 1 } else { ended.saturating_sub(1) };
                self.to_check.insert(call);
            }
        }
    }

    pub(in crate::lifecycle) fn check_timed_out(&mut self, now: Timestamp) {
        self.to_check.extend(self.timeouts.range(..=(now, CallId(u64::MAX))).map(|&(_, call)| call));
    }

    pub(in crate::lifecycle) fn next_to_check(&mut self) -> Option<CallId> {
        self.to_check.pop_first()
    }
}

/// Timers.
impl Waiters {
    /// When a tick next has something to do.
    pub fn next_timer(&self, state: &TreeState) -> Option<Timestamp> {
        let rests = |agent: Index| self.is_checking_deadline(agent, state) || self.extensions.contains_key(&agent);
        let of_agents = state.timers.iter().find(|&&(_, agent)| !rests(agent)).map(|&(due, _)| due);
        let extensions = self.extensions.iter().filter(|&(&agent, _)| !self.is_checking_deadline(agent, state));
        let of_extensions = extensions.map(|(_, &until)| until).min();
        let of_calls = self.timeouts.first().map(|&(until, _)| until);
        [of_agents, of_extensions, of_calls].into_iter().flatten().min()
    }

    fn is_checking_deadline(&self, agent: Index, state: &TreeState) -> bool {
        self.deadline_checks.get(&agent).is_some_and(|&run| state.agent_of_live_run(run).is_some())
    }

    /// The store stood still between these times, so they do not count against the timeouts of turns' waits.
    pub fn stop_turns_clocks(&mut self, from: Timestamp, to: Timestamp) {
        if to <= from {
            return;
        }
        for (&call, waiter) in &mut self.all {
            if waiter.run_id().is_some()
                && let Some(until) = &mut waiter.until
                && *until > from
            {
                let lost = to.since(from.max(waiter.since));
                self.timeouts.remove(&(*until, call));
                *until = until.plus(millis(lost));
                self.timeouts.insert((*until, call));
            }
        }
    }

    /// Whether any turn is in a wait that has a timeout.
    pub fn has_turns_timeout(&self) -> bool {
        self.timeouts.iter().any(|&(_, call)| self.get(call).is_some_and(|waiter| waiter.run_id().is_some()))
    }
}
