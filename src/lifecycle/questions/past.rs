//! What a turn has saved under names.

use std::sync::Arc;

use crate::lifecycle::{
    state::{DurableWait, Group, Index, Saved, TreeState},
    values::saved_name,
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

    /// The members of the lead's groups that are inside the step or the loop `outer`.
    pub(in crate::lifecycle) fn members_inside(&self, lead: Index, outer: &str) -> Vec<Index> {
        let Some(past) = self[lead].past() else { return Vec::new() };
        let names = saved_name::inside(&past.groups, outer);
        let groups = names.iter().filter_map(|name| past.groups.get(name));
        groups.flat_map(|group| &group.members).map(|member| member.index).collect()
    }
}
