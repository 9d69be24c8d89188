//! The cap on one Runtime's working turns, and the line of trees that wait for a slot under it.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::session::{TreeHandle, TreeMessage};

pub(super) struct Capacity {
    limit: Option<usize>,
    /// Nothing else is locked while this is held.
    book: Mutex<Book>,
    /// Rings when slots are free that no tree of ours wants.
    pub spare: Notify,
}

#[derive(Default)]
struct Book {
    /// The sum of all shares. It can pass the limit, since a turn that is back from a wait does not queue.
    used: usize,
    /// Only the first may take free slots, so a busy tree cannot keep one by always being there when it is freed.
    line: VecDeque<TreeHandle>,
}

/// Some of the capacity. Dropping it frees it.
pub(super) struct Share {
    capacity: Arc<Capacity>,
    slots: usize,
    is_in_line: bool,
}

impl Capacity {
    pub fn new(limit: Option<usize>) -> Self {
        Self { limit, book: Mutex::default(), spare: Notify::new() }
    }

    pub fn limit(&self) -> Option<usize> {
        self.limit
    }

    #[cfg(test)]
    pub fn used(&self) -> usize {
        self.book.lock().used
    }

    pub fn empty_share(self: &Arc<Self>) -> Share {
        Share { capacity: self.clone(), slots: 0, is_in_line: false }
    }

    /// One in `parts` of the slots that no tree of ours wants, if there are any.
    pub fn take_spare(self: &Arc<Self>, parts: usize) -> Option<Share> {
        let mut book = self.book.lock();
        let slots = self.limit?.saturating_sub(book.used).div_ceil(parts.max(1));
        if slots == 0 || !book.line.is_empty() {
            return None;
        }
        book.used += slots;
        Some(Share { capacity: self.clone(), slots, is_in_line: false })
    }

    fn offer_free_slots(&self, book: &Book) {
        if self.limit.is_some_and(|limit| book.used < limit) {
            match book.line.front() {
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

    /// Before a decision: keeps `in_use` slots, and borrows the free ones if no other tree is ahead. Gives how many.
    pub fn borrow_free(&mut self, in_use: usize, tree: &TreeHandle) -> usize {
        let Some(limit) = self.capacity.limit else { return usize::MAX };
        let mut book = self.capacity.book.lock();
        let others = book.used - self.slots;
        let is_first = book.line.front().is_none_or(|first| first.root() == tree.root());
        let free = if is_first { limit.saturating_sub(others + in_use) } else { 0 };
        if free > 0 && self.is_in_line {
            book.line.pop_front();
            self.is_in_line = false;
        }
        self.slots = in_use + free;
        book.used = others + self.slots;
        free
    }

    /// After a decision: gives back all but `in_use` slots, and waits in line if the tree `wants_more`.
    pub fn keep(&mut self, in_use: usize, wants_more: bool, tree: &TreeHandle) {
        if self.capacity.limit.is_none() {
            return;
        }
        let mut book = self.capacity.book.lock();

        book.used = book.used - self.slots + in_use;
        match (self.is_in_line, wants_more) {
            (false, true) => book.line.push_back(tree.clone()),
            (true, false) => book.line.retain(|waiting| waiting.root() != tree.root()),
            _ => {}
        }
        (self.slots, self.is_in_line) = (in_use, wants_more);
        self.capacity.offer_free_slots(&book);
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut book = self.capacity.book.lock();
        book.used -= self.slots;
        // A tree in line holds its own handle, so it ends only with the whole Runtime.
        if self.is_in_line {
            book.line.clear();
        }
        self.capacity.offer_free_slots(&book);
    }
}
