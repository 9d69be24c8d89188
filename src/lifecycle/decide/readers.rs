//! Who has seen which ending.
//!
//! Every ending has an id, which is its position in the history, and every reader has a cursor over those ids:
//!
//! | Reader | Its cursor | Reading moves it by |
//! |---|---|---|
//! | a turn, or a host | the agent's inbox, which holds what is unread | a record of the delivery |
//! | one of several hosts | its share of the root's inbox | the same |
//! | a host of a root that has a runner | its own `SeenEndings` | the new cursor in the reply |
//!
//! A recorded delivery is remembered under the call's receipt, and a call with the same receipt is given it again.
//! The rest of `decide` asks this file what a reader has not seen, and tells it what the reader is shown.

use super::decider::Decider;
use crate::{
    Message, Result, Text, WorkerId,
    lifecycle::{
        blocked::{Reader, Waiter},
        calls::{Receipt, Selection},
        events::Event,
        questions::SeenEndings,
        state::{ChildEnding, InboxItem, Index, TreeState},
    },
};

/// The children at rest whose last ending a reader has not seen, oldest ending first.
pub(super) struct Unseen<'a> {
    state: &'a TreeState,
    parent: Index,
    place: UnseenIn<'a>,
    /// Whether a child that is still at work may add to them.
    pub more_can_come: bool,
}

enum UnseenIn<'a> {
    Inbox,
    ShareOfInbox(Vec<Index>),
    Own(&'a SeenEndings),
}

impl Unseen<'_> {
    pub fn oldest(&self, most: usize) -> Vec<Index> {
        match &self.place {
            UnseenIn::Inbox => self.state.children_with_unread_ending(self.parent).take(most).collect(),
            UnseenIn::ShareOfInbox(children) => children.iter().copied().take(most).collect(),
            UnseenIn::Own(seen) => unseen_at_rest(self.state, seen).take(most).collect(),
        }
    }

    pub fn count(&self) -> usize {
        match &self.place {
            UnseenIn::Inbox => self.state[self.parent].family().map_or(0, |family| family.children_with_unread_ending),
            UnseenIn::ShareOfInbox(children) => children.len(),
            UnseenIn::Own(seen) => unseen_at_rest(self.state, seen).count(),
        }
    }

    /// This is asked at each ending, so it counts no further than it must.
    pub fn has_at_least(&self, count: usize) -> bool {
        match &self.place {
            UnseenIn::Inbox | UnseenIn::ShareOfInbox(_) => self.count() >= count,
            UnseenIn::Own(seen) => unseen_at_rest(self.state, seen).take(count).count() == count,
        }
    }
}

fn unseen_at_rest<'a>(state: &'a TreeState, seen: &'a SeenEndings) -> impl Iterator<Item = Index> + 'a {
    seen.unseen(state).map(|(_, child)| child).filter(|&child| !state[child].is_working())
}

/// What a reader has not seen.
impl Decider<'_> {
    pub(super) fn unseen<'a>(&'a self, waiter: &'a Waiter) -> Unseen<'a> {
        let parent = waiter.agent;
        let place = match &waiter.reader {
            Reader::SharingHost(host) if self.state.hosts.keys().any(|other| other != host) => {
                return self.share_of_host(parent, *host);
            }
            Reader::Turn(_) | Reader::Host | Reader::SharingHost(_) => UnseenIn::Inbox,
            Reader::Onlooker(seen) => UnseenIn::Own(seen),
        };
        Unseen { state: self.state, parent, place, more_can_come: self.state[parent].working_child_count() > 0 }
    }

    /// Each host gets the endings of its own children, and of children that have no host. A host with no such children
    /// left to hear from can also get another host's endings, unless that other host is waiting for them.
    fn share_of_host(&self, parent: Index, host: WorkerId) -> Unseen<'_> {
        let state = &*self.state;
        let share =
            |children, more_can_come| Unseen { state, parent, place: UnseenIn::ShareOfInbox(children), more_can_come };
        let is_own = |child: &Index| state[*child].host().is_none_or(|its_host| its_host == host);
        let (own, mut of_others): (Vec<Index>, Vec<Index>) =
            state.children_with_unread_ending(parent).partition(is_own);

        let has_own_at_work = state[parent].working_children().rev().any(|child| is_own(&child));
        if has_own_at_work || !own.is_empty() {
            return share(own, has_own_at_work);
        }
        of_others.retain(|&child| state[child].host().is_none_or(|other| !self.waiters.has_wait_of(parent, other)));
        share(of_others, state[parent].working_child_count() > 0)
    }

    /// Whether there is any ending that the reader has not seen, even one of a child that is at work again.
    pub(super) fn has_unseen_ending(&self, waiter: &Waiter) -> bool {
        match &waiter.reader {
            Reader::Onlooker(seen) => seen.unseen(self.state).next().is_some(),
            Reader::Turn(_) | Reader::Host | Reader::SharingHost(_) => {
                self.state[waiter.agent].oldest_unread_ending().is_some()
            }
        }
    }

    fn oldest_unseen_ending(&self, waiter: &Waiter) -> Option<ChildEnding> {
        match &waiter.reader {
            Reader::Onlooker(seen) => {
                let (id, child) = seen.unseen(self.state).next()?;
                Some(ChildEnding { id, child, ending: self.state[child].last_ending.clone()? })
            }
            Reader::Turn(_) | Reader::Host | Reader::SharingHost(_) => {
                let id = self.state[waiter.agent].oldest_unread_ending()?;
                self.state.unread_ending(waiter.agent, id)
            }
        }
    }

    /// The children whose endings an earlier call with this receipt was given.
    pub(super) fn children_delivered_under(&self, agent: Index, receipt: Receipt) -> Option<Vec<Index>> {
        let items = self.state[agent].delivered_under(receipt)?;
        Some(items.iter().filter_map(InboxItem::as_ending).map(|ending| ending.child).collect())
    }
}

