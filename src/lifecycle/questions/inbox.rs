//! What is in an agent's inbox.

use crate::{
    Message, Source,
    lifecycle::state::{ChildEnding, InboxItem, Index, TreeState},
};

impl TreeState {
    /// The unread message or ending with this id.
    pub(in crate::lifecycle) fn unread_item(&self, agent: Index, id: u64) -> Option<InboxItem> {
        let messages = &self[agent].messages;
        if let Ok(place) = messages.binary_search_by_key(&id, Message::id) {
            return messages.get(place).cloned().map(InboxItem::Message);
        }
        self.unread_ending(agent, id).map(InboxItem::Ending)
    }

    pub(in crate::lifecycle) fn unread_ending(&self, parent: Index, id: u64) -> Option<ChildEnding> {
        let family = self[parent].family()?;
        let unread = family.unread_endings.get(&id)?;
        let ending = family.earlier_endings.get(unread).or(self[unread.child].last_ending.as_ref())?;
        Some(ChildEnding { id, child: unread.child, ending: ending.clone() })
    }

    /// The item as a runner reads it. An ending becomes a notice in words.
    pub(in crate::lifecycle) fn as_message(&self, item: &InboxItem) -> Message {
        match item {
            InboxItem::Message(message) => message.clone(),
            InboxItem::Ending(ChildEnding { id, child, ending }) => {
                let child = self[*child].id;
                Message { id: *id, source: Source::Ending(child), text: ending.notice(child) }
            }
        }
    }

    /// The children at rest whose last ending is unread, oldest ending first. Such a child is always loaded.
    pub(in crate::lifecycle) fn children_with_unread_ending(&self, parent: Index) -> impl Iterator<Item = Index> {
        let is_last_ending = |&(id, child): &(u64, Index)| {
            let Some(child) = self.agents.if_loaded(child) else { return false };
            child.rests_with_unread_ending() && child.status_position == id
        };
        self[parent].unread_endings().filter(is_last_ending).map(|(_, child)| child)
    }
}
