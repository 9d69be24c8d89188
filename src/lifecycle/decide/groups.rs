//! Reading and cancelling a turn's groups.

use super::decider::Decider;
use crate::{
    Result, Text,
    lifecycle::{calls::Selection, events::Event, state::Index},
};

impl Decider<'_> {
    /// Whether the group has had `needed` endings, or can have no more.
    pub(super) fn group_has_endings(&self, agent: Index, name: &str, needed: usize) -> bool {
        self.state.group(agent, name).is_none_or(|group| group.endings.len() >= needed.min(group.members.len()))
    }

    pub(super) fn read_group(&mut self, agent: Index, name: &Text, from: usize) -> Result<Selection> {
        self.record_read(agent, name)?;
        let mut selection = Selection::default();
        let Some(group) = self.state.group(agent, name) else { return Ok(selection) };
        for ending in group.endings.iter().skip(from) {
            selection.children.push(self.state.show_at_ending(ending));
            selection.read_at.extend(group.read_of(ending));
        }
        Ok(selection)
    }

    /// Gives the position of the group's last read, which takes the endings of the cancelled members.
    pub(super) fn cancel_group(&mut self, agent: Index, name: &Text) -> Result<Option<u64>> {
        let members = self.state.group(agent, name).into_iter().flat_map(|group| &group.members);
        for member in Vec::from_iter(members.map(|member| member.index)) {
            let has_not_ended = self.state[member].extras.as_ref().is_some_and(|extras| extras.group.is_some());
            if has_not_ended {
                self.cancel(member)?;
            }
        }
        self.record_read(agent, name)?;
        Ok(self.state.group(agent, name).and_then(|group| group.reads.last().copied()))
    }

    /// Takes the group's endings out of the inbox, where they would run the lead again.
    fn record_read(&mut self, agent: Index, name: &Text) -> Result<()> {
        let Some(group) = self.state.group(agent, name).filter(|group| group.has_unread_ending()) else {
            return Ok(());
        };
        let new_endings = group.endings.iter().rev().take_while(|ending| group.read_of(ending).is_none());
        let mut messages = Vec::from_iter(new_endings.map(|ending| ending.id));
        messages.retain(|&id| self.state[agent].has_unread_ending(id));
        messages.reverse();
        self.emit(agent, Event::Delivered { messages, group: Some(name.clone()), key: None, receipt: None })
    }
}
