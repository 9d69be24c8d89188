//! A host's own view of the endings below a root that has a runner.
//!
//! The root's inbox is its runner's: a host that took an ending from it would leave the runner nothing to wake for.
//! So the host remembers what it has been shown, and sends that along with each wait.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{TreeState, agent::Index};

/// The endings that a host has been shown, by position.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct View {
    /// All up to here.
    through: u64,
    /// And these later ones.
    later: BTreeSet<u64>,
}

impl View {
    /// The view of a host that comes now: it has yet to see what the runner has yet to see.
    pub(super) fn from_now(state: &TreeState) -> Self {
        let oldest_unread = state[Index::ROOT].notices().next();
        Self { through: oldest_unread.map_or(state.position, |(position, _)| position - 1), later: BTreeSet::new() }
    }

    /// Whether an ending at this position or before it may not have been shown.
    pub(super) fn may_lack(&self, position: u64) -> bool {
        position > self.through
    }

    /// The children whose last ending has not been shown, with its position, oldest first.
    pub(super) fn unseen<'a>(&'a self, state: &'a TreeState) -> impl Iterator<Item = (u64, Index)> + 'a {
        let endings = state.last_endings.range(self.through.saturating_add(1)..);
        endings.filter(|(position, _)| !self.later.contains(position)).map(|(&position, &child)| (position, child))
    }

    pub(super) fn with(mut self, shown: impl IntoIterator<Item = u64>, state: &TreeState) -> Self {
        self.later.extend(shown);
        let oldest_unseen = self.unseen(state).next();
        self.through = oldest_unseen.map_or(state.position, |(position, _)| position - 1);
        self.later = self.later.split_off(&self.through.saturating_add(1));
        self
    }

    /// Adds what another call of the same host was shown.
    pub fn merge(&mut self, other: Self) {
        self.through = self.through.max(other.through);
        self.later.extend(other.later);
        self.later = self.later.split_off(&self.through.saturating_add(1));
    }
}
