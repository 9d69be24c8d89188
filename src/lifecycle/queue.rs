//! Who starts next.
//!
//! Each parent keeps one lane per runner, ordered by ticket, so that a type which a worker cannot run does not hold
//! up the others. The head of each lane whose parent has room is listed for the tree. Finding the next turn then
//! costs the same however many agents are queued.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::agent::Index;
use crate::Text;

/// A place in a lane; the lowest goes first. It is the priority, reversed, above 48 bits of a record's position.
pub(crate) fn ticket(priority: i16, position: u64) -> u64 {
    u64::from(priority.abs_diff(i16::MAX)) << 48 | position
}

/// One parent's slots, and the children that wait for them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Seats {
    pub taken: usize,
    lanes: Vec<Lane>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Lane {
    runner: Text,
    tickets: BTreeMap<u64, Index>,
    listed: Option<(u64, Index)>,
}

/// The lane heads that could start now, by runner.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ready(BTreeMap<Text, BTreeSet<(u64, Index)>>);

impl Seats {
    pub fn join(&mut self, runner: &Text, ticket: u64, agent: Index) {
        if let Some(queue_name) = self.lanes.iter_mut().find(|queue_name| queue_name.runner == *runner) {
            queue_name.tickets.insert(ticket, agent);
        } else {
            self.lanes.push(Lane { runner: runner.clone(), tickets: BTreeMap::from([(ticket, agent)]), listed: None });
        }
    }

    pub fn leave(&mut self, runner: &Text, ticket: u64) {
        if let Some(queue_name) = self.lanes.iter_mut().find(|queue_name| queue_name.runner == *runner) {
            queue_name.tickets.remove(&ticket);
        }
    }

    pub fn waiting(&self) -> usize {
        self.lanes.iter().map(|queue_name| queue_name.tickets.len()).sum()
    }

    /// Brings this parent's entries in `ready` up to date.
    pub fn relist(&mut self, cap: u64, ready: &mut Ready) {
        let has_room = (self.taken as u64) < cap;
        for queue_name in &mut self.lanes {
            let head =
                queue_name.tickets.first_key_value().filter(|_| has_room).map(|(&ticket, &agent)| (ticket, agent));
            if head != queue_name.listed {
                let heads = ready.0.entry(queue_name.runner.clone()).or_default();
                if let Some(old) = std::mem::replace(&mut queue_name.listed, head) {
                    heads.remove(&old);
                }
                heads.extend(head);
            }
        }
        self.lanes.retain(|queue_name| !queue_name.tickets.is_empty());
    }
}

impl Ready {
    /// The agent with the lowest ticket, among those whose runner passes `can_run`.
    pub fn next(&self, can_run: impl Fn(&str) -> bool) -> Option<Index> {
        let heads = self.0.iter().filter_map(|(runner, heads)| heads.first().filter(|_| can_run(runner)));
        heads.min().map(|&(_, agent)| agent)
    }

    pub fn runners(&self) -> impl Iterator<Item = &Text> {
        self.0.iter().filter(|(_, heads)| !heads.is_empty()).map(|(runner, _)| runner)
    }
}
