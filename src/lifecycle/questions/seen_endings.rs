//! An onlooker's cursor over the endings of the root's children.
//!
//! If the root has a runner, its inbox is that runner's. A host that took an ending from the inbox would leave the
//! runner nothing to wake for. So such a host only looks on. It keeps a cursor of its own, and sends it with each wait.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::lifecycle::state::{Index, TreeState};

/// The ids of the endings that an onlooker has been shown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct SeenEndings {
    /// Every ending up to this id is seen.
    through: u64,
    /// These endings were seen out of order.
    later: BTreeSet<u64>,
}

impl SeenEndings {
    /// The cursor of a host that comes now. The host has yet to see what the runner has yet to see.
    pub(in crate::lifecycle) fn like_the_runners(state: &TreeState) -> Self {
        let through = match state[Index::ROOT].oldest_unread_ending() {
            Some(id) => id - 1,
            None => state.position,
        };
        Self { through, later: BTreeSet::new() }
    }

    /// Whether every ending with this id or a lower one is seen.
    pub(in crate::lifecycle) fn covers(&self, id: u64) -> bool {
        id <= self.through
    }

    /// The id and the child of each last ending that is not seen, oldest first.
    pub(in crate::lifecycle) fn unseen<'a>(&'a self, state: &'a TreeState) -> impl Iterator<Item = (u64, Index)> + 'a {
        let endings = state.last_endings.range(self.through.saturating_add(1)..);
        endings.filter(|(id, _)| !self.later.contains(id)).map(|(&id, &child)| (id, child))
    }

    /// The cursor after these endings have been shown.
    pub(in crate::lifecycle) fn with(&self, shown: impl IntoIterator<Item = u64>, state: &TreeState) -> Self {
        let mut seen = self.clone();
        seen.later.extend(shown);
        let oldest_unseen = seen.unseen(state).next();
        seen.move_to(match oldest_unseen {
            Some((id, _)) => id - 1,
            None => state.position,
        });
        seen
    }

    /// Adds what another call of the same host was shown.
    pub fn merge(&mut self, other: Self) {
        self.later.extend(other.later);
        self.move_to(self.through.max(other.through));
    }

    fn move_to(&mut self, through: u64) {
        self.through = through;
        self.later = self.later.split_off(&through.saturating_add(1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cursor_covers_only_the_ids_below_which_nothing_is_unseen() {
        let seen = SeenEndings { through: 5, later: BTreeSet::from([7]) };
        assert_eq!([4, 5, 6, 7].map(|id| seen.covers(id)), [true, true, false, false]);
    }
}
