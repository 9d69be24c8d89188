//! The parts of a snapshot, as the store keeps them.

use serde::Serialize;

use super::{agent::Agent, keys::KeyEntry};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    /// All that is on no shelf, and the label of each shelf.
    Head,
    Agents(u32),
    Keys(u32),
}

/// A part that is away, and what its bytes must add up to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Wanted {
    pub part: Part,
    pub(super) checksum: u32,
}

/// A part on its way to the store.
#[derive(Clone, Debug)]
pub(crate) struct Stored {
    pub part: Part,
    pub body: Vec<u8>,
}

/// A part on its way back.
pub(crate) enum Loaded {
    Agents { shelf: u32, agents: Vec<Agent> },
    Keys(Vec<KeyEntry>),
}

impl Part {
    /// What the store knows it by.
    pub fn number(self) -> u64 {
        match self {
            Self::Head => 0,
            Self::Agents(shelf) => 1 + 2 * u64::from(shelf),
            Self::Keys(shelf) => 2 + 2 * u64::from(shelf),
        }
    }
}

impl Stored {
    pub(super) fn new(part: Part, content: &impl Serialize) -> Self {
        // Nothing in a state can fail to serialize. If it did, the empty part would be found damaged.
        let mut body = serde_json::to_vec(content).unwrap_or_default();
        body.shrink_to_fit();
        Self { part, body }
    }

    pub(super) fn checksum(&self) -> u32 {
        crc32fast::hash(&self.body)
    }
}

impl Wanted {
    /// `None` if these bytes are damaged, or are of another snapshot.
    pub fn decode(self, body: &[u8]) -> Option<Loaded> {
        let json = str::from_utf8(body).ok().filter(|_| crc32fast::hash(body) == self.checksum)?;
        match self.part {
            Part::Head => None,
            Part::Agents(shelf) => Some(Loaded::Agents { shelf, agents: serde_json::from_str(json).ok()? }),
            Part::Keys(_) => serde_json::from_str(json).ok().map(Loaded::Keys),
        }
    }
}
