//! What an agent holds as a parent.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use serde::{Deserialize, Serialize};

use super::{ChildQueue, Index, deliveries::Deliveries};
use crate::{
    Timestamp, TurnId, Usage,
    lifecycle::values::{Ending, Status},
};

/// Nothing in a family grows with the children that have ended and whose endings are delivered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Family {
    /// The numbers of the snapshot parts that have the children, in order.
    pub parts: Vec<Range<u32>>,
    /// The children that are queued or running.
    pub working: BTreeSet<Index>,
    /// How many of those were composed from a brief.
    pub composed_working: usize,
    pub children: StatusCounts,
    /// These counts include the children.
    pub descendants: StatusCounts,
    /// What the descendants have used.
    pub usage: Usage,
    pub queue: ChildQueue,
    /// When a child last got a status other than that of waiting for a slot.
    pub last_moved: Timestamp,

    /// The children's unread endings by id. With the agent's messages they make up its inbox.
    pub unread_endings: BTreeMap<u64, UnreadEnding>,
    /// A child keeps only its last ending. So its earlier endings are kept here while they are unread.
    #[serde(with = "crate::json::pairs")]
    pub earlier_endings: BTreeMap<UnreadEnding, Ending>,
    /// How many children are at rest with their last ending unread.
    pub children_with_unread_ending: usize,
    pub deliveries: Deliveries,

    /// The stretches of the agent's journal that have its notes and its transcript. Its children's records lie between
    /// them. This is kept only once the agent has a child.
    pub entry_stretches: Vec<Range<u64>>,
}

/// Names the end of one turn of a child.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct UnreadEnding {
    pub child: Index,
    pub turn: TurnId,
}

/// How many agents have each status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StatusCounts([u32; Status::ALL.len()]);

impl StatusCounts {
    pub fn counts(self) -> impl Iterator<Item = (Status, usize)> {
        Status::ALL.into_iter().map(move |status| (status, self.0[status as usize] as usize))
    }

    pub fn has(self, status: Status) -> bool {
        self.0[status as usize] > 0
    }

    /// Moves one agent from one count to another. `None` means that the agent is not counted.
    pub(in crate::lifecycle) fn change(&mut self, before: Option<Status>, after: Option<Status>) {
        if let Some(before) = before {
            self.0[before as usize] -= 1;
        }
        if let Some(after) = after {
            self.0[after as usize] += 1;
        }
    }
}
