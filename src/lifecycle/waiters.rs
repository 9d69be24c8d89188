//! Calls that are blocked on the tree, indexed so that a change looks only at those it can affect.
//!
//! They are not journaled. Their callers ask again after a reload.

use std::collections::{BTreeMap, BTreeSet};

use super::{TreeState, agent::Index, command::CallId};
use crate::{Text, Timestamp, WorkerId, id::RunId, time::millis};

#[derive(Debug)]
pub(super) struct Waiter {
    pub agent: Index,
    /// The turn that is blocked, unless host code is.
    pub run: Option<RunId>,
    pub since: Timestamp,
    pub until: Option<Timestamp>,
    pub goal: Goal,
    pub heeds_messages: bool,
    pub heeds_asks_after: Option<u64>,
    pub tells_novelty: bool,
    pub only_ended: bool,
    /// Set for a host that shares the root.
    pub host: Option<WorkerId>,
    pub key: Option<Text>,
    pub receipt: super::command::Receipt,
    /// Set for a host that only looks on.
    pub view: Option<super::view::View>,
    /// Set once the goal is met: the children whose output or files were then still to come.
    pub leaving: Option<Vec<Index>>,
}

impl Waiter {
    pub fn lends_slot(&self) -> bool {
        self.run.is_some() && !matches!(self.goal, Goal::Arrival)
    }
}

#[derive(Debug)]
pub(super) enum Goal {
    AllChildren,
    /// This many endings that the parent has not had.
    Unreported(usize),
    /// `needed` of these children, which are in spawn order and of which `ended` are at rest.
    Chosen {
        children: Vec<Index>,
        needed: usize,
        ended: usize,
    },
    Message,
    Ending,
    Settled,
    /// The end of the ask of this name.
    Answer(Text),
    /// Anything in the inbox. The only goal for which a turn does not lend its slot.
    Arrival,
    /// Never met.
    Gate(super::lead::GateWait),
    /// `needed` endings of the group. Those from `from` on are given.
    Group {
        name: Text,
        from: usize,
        needed: usize,
    },
}

#[derive(Debug, Default)]
pub(crate) struct Waiters {
    all: BTreeMap<CallId, Waiter>,
    by_agent: Calls,
    /// Those that any child of the agent can satisfy.
    by_parent: Calls,
    by_child: Calls,
    timeouts: BTreeSet<(Timestamp, CallId)>,
    /// Those that must be looked at again.
    to_check: BTreeSet<CallId>,
    /// For each turn, the newest message that has cut a wait short. A message does so only once.
    pub(super) announced: BTreeMap<Index, u64>,
    /// The overdue turns whose worker has been asked about them. Their timers rest until it answers or dies.
    pub(super) deadline_checks: BTreeMap<Index, RunId>,
    /// The programs that were found overdue late, and until when they can still hand in a result. Their timers rest.
    pub(super) reprieves: BTreeMap<Index, Timestamp>,
}

type Calls = BTreeSet<(Index, CallId)>;

fn calls_of(calls: &Calls, agent: Index) -> impl Iterator<Item = CallId> {
    calls.range((agent, CallId(0))..=(agent, CallId(u64::MAX))).map(|&(_, call)| call)
}

impl Waiters {
    /// When a tick next has something to do.
    pub fn next_timer(&self, state: &TreeState) -> Option<Timestamp> {
        let rests = |agent: Index| self.is_checking_deadline(agent, state) || self.reprieves.contains_key(&agent);
        let of_agents = state.timers.iter().find(|&&(_, agent)| !rests(agent)).map(|&(at, _)| at);
        let of_reprieves = self.reprieves.iter().filter(|&(&agent, _)| !self.is_checking_deadline(agent, state));
        let of_reprieves = of_reprieves.map(|(_, &until)| until).min();
        let of_calls = self.timeouts.first().map(|&(at, _)| at);
        [of_agents, of_reprieves, of_calls].into_iter().flatten().min()
    }

    pub(super) fn is_checking_deadline(&self, agent: Index, state: &TreeState) -> bool {
        self.deadline_checks.get(&agent).is_some_and(|&run| state.running(run).is_some())
    }

