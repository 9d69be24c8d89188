//! A turn's ending, and telling the parent of it.

use std::{num::NonZeroU32, sync::Arc};

use crate::{
    Ending, Status, StopReason, Text,
    lifecycle::state::{ChildEnding, Index, TreeState, UnreadEnding},
};

/// A lean state leaves a longer output in the journal. The property tests have short texts, and must meet both kinds.
const LONG_OUTPUT_BYTES: usize = if cfg!(test) { 6 } else { 256 };
/// How many agents are remembered as the latest in trouble.
const TROUBLED_KEPT: usize = 10;

impl TreeState {
    /// `id` is the position of the record, and so the ending's id in the parent's inbox.
    pub(super) fn end_turn(&mut self, index: Index, ending: &Ending, id: u64) {
        if ending.outcome != Status::Completed {
            self.troubled.retain(|&other| other != index);
            self.troubled.truncate(TROUBLED_KEPT - 1);
            self.troubled.push_front(index);
        }
        self.put_turn_aside(index, ending);

        let agent = self.agent_mut(index);
        let parent = agent.parent;
        let earlier = agent.last_ending.replace(ending.clone());
        let earlier_unread = if agent.is_ending_unread { earlier } else { None };
        agent.is_ending_unread = parent.is_some();
        self.leave_long_output_in_journal(index);

        let Some(parent) = parent else { return };
        self.end_in_group(index, parent, id);
        let family = self.agent_mut(parent).family_mut();
        family.unread_endings.insert(id, UnreadEnding { child: index, turn: ending.turn_id });
        if let Some(earlier) = earlier_unread {
            family.earlier_endings.insert(UnreadEnding { child: index, turn: earlier.turn_id }, earlier);
        }
        if parent == Index::ROOT && self.root_has_runner() {
            self.list_for_onlookers(index, id);
        }
    }

    fn list_for_onlookers(&mut self, child: Index, id: u64) {
        if let Some(earlier) = self.agent_mut(child).extras_mut().listed_ending.replace(id) {
            self.last_endings.remove(&earlier);
        }
        self.last_endings.insert(id, child);
    }

    /// Tells the child's group of the child's first ending.
    fn end_in_group(&mut self, child: Index, parent: Index, id: u64) {
        let agent = self.agent_mut(child);
        let Some(name) = agent.extras.as_mut().and_then(|extras| extras.group.take()) else { return };
        let Some(ending) = agent.last_ending.as_ref().map(Ending::lean) else { return };
        if let Some(details) = self.agent_mut(parent).turn_details_mut()
            && let Some(group) = details.past.groups.get_mut(&name)
        {
            Arc::make_mut(group).endings.push(ChildEnding { id, child, ending });
        }
    }

    /// Adds what a runner left after its turn had ended.
    pub(super) fn add_to_ending(&mut self, index: Index, output: Option<&Text>, stderr: Option<&Text>) {
        let Some(ending) = &mut self.agent_mut(index).last_ending else { return };
        if let Some(stderr) = stderr {
            let error = ending.error.as_deref().unwrap_or_default();
            ending.error = Some(format!("{error}. The end of its stderr: {stderr}").into());
        }
        if let Some(output) = output {
            ending.output = Some(output.clone());
            ending.truncated = true;
            self.leave_long_output_in_journal(index);
        }
    }

    /// The last record of the agent's journal has just set the output of its last ending.
    fn leave_long_output_in_journal(&mut self, index: Index) {
        let is_lean = self.is_lean;
        let agent = self.agent_mut(index);
        let Some(ending) = &mut agent.last_ending else { return };
        let is_long = ending.output().is_some_and(|output| output.len() > LONG_OUTPUT_BYTES);
        let number_in_journal = u32::try_from(agent.journal_length).ok().and_then(NonZeroU32::new);
        ending.output_at = if is_lean && is_long { number_in_journal } else { None };
        // The notice of a `finish` quotes its result, so that result stays until the parent has read it.
        if ending.stop_reason != StopReason::Finished {
            ending.drop_long_output();
        }
    }
}
