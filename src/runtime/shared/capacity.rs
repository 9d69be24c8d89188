//! The cap on one Runtime's working turns, and the line of trees that wait for a slot under it.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::session::{TreeHandle, TreeMessage};

/// The free slots of a Runtime that has no cap. No tree can start this many turns.
const UNLIMITED_SLOTS: usize = usize::MAX;

pub(crate) struct Capacity {
    limit: Option<usize>,
    /// Nothing else is locked while this lock is held.
    state: Mutex<CapacityState>,
    /// This is notified when slots are free that no tree of this Runtime wants.
    pub spare: Notify,
}

#[derive(Default)]
struct CapacityState {
    /// The sum of all shares. It can pass the limit, since a turn that is back from a wait does not queue.
    used: usize,
    /// The trees that wait for a slot. Only the first may take free slots, so that a busy tree cannot keep a slot by
    /// always being there when it is freed.
    line: VecDeque<TreeHandle>,
}

/// Some slots of the capacity. Dropping the share frees them.
pub(crate) struct Share {
    capacity: Arc<Capacity>,
    slots: usize,
    is_in_line: bool,
}

impl Capacity {
    pub fn new(limit: Option<usize>) -> Self {
        Self { limit, state: Mutex::default(), spare: Notify::new() }
    }

    pub fn limit(&self) -> Option<usize> {
        self.limit
    }

    #[cfg(test)]
    pub fn used(&self) -> usize {
        self.state.lock().used
    }

    pub fn empty_share(self: &Arc<Self>) -> Share {
        Share { capacity: self.clone(), slots: 0, is_in_line: false }
    }

    /// Divides the slots that no tree of this Runtime wants into `parts`, and takes one part, if there are such slots.
    pub fn take_spare(self: &Arc<Self>, parts: usize) -> Option<Share> {
        let mut state = self.state.lock();
        let free = self.limit?.saturating_sub(state.used);
        let slots = free.div_ceil(parts.max(1));
        if slots == 0 || !state.line.is_empty() {
            return None;
        }
        state.used += slots;
        Some(Share { capacity: self.clone(), slots, is_in_line: false })
    }

    fn offer_free_slots(&self, state: &CapacityState) {
        if self.limit.is_some_and(|limit| state.used < limit) {
            match state.line.front() {
                Some(first) => first.send(TreeMessage::SlotFreed),
                None => self.spare.notify_one(),
            }
        }
    }
}

impl Share {
    pub fn slots(&self) -> usize {
        self.slots
    }

    /// Keeps `in_use` slots, and borrows the free ones for a decision if no other tree is ahead in line. Gives how many
    /// more turns the tree may start.
    pub fn borrow_free(&mut self, in_use: usize, tree: &TreeHandle) -> usize {
        let Some(limit) = self.capacity.limit else { return UNLIMITED_SLOTS };
        let mut state = self.capacity.state.lock();
        let used_by_others = state.used - self.slots;
        let is_first = state.line.front().is_none_or(|first| first.root() == tree.root());
        let free = if is_first { limit.saturating_sub(used_by_others + in_use) } else { 0 };
        if free > 0 && self.is_in_line {
            state.line.pop_front();
            self.is_in_line = false;
        }
        self.slots = in_use + free;
        state.used = used_by_others + self.slots;
        free
    }

    /// Gives back all but `in_use` slots after a decision. If the tree `wants_more`, it waits in line.
    pub fn keep(&mut self, in_use: usize, wants_more: bool, tree: &TreeHandle) {
        if self.capacity.limit.is_none() {
            return;
        }
        let mut state = self.capacity.state.lock();
        state.used = state.used - self.slots + in_use;
        if wants_more && !self.is_in_line {
            state.line.push_back(tree.clone());
        } else if !wants_more && self.is_in_line {
            state.line.retain(|waiting| waiting.root() != tree.root());
        }
        self.slots = in_use;
        self.is_in_line = wants_more;
        self.capacity.offer_free_slots(&state);
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut state = self.capacity.state.lock();
        state.used -= self.slots;
        // A tree in line holds its own handle, so it ends only with the whole Runtime.
        if self.is_in_line {
            state.line.clear();
        }
        self.capacity.offer_free_slots(&state);
    }
}
