//! Who starts next.
//!
//! Each parent keeps one queue for each runner, so that a type which a worker cannot run does not hold up the others.
//! The head of each queue whose parent has room is listed for the whole tree. Finding the next turn then costs the
//! same however many agents are queued.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Index;
use crate::Text;

/// How many low bits of a ticket hold a record's position.
const POSITION_BITS: u32 = 48;

/// A place in a queue. The lowest ticket goes first: that of the highest priority, and among equals the oldest.
pub(crate) fn ticket(priority: i16, position: u64) -> u64 {
    let rank = u64::from(priority.abs_diff(i16::MAX));
    rank << POSITION_BITS | position
}

/// One parent's slots, and the children that wait for them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ChildQueue {
    /// How many of the children have a runner.
    pub slots_taken: usize,
    /// How many of those wait for a person.
    pub slots_lent: usize,
    queues: Vec<NamedQueue>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct NamedQueue {
    name: Text,
    by_ticket: BTreeMap<u64, Index>,
    /// This queue's entry in the tree's [`ReadyToStart`].
    listed: Option<Head>,
}

/// The first agent of a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Head {
    ticket: u64,
    agent: Index,
}

/// The heads of queues that could start now, by the name of the queue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ReadyToStart(BTreeMap<Text, BTreeSet<Head>>);

impl ChildQueue {
    pub fn join(&mut self, name: &Text, ticket: u64, agent: Index) {
        if let Some(queue) = self.queues.iter_mut().find(|queue| queue.name == *name) {
            queue.by_ticket.insert(ticket, agent);
        } else {
            let by_ticket = BTreeMap::from([(ticket, agent)]);
            self.queues.push(NamedQueue { name: name.clone(), by_ticket, listed: None });
        }
    }

    pub fn leave(&mut self, name: &Text, ticket: u64) {
        if let Some(queue) = self.queues.iter_mut().find(|queue| queue.name == *name) {
            queue.by_ticket.remove(&ticket);
        }
    }

    pub fn waiting(&self) -> usize {
        self.queues.iter().map(|queue| queue.by_ticket.len()).sum()
    }

    /// A child that asks keeps its process, and goes on at once when it is answered. So there is a bound on the loans too.
    pub fn has_room(&self, max_running: u64) -> bool {
        let at_work = self.slots_taken - self.slots_lent;
        (at_work as u64) < max_running && (self.slots_taken as u64) < max_running.saturating_mul(2)
    }

    /// Brings this parent's entries in `ready` up to date.
    pub fn update_ready(&mut self, max_running: u64, ready: &mut ReadyToStart) {
        let has_room = self.has_room(max_running);
        for queue in &mut self.queues {
            let head = if has_room { queue.head() } else { None };
            if head == queue.listed {
                continue;
            }
            let heads = ready.0.entry(queue.name.clone()).or_default();
            if let Some(old) = queue.listed {
                heads.remove(&old);
            }
            if let Some(new) = head {
                heads.insert(new);
            }
            queue.listed = head;
        }
        self.queues.retain(|queue| !queue.by_ticket.is_empty());
    }
}

impl NamedQueue {
    fn head(&self) -> Option<Head> {
        let (&ticket, &agent) = self.by_ticket.first_key_value()?;
        Some(Head { ticket, agent })
    }
}

impl ReadyToStart {
    /// The agent with the lowest ticket, among the queues whose names pass `can_run`.
    pub fn next(&self, can_run: impl Fn(&str) -> bool) -> Option<Index> {
        let runnable = self.0.iter().filter(|(name, heads)| !heads.is_empty() && can_run(name));
        let first = runnable.filter_map(|(_, heads)| heads.first()).min()?;
        Some(first.agent)
    }

    pub fn queue_names(&self) -> impl Iterator<Item = &Text> {
        self.0.iter().filter(|(_, heads)| !heads.is_empty()).map(|(name, _)| name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_ticket_has_the_rank_above_the_position() {
        assert_eq!(ticket(i16::MAX, 5), 5);
        assert_eq!(ticket(0, 5), 0x7fff_0000_0000_0005);
        assert_eq!(ticket(i16::MIN, 5), 0xffff_0000_0000_0005);
    }

    #[test]
    fn a_queue_that_has_emptied_is_dropped() {
        let mut queue = ChildQueue::default();
        let mut ready = ReadyToStart::default();
        queue.join(&"a".into(), 1, Index(1));
        queue.update_ready(1, &mut ready);
        queue.leave(&"a".into(), 1);
        queue.update_ready(1, &mut ready);
        assert_eq!(queue, ChildQueue::default());
        assert_eq!(ready.queue_names().count(), 0);
    }
}
