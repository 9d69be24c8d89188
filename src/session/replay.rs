//! What a repeated attempt is given again: the messages and endings that the lost one had taken.

use std::collections::VecDeque;

use parking_lot::Mutex;

use crate::{
    Child, Message,
    lifecycle::{Selection, TurnRequest},
    store::outputs::{Outputs, Place, place_of},
};

/// Each item is given once, and before anything new of its kind.
pub(crate) struct Replay {
    messages: Mutex<VecDeque<Message>>,
    endings: Mutex<VecDeque<Child>>,
}

impl Replay {
    /// The request's first message is the turn's own input, and is not replayed.
    pub fn take_from(request: &mut TurnRequest) -> Self {
        let messages = request.input.iter().skip(1).cloned().collect();
        Self { messages: Mutex::new(messages), endings: Mutex::new(std::mem::take(&mut request.endings).into()) }
    }

    pub fn has_messages(&self) -> bool {
        !self.messages.lock().is_empty()
    }

    pub fn next_message(&self) -> Option<Message> {
        self.messages.lock().pop_front()
    }

    /// All the messages to replay, and then the `new` ones.
    pub fn before(&self, new: Vec<Message>) -> Vec<Message> {
        self.messages.lock().drain(..).chain(new).collect()
    }

    /// Has these be given again next, since the step that took them has not got its value.
    pub fn give_again(&self, messages: Vec<Message>, endings: Vec<Child>) {
        for message in messages.into_iter().rev() {
            self.messages.lock().push_front(message);
        }
        for ending in endings.into_iter().rev() {
            self.endings.lock().push_front(ending);
        }
    }

    pub fn next_ending(&self) -> Option<Child> {
        self.endings.lock().pop_front()
    }

    /// Where the long outputs of the next `count` endings are.
    pub fn places(&self, count: usize) -> Vec<Place> {
        self.endings.lock().iter().take(count).filter_map(place_of).collect()
    }

    pub fn fill(&self, count: usize, outputs: &Outputs) {
        for child in self.endings.lock().iter_mut().take(count) {
            outputs.fill(child);
        }
    }

    pub fn endings_left(&self) -> usize {
        self.endings.lock().len()
    }

    /// Adds at most `count` endings to what a wait selected.
    pub fn add_endings(&self, count: usize, selection: &mut Selection) {
        let mut endings = self.endings.lock();
        let again = count.min(endings.len());
        selection.more_endings += endings.len() - again;
        if again > 0 {
            selection.children.splice(..0, endings.drain(..again));
            // Ids grow in spawn order.
            selection.children.sort_by_key(Child::id);
        }
    }
}
