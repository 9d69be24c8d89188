//! Items come into an inbox, and leave it in deliveries.

use std::collections::VecDeque;

use super::{Applied, NOT_IN_INBOX};
use crate::{
    Message, Status, Text,
    lifecycle::state::{ChildEnding, InboxItem, Index, KeyHash, KeyUse, TreeState, send_fingerprint},
};

impl TreeState {
    pub(super) fn receive(&mut self, to: Index, message: Message) {
        self.unread_bytes += message.text.len() as u64;
        self.agent_mut(to).messages.push_back(message);
    }

    /// Puts a message that was taken back into the inbox, among the others by its age.
    pub(super) fn put_back_in_inbox(&mut self, to: Index, message: Message) {
        self.unread_bytes += message.text.len() as u64;
        let messages = &mut self.agent_mut(to).messages;
        let place = messages.partition_point(|other| other.id < message.id);
        messages.insert(place, message);
    }

    pub(super) fn use_send_key(&mut self, sender: Option<Index>, key: Option<&Text>, to: Index, text: &str) {
        if let Some(sender) = sender
            && let Some(key) = key
        {
            self.keys.insert(KeyHash::new(sender, key), KeyUse { fingerprint: send_fingerprint(to, text), to });
        }
    }

    /// Delivers items as input of the open turn.
    pub(super) fn take_as_input(&mut self, index: Index, ids: &[u64], receipt: Option<u64>) -> Applied {
        let mut items = Vec::new();
        for &id in ids {
            let item = self.remove_item(index, id).ok_or(NOT_IN_INBOX)?;
            self.note_if_setback(index, &item);
            let message = self.as_message(&item);
            self.agent_mut(index).open_turn.as_mut().ok_or(NOT_IN_INBOX)?.input.push(message);
            if receipt.is_some() {
                items.push(item);
            }
        }
        self.remember_delivery(index, receipt, items);
        Ok(())
    }

    /// Delivers items as the answer to a call. Only a call with a key or a receipt can be given them again.
    pub(super) fn deliver(&mut self, index: Index, ids: &[u64], key: Option<&Text>, receipt: Option<u64>) -> Applied {
        let mut items = Vec::new();
        for &id in ids {
            let item = self.remove_item(index, id).ok_or(NOT_IN_INBOX)?;
            if let Some(ending) = item.as_ending() {
                self.agent_mut(index).family_mut().deliveries.note_latest(ending.child);
            }
            if key.is_none() {
                self.note_if_setback(index, &item);
            }
            if key.is_some() || receipt.is_some() {
                items.push(item);
            }
        }
        if let Some(turn) = &mut self.agent_mut(index).open_turn {
            let endings = items.iter().filter_map(InboxItem::as_ending);
            if let Some(key) = key {
                turn.children_by_wait_key.insert(key.clone(), endings.map(|ending| ending.child).collect());
            } else {
                turn.endings.extend(endings.map(ChildEnding::lean));
            }
        }
        self.remember_delivery(index, receipt, items);
        Ok(())
    }

    fn remember_delivery(&mut self, index: Index, receipt: Option<u64>, items: Vec<InboxItem>) {
        if let Some(receipt) = receipt {
            self.agent_mut(index).family_mut().deliveries.remember(receipt, items);
        }
    }

    /// If the open turn fails before its next progress, a retry also retries the child whose failure it has just read.
    fn note_if_setback(&mut self, index: Index, item: &InboxItem) {
        if let Some(read) = item.as_ending()
            && read.ending.outcome != Status::Completed
            && let Some(details) = self.agent_mut(index).turn_details_mut()
        {
            details.setbacks.get_or_insert_default().endings.insert(read.id, read.child);
        }
    }

    fn remove_item(&mut self, index: Index, id: u64) -> Option<InboxItem> {
        match self.remove_message(index, id) {
            Some(message) => Some(InboxItem::Message(message)),
            None => self.remove_ending(index, id).map(InboxItem::Ending),
        }
    }

    pub(super) fn remove_message(&mut self, index: Index, id: u64) -> Option<Message> {
        let messages = &mut self.agent_mut(index).messages;
        let place = messages.binary_search_by_key(&id, Message::id).ok()?;
        let message = messages.remove(place)?;
        if messages.is_empty() {
            // Gives the memory back.
            *messages = VecDeque::new();
        }
        self.unread_bytes -= message.text.len() as u64;
        Some(message)
    }

    pub(super) fn remove_ending(&mut self, parent: Index, id: u64) -> Option<ChildEnding> {
        let family = self.agent_mut(parent).family.as_mut()?;
        let unread = family.unread_endings.remove(&id)?;
        let child = unread.child;
        if let Some(ending) = family.earlier_endings.remove(&unread) {
            return Some(ChildEnding { id, child, ending });
        }
        self.set_ending_unread(child, false);
        let last = self.agent_mut(child).last_ending.as_mut()?;
        let ending = last.clone();
        last.drop_long_output();
        Some(ChildEnding { id, child, ending })
    }

    /// The child is not the record's own agent, so its footprint is updated here.
    pub(super) fn set_ending_unread(&mut self, child: Index, is_unread: bool) {
        let before = self.footprint(child);
        self.agent_mut(child).is_ending_unread = is_unread;
        self.update_totals(child, before);
    }
}
