//! What a turn has saved under names.

use std::sync::Arc;

use crate::{
    Text,
    lifecycle::{
        state::{DurableWait, Group, Index, Saved, TreeState},
        values::saved_name,
    },
};

impl TreeState {
    pub(in crate::lifecycle) fn saved(&self, agent: Index, name: &str) -> Option<&Saved> {
        self[agent].past()?.saved.get(name)
    }

    pub(in crate::lifecycle) fn open_wait(&self, agent: Index, name: &str) -> Option<&Arc<DurableWait>> {
        let saved = self[agent].past()?.wait(name)?;
        if saved.end.is_none() { saved.wait.as_ref() } else { None }
    }

    pub(in crate::lifecycle) fn group(&self, agent: Index, name: &str) -> Option<&Group> {
        Some(self[agent].past()?.groups.get(name)?)
    }

    /// The names of the lead's groups inside the step `outer` that have a member which has not ended.
    pub(in crate::lifecycle) fn groups_at_work_inside(&self, lead: Index, outer: &str) -> Vec<Text> {
        let Some(past) = self[lead].past() else { return Vec::new() };
        let mut names = saved_name::inside(&past.groups, outer);
        let is_at_work = |group: &Group| group.members.iter().any(|member| self[member.index].is_working());
        names.retain(|name| past.groups.get(name).is_some_and(|group| is_at_work(group)));
        names
    }

    /// The members of the lead's groups that are inside the step or the loop `outer`.
    pub(in crate::lifecycle) fn members_inside(&self, lead: Index, outer: &str) -> Vec<Index> {
        let Some(past) = self[lead].past() else { return Vec::new() };
        let names = saved_name::inside(&past.groups, outer);
        let groups = names.iter().filter_map(|name| past.groups.get(name));
        groups.flat_map(|group| &group.members).map(|member| member.index).collect()
    }
}
