//! The items of an inbox, and what is remembered of the calls that took them.
//!
//! An item's id is the position of the record that brought it. An item leaves the inbox once, in a *delivery*. A call
//! can be lost on its way back to the caller, so a delivery is remembered, and a repeat of the call is given the same.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::Index;
use crate::lifecycle::values::{Ending, Message};

/// How many of an agent's deliveries can be given again by their receipt.
const RECEIPTS_KEPT: usize = 64;
/// How many children are remembered as the last whose endings were delivered.
const LATEST_KEPT: usize = 10;

/// One item of an inbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum InboxItem {
    Message(Message),
    /// An ending is put into words only when it is read as a message.
    Ending(ChildEnding),
}

/// The end of a child's turn, as an item of its parent's inbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ChildEnding {
    pub id: u64,
    pub child: Index,
    pub ending: Ending,
}

impl InboxItem {
    pub fn as_ending(&self) -> Option<&ChildEnding> {
        match self {
            Self::Message(_) => None,
            Self::Ending(ending) => Some(ending),
        }
    }
}

impl ChildEnding {
    /// A copy without a long output, for where the ending is never read as a message.
    pub fn lean(&self) -> Self {
        Self { id: self.id, child: self.child, ending: self.ending.lean() }
    }
}

/// An agent's latest deliveries. Those that must last for a whole turn are kept in its `OpenTurn`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Deliveries {
    /// Newest first.
    by_receipt: VecDeque<Delivery>,
    /// The children whose endings were delivered last, newest first. An MCP host has no receipts, so it is shown these
    /// when a wait has nothing new.
    latest_children: VecDeque<Index>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Delivery {
    receipt: u64,
    items: Vec<InboxItem>,
}

impl Deliveries {
    pub fn remember(&mut self, receipt: u64, items: Vec<InboxItem>) {
        self.by_receipt.truncate(RECEIPTS_KEPT - 1);
        self.by_receipt.push_front(Delivery { receipt, items });
    }

    /// What the call with this receipt was given.
    pub fn under(&self, receipt: u64) -> Option<&[InboxItem]> {
        let delivery = self.by_receipt.iter().find(|delivery| delivery.receipt == receipt)?;
        Some(&delivery.items)
    }

    pub fn forget_receipts(&mut self) {
        self.by_receipt = VecDeque::new();
    }

    /// The children whose endings a receipt can give again.
    pub fn children_under_receipts(&self) -> impl Iterator<Item = Index> {
        let items = self.by_receipt.iter().flat_map(|delivery| &delivery.items);
        items.filter_map(InboxItem::as_ending).map(|ending| ending.child)
    }

    pub fn note_latest(&mut self, child: Index) {
        if self.latest_children.contains(&child) {
            self.latest_children.retain(|&other| other != child);
        }
        self.latest_children.truncate(LATEST_KEPT - 1);
        self.latest_children.push_front(child);
    }

    pub fn latest_children(&self) -> impl Iterator<Item = Index> {
        self.latest_children.iter().copied()
    }
}