/// Moving a reader's cursor.
impl Decider<'_> {
    /// While an agent's turn is open, its inbox is its runner's alone.
    pub(super) fn may_consume(&self, waiter: &Waiter) -> bool {
        waiter.run_id().is_some() || !self.state[waiter.agent].is_working()
    }

    /// An onlooker's own cursor, after it has been shown the endings with these ids.
    pub(super) fn cursor_after(&self, waiter: &Waiter, shown: impl IntoIterator<Item = u64>) -> Option<SeenEndings> {
        match &waiter.reader {
            Reader::Onlooker(seen) => Some(seen.with(shown, self.state)),
            Reader::Turn(_) | Reader::Host | Reader::SharingHost(_) => None,
        }
    }

    /// Takes these unread endings out of the inbox, if the reader may. The key and the receipt name the delivery.
    pub(super) fn consume_endings(
        &mut self,
        waiter: &Waiter,
        ids: Vec<u64>,
        key: Option<Text>,
        receipt: Receipt,
    ) -> Result<()> {
        if ids.is_empty() || !self.may_consume(waiter) {
            return Ok(());
        }
        self.emit(waiter.agent, Event::Delivered { messages: ids, group: None, key, receipt })
    }

    /// The oldest ending that the reader has not seen, or no child if there is none.
    pub(super) fn next_ending(&mut self, waiter: &Waiter) -> Result<Selection> {
        let mut selection = Selection::default();
        if let Some(items) = self.state[waiter.agent].delivered_under(waiter.receipt) {
            let endings = items.iter().filter_map(InboxItem::as_ending);
            selection.children = endings.map(|ending| self.state.show_at_ending(ending)).collect();
        } else if let Some(ending) = self.oldest_unseen_ending(waiter) {
            selection.children = vec![self.state.show_at_ending(&ending)];
            selection.seen = self.cursor_after(waiter, [ending.id]);
            if self.state[waiter.agent].has_unread_ending(ending.id) {
                self.consume_endings(waiter, vec![ending.id], None, waiter.receipt)?;
            }
        }
        Ok(selection)
    }

    /// Takes the oldest unread message or ending, or gives again what the receipt names. Host code gets nothing while the
    /// root has a turn open, even if the inbox is not empty.
    pub(super) fn take_next(&mut self, waiter: &Waiter) -> Result<Vec<Message>> {
        let agent = waiter.agent;
        let receipt = waiter.receipt;
        if let Some(messages) = self.messages_delivered_under(agent, receipt) {
            return Ok(messages);
        }
        let Some(id) = self.state[agent].oldest_unread() else { return Ok(Vec::new()) };
        if !self.may_consume(waiter) {
            return Ok(Vec::new());
        }
        let messages = self.as_messages(agent, &[id]);
        let event = match waiter.run_id() {
            Some(_) => Event::Took { messages: vec![id], receipt },
            None => Event::Delivered { messages: vec![id], group: None, key: None, receipt },
        };
        self.emit(agent, event)?;
        Ok(messages)
    }

    /// All of a turn's unread messages and endings, oldest first.
    pub(super) fn take_all(&mut self, index: Index, receipt: Receipt) -> Result<Vec<Message>> {
        if let Some(messages) = self.messages_delivered_under(index, receipt) {
            return Ok(messages);
        }
        let agent = &self.state[index];
        let mut ids: Vec<u64> = agent.messages.iter().map(Message::id).collect();
        ids.extend(agent.unread_endings().map(|(id, _)| id));
        ids.sort_unstable();
        let messages = self.as_messages(index, &ids);
        if !ids.is_empty() {
            self.emit(index, Event::Took { messages: ids, receipt })?;
        }
        Ok(messages)
    }

    pub(super) fn dismiss_child_messages(&mut self, agent: Index) -> Result<()> {
        let from_below = self.state[agent].messages.iter().filter(|message| !message.is_from_above());
        let messages: Vec<u64> = from_below.map(Message::id).collect();
        if messages.is_empty() {
            return Ok(());
        }
        self.emit(agent, Event::Took { messages, receipt: None })
    }

    fn messages_delivered_under(&self, agent: Index, receipt: Receipt) -> Option<Vec<Message>> {
        let items = self.state[agent].delivered_under(receipt)?;
        Some(items.iter().map(|item| self.state.as_message(item)).collect())
    }

    fn as_messages(&self, agent: Index, ids: &[u64]) -> Vec<Message> {
        let items = ids.iter().filter_map(|&id| self.state.unread_item(agent, id));
        items.map(|item| self.state.as_message(&item)).collect()
    }
}