    /// The store stood still between these times, so they do not count against the timeouts of turns' waits.
    pub fn stop_turns_clocks(&mut self, from: Timestamp, to: Timestamp) {
        if to <= from {
            return;
        }
        for (&call, waiter) in self.all.iter_mut().filter(|(_, waiter)| waiter.run.is_some()) {
            if let Some(until) = waiter.until.as_mut().filter(|until| **until > from) {
                self.timeouts.remove(&(*until, call));
                *until = until.plus(millis(to.since(from.max(waiter.since))));
                self.timeouts.insert((*until, call));
            }
        }
    }

    pub fn has_turns_timeout(&self) -> bool {
        self.timeouts.iter().any(|&(_, call)| self.get(call).is_some_and(|waiter| waiter.run.is_some()))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Waiter> {
        self.all.values()
    }

    pub fn contains(&self, call: CallId) -> bool {
        self.all.contains_key(&call)
    }

    pub fn count_of(&self, agent: Index) -> usize {
        calls_of(&self.by_agent, agent).count()
    }

    pub(super) fn is_blocking(&self, agent: Index, run: RunId) -> bool {
        let mut waiters = calls_of(&self.by_agent, agent).filter_map(|call| self.get(call));
        waiters.any(|waiter| waiter.run == Some(run) && waiter.lends_slot())
    }

    /// Whether this host is waiting for children of the agent.
    pub(super) fn has_wait_of(&self, agent: Index, host: WorkerId) -> bool {
        let mut waiters = calls_of(&self.by_parent, agent).filter_map(|call| self.get(call));
        waiters.any(|waiter| waiter.host == Some(host))
    }

    /// A gate at which a call of the agent waits.
    pub(super) fn gate_of(&self, agent: Index) -> Option<&super::lead::GateWait> {
        calls_of(&self.by_agent, agent).find_map(|call| match &self.get(call)?.goal {
            Goal::Gate(wait) => Some(wait),
            _ => None,
        })
    }

    pub(super) fn get(&self, call: CallId) -> Option<&Waiter> {
        self.all.get(&call)
    }

    pub(super) fn insert(&mut self, call: CallId, waiter: Waiter) {
        self.by_agent.insert((waiter.agent, call));
        if let Some(until) = waiter.until {
            self.timeouts.insert((until, call));
        }
        match &waiter.goal {
            Goal::Chosen { children, .. } => self.by_child.extend(children.iter().map(|&child| (child, call))),
            _ => drop(self.by_parent.insert((waiter.agent, call))),
        }
        self.all.insert(call, waiter);
    }

    pub(super) fn remove(&mut self, call: CallId) -> Option<Waiter> {
        let waiter = self.all.remove(&call)?;
        self.by_agent.remove(&(waiter.agent, call));
        self.by_parent.remove(&(waiter.agent, call));
        if let Some(until) = waiter.until {
            self.timeouts.remove(&(until, call));
        }
        if let Goal::Chosen { children, .. } = &waiter.goal {
            for &child in children {
                self.by_child.remove(&(child, call));
            }
        }
        Some(waiter)
    }

    /// The agent's own status or inbox changed.
    pub(super) fn check(&mut self, agent: Index) {
        self.to_check.extend(calls_of(&self.by_agent, agent));
    }

    /// A child came to rest, or left it.
    pub(super) fn child_turned(&mut self, parent: Index, child: Index, at_rest: bool) {
        self.to_check.extend(calls_of(&self.by_parent, parent));
        for call in calls_of(&self.by_child, child) {
            if let Some(Waiter { goal: Goal::Chosen { ended, .. }, .. }) = self.all.get_mut(&call) {
                *ended = if at_rest { *ended + 1 } else { ended.saturating_sub(1) };
                self.to_check.insert(call);
            }
        }
    }

    pub(super) fn check_due(&mut self, now: Timestamp) {
        self.to_check.extend(self.timeouts.range(..=(now, CallId(u64::MAX))).map(|&(_, call)| call));
    }

    pub(super) fn next_to_check(&mut self) -> Option<CallId> {
        self.to_check.pop_first()
    }
}
