//! How the core names an agent.

use serde::{Deserialize, Serialize};

/// How many agents share a part of the snapshot. The trees of the property tests are small, and must have many parts.
pub(crate) const AGENTS_PER_PART: u32 = if cfg!(test) { 2 } else { 256 };

/// An agent's place in spawn order. The root is first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Index(pub u32);

impl Index {
    pub const ROOT: Self = Self(0);

    /// The number of the snapshot part that has this agent.
    pub(in crate::lifecycle) fn part(self) -> u32 {
        self.0 / AGENTS_PER_PART
    }

    pub(super) fn place_in_part(self) -> usize {
        (self.0 % AGENTS_PER_PART) as usize
    }
}
