//! Pure: the order in which waiters get a gate's permits. The serde names here are a stored format.
//!
//! A higher priority goes first. Within one priority the trees take turns: a tree that gets a permit goes to the back.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::{Deserialize, Serialize};

use crate::{AgentId, Timestamp};

/// One worker's waiters of one tree and priority.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Want {
    pub tree: AgentId,
    pub priority: i16,
    /// How many waiters there are.
    pub count: u32,
    /// When the waiters began to wait, or when one of them last got a permit.
    pub since: Timestamp,
    /// Of two wants with the same `since`, the one with the lower `order` goes first.
    pub order: u64,
}

/// The wants of all workers at one gate.
pub(super) struct WaitingLine<'a> {
    /// A tree has one place for each priority, however many workers it is on. No list here is empty.
    trees: BTreeMap<Option<PlaceInLine>, Vec<WantInLine<'a>>>,
}

struct WantInLine<'a> {
    want: &'a mut Want,
    is_ours: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct TreeAndPriority {
    tree: AgentId,
    priority: i16,
}

/// The fields are compared from the top, and the lowest place is served first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PlaceInLine {
    priority: Reverse<i16>,
    since: Timestamp,
    order: u64,
    tree: AgentId,
}

impl<'a> WaitingLine<'a> {
    /// `ours` are the wants of the worker that is updating the gate, and `theirs` are those of the other workers.
    pub fn new(ours: &'a mut [Want], theirs: &'a mut [Want]) -> Self {
        let ours = ours.iter_mut().map(|want| WantInLine { want, is_ours: true });
        let theirs = theirs.iter_mut().map(|want| WantInLine { want, is_ours: false });

        let mut by_tree: BTreeMap<TreeAndPriority, Vec<WantInLine<'a>>> = BTreeMap::new();
        for entry in ours.chain(theirs) {
            let key = TreeAndPriority { tree: entry.want.tree, priority: entry.want.priority };
            by_tree.entry(key).or_default().push(entry);
        }
        Self { trees: by_tree.into_values().map(|wants| (place_of_tree(&wants), wants)).collect() }
    }

    /// Gives out `free` permits, and updates each want that gets one. `next_order` is above the `order` of our wants.
    ///
    /// The result has one of our wants for each permit that falls to us. The permits that fall to another worker are left
    /// for that worker to take.
    pub fn serve(mut self, mut free: u32, now: Timestamp, mut next_order: u64) -> Vec<Want> {
        let mut granted = Vec::new();
        while free > 0 {
            let Some((_, mut wants)) = self.trees.pop_first() else { break };
            let unserved = wants.iter_mut().filter(|entry| entry.want.count > 0);
            let Some(oldest) = unserved.min_by_key(|entry| (entry.want.since, entry.want.order)) else {
                // The tree has no waiter left, so it leaves the line.
                continue;
            };

            oldest.want.count -= 1;
            oldest.want.since = now;
            oldest.want.order = next_order;
            if oldest.is_ours {
                granted.push(*oldest.want);
            }
            free -= 1;
            next_order += 1;
            self.trees.insert(place_of_tree(&wants), wants);
        }
        granted
    }
}

/// A tree stands where the last of its wants does, so a permit on any worker sends the whole tree to the back.
fn place_of_tree(wants: &[WantInLine<'_>]) -> Option<PlaceInLine> {
    wants.iter().map(|entry| place_of_want(entry.want)).max()
}

fn place_of_want(want: &Want) -> PlaceInLine {
    PlaceInLine { priority: Reverse(want.priority), since: want.since, order: want.order, tree: want.tree }
}
