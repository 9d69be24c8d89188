//! Steps, sleeps and groups.

use super::Decider;
use crate::{
    QueueReason, Result, Text,
    lifecycle::{
        Event,
        agent::{InboxItem, Index},
        command::{Park, Reply, Selection},
        lead::{Group, Reads, Save, Saved},
    },
};

impl Decider<'_> {
    pub(super) fn saved(&self, me: Index, name: &str) -> Option<&Saved> {
        self.state[me].lead()?.saved.get(name)
    }

    /// The first thing that is saved under a name stands.
    pub(super) fn save(&mut self, me: Index, name: Text, what: Save) -> Result<Saved> {
        match what {
            _ if self.saved(me, &name).is_some() => {}
            Save::Step { json, reads } => {
                let reads = (reads != Reads::default()).then(|| Box::new(reads));
                self.emit(me, Event::Stepped { name: name.clone(), json, reads })?;
            }
            Save::Timer { ms } => self.emit(me, Event::TimerSet { name: name.clone(), until: self.now.plus(ms) })?,
            Save::Ask { ask, in_place } => drop(self.open_ask(me, ask, Some(name.clone()), in_place)?),
        }
        self.saved(me, &name).cloned().ok_or_else(Reply::mismatch)
    }

    /// What the runner waited for may have come since it was dropped.
    pub(super) fn park(&mut self, agent: Index, park: Park) -> Result<()> {
        let Park { until, asks, limit, was_in_vain } = park;
        let reason = if !asks.is_empty() {
            QueueReason::Ask
        } else if limit.is_some() {
            QueueReason::Limit
        } else {
            QueueReason::Timer
        };
        self.emit(agent, Event::Parked { reason, until, limit, was_in_vain })?;
        let is_answered = asks.iter().any(|name| self.open_ask_named(agent, name).is_none());
        if is_answered || until.is_some_and(|until| until <= self.now) { self.start_or_queue(agent) } else { Ok(()) }
    }

    pub(super) fn group(&self, me: Index, name: &str) -> Option<&Group> {
        self.state[me].lead()?.groups.get(name)
    }

    pub(super) fn read_group(&mut self, me: Index, name: &str, from: usize) -> Result<Selection> {
        let children = self.group_endings(me, name, from).iter().filter_map(|item| self.state.ended(item)).collect();
        self.deliver_group(me, name, from)?;
        Ok(Selection { children, ..Selection::default() })
    }

    pub(super) fn cancel_group(&mut self, me: Index, name: &str) -> Result<()> {
        for member in self.group(me, name).map(|group| group.members.clone()).unwrap_or_default() {
            if self.state[member].options.as_ref().is_some_and(|options| options.group.is_some()) {
                self.cancel(member)?;
            }
        }
        self.deliver_group(me, name, 0)
    }

    fn group_endings(&self, me: Index, name: &str, from: usize) -> &[InboxItem] {
        self.group(me, name).and_then(|group| group.endings.get(from..)).unwrap_or_default()
    }

    /// Takes these endings out of the inbox, where they would run the lead again.
    fn deliver_group(&mut self, me: Index, name: &str, from: usize) -> Result<()> {
        let Some(family) = &self.state[me].family else { return Ok(()) };
        let ids = self.group_endings(me, name, from).iter().map(InboxItem::id);
        let messages: Vec<u64> = ids.filter(|id| family.notices.contains_key(id)).collect();
        if messages.is_empty() {
            Ok(())
        } else {
            self.emit(me, Event::Delivered { messages, key: None, receipt: None })
        }
    }
}
