//! The parts of a snapshot, as the store keeps them.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    /// The tree's own counts and indexes, and a checksum of each other part.
    Head,
    /// Agents that are neighbours in spawn order.
    Agents(u32),
    /// Used keys whose hashes are neighbours.
    Keys(u32),
}

/// A part that must be loaded, with the checksum that its bytes must have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Wanted {
    pub part: Part,
    pub(in crate::lifecycle) checksum: u32,
}

/// A part on its way to the store.
#[derive(Clone, Debug)]
pub(crate) struct Stored {
    pub part: Part,
    pub body: Vec<u8>,
}

impl Part {
    /// The number by which the store knows the part. Agents have the odd numbers, and keys the even ones.
    pub fn number(self) -> u64 {
        match self {
            Self::Head => 0,
            Self::Agents(number) => 1 + 2 * u64::from(number),
            Self::Keys(number) => 2 + 2 * u64::from(number),
        }
    }
}

impl Stored {
    pub(in crate::lifecycle) fn new(part: Part, content: &impl Serialize) -> Self {
        // Nothing in a state can fail to serialize. If it did, the empty part would be found damaged.
        let mut body = serde_json::to_vec(content).unwrap_or_default();
        body.shrink_to_fit();
        Self { part, body }
    }

    pub(super) fn checksum(&self) -> u32 {
        crc32fast::hash(&self.body)
    }
}
