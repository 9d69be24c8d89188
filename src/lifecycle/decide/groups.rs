//! Reading and cancelling a turn's groups.

use super::decider::Decider;
use crate::{
    Child, Result,
    lifecycle::{
        events::Event,
        state::{ChildEnding, Index},
    },
};

impl Decider<'_> {
    /// Whether the group has had `needed` endings, or can have no more.
    pub(super) fn group_has_endings(&self, agent: Index, name: &str, needed: usize) -> bool {
        self.state.group(agent, name).is_none_or(|group| group.endings.len() >= needed.min(group.members.len()))
    }

    pub(super) fn read_group(&mut self, agent: Index, name: &str, from: usize) -> Result<Vec<Child>> {
        let endings = self.group_endings(agent, name, from);
        let children = endings.iter().map(|ending| self.state.show_at_ending(ending)).collect();
        self.deliver_group_endings(agent, name, from)?;
        Ok(children)
    }

    pub(super) fn cancel_group(&mut self, agent: Index, name: &str) -> Result<()> {
        let members = self.state.group(agent, name).into_iter().flat_map(|group| &group.members);
        for member in Vec::from_iter(members.map(|member| member.index)) {
            let has_not_ended = self.state[member].extras.as_ref().is_some_and(|extras| extras.group.is_some());
            if has_not_ended {
                self.cancel(member)?;
            }
        }
        self.deliver_group_endings(agent, name, 0)
    }

    fn group_endings(&self, agent: Index, name: &str, from: usize) -> &[ChildEnding] {
        self.state.group(agent, name).and_then(|group| group.endings.get(from..)).unwrap_or_default()
    }

    /// Takes these endings out of the inbox, where they would run the lead again.
    fn deliver_group_endings(&mut self, agent: Index, name: &str, from: usize) -> Result<()> {
        let ids = self.group_endings(agent, name, from).iter().map(|ending| ending.id);
        let unread: Vec<u64> = ids.filter(|&id| self.state[agent].has_unread_ending(id)).collect();
        if unread.is_empty() {
            return Ok(());
        }
        self.emit(agent, Event::Delivered { messages: unread, key: None, receipt: None })
    }
}
