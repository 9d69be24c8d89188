//! What an agent has as a parent, and finding its children.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops::Range,
};

use serde::{Deserialize, Serialize};

use super::{
    Ending, Status, TreeState,
    agent::{Agent, InboxItem, Index},
    queue::Seats,
};
use crate::{Timestamp, TurnId, Usage};

/// None of it grows with the children that have ended and been delivered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Family {
    /// The shelves that its children are on, in order.
    pub shelves: Vec<Range<u32>>,
    pub working: BTreeSet<Index>,
    pub composed_working: usize,
    /// Children that are at rest and whose last ending is in `notices`.
    pub unreported: usize,
    pub children: Tally,
    /// With the children.
    pub descendants: Tally,
    /// What its descendants have used.
    pub usage: Usage,
    /// When a child last got a status other than that of waiting for a slot.
    pub moved: Timestamp,
    /// Unread endings by position. With the agent's messages they make up its inbox.
    pub notices: BTreeMap<u64, (Index, TurnId)>,
    /// Those of them that are no longer their child's `last`.
    #[serde(with = "crate::json::pairs")]
    pub superseded: BTreeMap<(Index, TurnId), Ending>,
    pub seats: Seats,
    /// The children whose endings it was given last, newest first.
    pub last_delivered: VecDeque<Index>,
    /// Once it has a child, the numbers in its journal among which all its notes and its conversation are. The records of
    /// its children are between them.
    pub saved: Vec<Range<u64>>,
    /// What its latest consuming calls were given, by receipt.
    pub receipts: VecDeque<(u64, Vec<InboxItem>)>,
}

/// How many agents have each status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally([u32; 8]);

impl Tally {
    pub fn counts(self) -> impl Iterator<Item = (Status, usize)> {
        Status::ALL.into_iter().map(move |status| (status, self.0[status as usize] as usize))
    }

    pub fn has(self, status: Status) -> bool {
        self.0[status as usize] > 0
    }

    /// An agent has got a status. A new one had none before.
    pub(super) fn change(&mut self, before: Option<Status>, after: Option<Status>) {
        if let Some(before) = before {
            self.0[before as usize] -= 1;
        }
        if let Some(after) = after {
            self.0[after as usize] += 1;
        }
    }
}

impl Agent {
    pub fn family(&self) -> Option<&Family> {
        self.family.as_deref()
    }

    pub fn has_children(&self) -> bool {
        self.family().is_some_and(|family| !family.shelves.is_empty())
    }

    pub(super) fn child_count(&self) -> usize {
        self.family.iter().flat_map(|family| family.children.counts()).map(|(_, count)| count).sum()
    }

    /// Those that are queued or running, in spawn order.
    pub fn working_ones(&self) -> impl DoubleEndedIterator<Item = Index> {
        self.family.iter().flat_map(|family| &family.working).copied()
    }

    pub(super) fn has_open_descendants(&self) -> bool {
        let mut counts = self.family.iter().flat_map(|family| family.descendants.counts());
        counts.any(|(status, count)| count > 0 && !status.is_final())
    }

    pub(super) fn add_child(&mut self, child: Index) {
        if !self.has_children() {
            self.family_mut().saved = self.saved_stretches();
        }
        let shelves = &mut self.family_mut().shelves;
        let shelf = child.shelf();
        match shelves.last_mut() {
            Some(last) if shelf <= last.end => last.end = shelf + 1,
            _ => shelves.push(shelf..shelf + 1),
        }
    }
}

impl TreeState {
    pub(super) fn shelves_of_children(&self, parent: Index) -> impl DoubleEndedIterator<Item = u32> {
        self[parent].family.iter().flat_map(|family| &family.shelves).flat_map(Range::clone)
    }

    pub(super) fn children_on(&self, shelf: u32, parent: Index) -> impl DoubleEndedIterator<Item = Index> {
        self.agents.on(shelf).filter(move |(_, agent)| agent.parent == Some(parent)).map(|(child, _)| child)
    }

    /// The children that are in memory, in spawn order. All that are alive, or have something alive below, are.
    pub(crate) fn children_here(&self, parent: Index) -> impl DoubleEndedIterator<Item = Index> {
        self.shelves_of_children(parent).flat_map(move |shelf| self.children_on(shelf, parent))
    }

    /// All the children, in spawn order. Their shelves must be here, as far as this is read.
    pub(super) fn all_children(&self, parent: Index) -> impl DoubleEndedIterator<Item = Index> {
        self.shelves_of_children(parent).flat_map(move |shelf| {
            if !self.agents.is_here(shelf) {
                self.agents.note_miss();
            }
            self.children_on(shelf, parent)
        })
    }

    /// The children at rest whose last ending is unread, oldest ending first. One that is away has none.
    pub(super) fn unreported_of(&self, parent: Index) -> impl Iterator<Item = Index> {
        let is_last = |&(position, child): &(u64, Index)| {
            self.agents.if_here(child).is_some_and(|it| it.unreported && !it.is_working() && it.mark == position)
        };
        self[parent].notices().filter(is_last).map(|(_, child)| child)
    }

    pub(super) fn for_each_ancestor(&mut self, of: Index, mut change: impl FnMut(&mut Family)) {
        let mut next = self[of].parent;
        while let Some(ancestor) = next.map(|index| self.agent_mut(index)) {
            change(ancestor.family_mut());
            next = ancestor.parent;
        }
    }
}
