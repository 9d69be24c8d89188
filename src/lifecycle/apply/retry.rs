//! Keeping a turn that did not complete, and opening it again.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use super::Applied;
use crate::{
    AgentId, Ending, Message, Status, StopReason, Timestamp,
    lifecycle::state::{ChildEnding, Index, OpenTurn, TreeState, UnfinishedTurn, UnreadEnding, UnsavedWork},
};

fn bytes_of(messages: &VecDeque<Message>) -> u64 {
    messages.iter().map(|message| message.text.len() as u64).sum()
}

impl TreeState {
    /// Takes from the agent all that ends with its turn, and keeps it if the turn can be retried.
    pub(super) fn put_turn_aside(&mut self, index: Index, ending: &Ending) {
        for ask in Vec::from_iter(self[index].waits().iter().filter_map(|wait| wait.ask_id())) {
            self.asks.remove(&ask);
        }
        let mut unfinished =
            UnfinishedTurn { turn: self.agent_mut(index).open_turn.take(), ..UnfinishedTurn::default() };
        if !ending.keeps_inbox() {
            unfinished.unread_messages = std::mem::take(&mut self.agent_mut(index).messages);
            self.unread_bytes -= bytes_of(&unfinished.unread_messages);
            let ids: Vec<u64> = self[index].unread_endings().map(|(id, _)| id).collect();
            for id in ids {
                unfinished.unread_endings.extend(self.remove_ending(index, id));
            }
        }

        if self[index].status == Status::Completed || self[index].status.is_final() {
            return;
        }
        self.depend_again_if_not_placed(index);
        let agent = self.agent_mut(index);
        if ending.stop_reason == StopReason::UnsavedWork
            && let Some(turn) = &mut unfinished.turn
        {
            let why = ending.error.clone().unwrap_or_default();
            let output = if ending.truncated { None } else { ending.output.clone() };
            turn.details_mut().unsaved = Some(Box::new(UnsavedWork { why, output }));
        }
        agent.extras_mut().unfinished = Some(Box::new(unfinished));
    }

    pub(super) fn reopen_turn(&mut self, index: Index, now: Timestamp) -> Applied {
        let timeout_ms = self.timeout_ms(index);
        let agent = self.agent_mut(index);
        let extras = agent.extras_mut();
        let unfinished = *extras.unfinished.take().ok_or("it has no turn to retry")?;
        let listed_ending = extras.listed_ending.take();
        extras.check = None;
        agent.last_ending = None;

        agent.open_turn = unfinished.turn;
        if let Some(turn) = &mut agent.open_turn {
            turn.start_afresh(timeout_ms);
        }

        // The messages that the turn had not read go before any that came since.
        let mut messages = unfinished.unread_messages;
        let restored_bytes = bytes_of(&messages);
        messages.append(&mut agent.messages);
        agent.messages = messages;
        self.unread_bytes += restored_bytes;

        if let Some(id) = listed_ending {
            self.last_endings.remove(&id);
        }
        self.reopen_asks(index, now);
        for unread in unfinished.unread_endings {
            self.restore_unread_ending(index, unread);
        }
        Ok(())
    }

    fn restore_unread_ending(&mut self, parent: Index, put_aside: ChildEnding) {
        let ChildEnding { id, child, ending } = put_aside;
        let was_retried_meanwhile = self[child].turn_id == ending.turn_id && self[child].status_position != id;
        if was_retried_meanwhile {
            return;
        }
        let is_last_ending = self[child].last_ending.as_ref().is_some_and(|last| last.turn_id == ending.turn_id);
        let unread = UnreadEnding { child, turn: ending.turn_id };
        let family = self.agent_mut(parent).family_mut();
        family.unread_endings.insert(id, unread);
        if !is_last_ending {
            family.earlier_endings.insert(unread, ending);
            return;
        }
        self.set_ending_unread(child, true);
        if ending.stop_reason == StopReason::Finished {
            // The notice quotes the result, so the child holds its whole result again.
            self.agent_mut(child).last_ending = Some(ending);
        }
    }

    /// Makes it as if these endings had never come.
    pub(super) fn withdraw_endings(&mut self, parent: Index, ids: &[u64]) {
        for &id in ids {
            self.remove_ending(parent, id);
        }
        let withdrawn: BTreeSet<u64> = ids.iter().copied().collect();
        let Some(turn) = &mut self.agent_mut(parent).open_turn else { return };
        turn.input.retain(|message| !withdrawn.contains(&message.id));
        turn.endings.retain(|ending| !withdrawn.contains(&ending.id));

        let Some(details) = &mut turn.details else { return };
        if let Some(setbacks) = &mut details.setbacks {
            setbacks.endings.retain(|id, _| !withdrawn.contains(id));
        }
        let mut back_in_group = Vec::new();
        for (name, group) in &mut details.past.groups {
            for ending in Arc::make_mut(group).endings.extract_if(.., |ending| withdrawn.contains(&ending.id)) {
                back_in_group.push((ending.child, name.clone()));
                // From this group on, the next run may take another path.
                details.past.last_saved = Some(name.clone());
            }
        }
        for (child, group) in back_in_group {
            self.agent_mut(child).extras_mut().group = Some(group);
        }
    }

    pub(super) fn mark_replaced(&mut self, index: Index, by: AgentId) {
        let agent = self.agent_mut(index);
        let extras = agent.extras_mut();
        extras.replaced_by = Some(by);
        extras.unfinished = None;
        // The replacement has just joined the group at the end, and takes this agent's place in it.
        if let Some(name) = extras.group.take()
            && let Some(parent) = agent.parent
            && let Some(details) = self.agent_mut(parent).turn_details_mut()
            && let Some(group) = details.past.groups.get_mut(&name)
            && let Some(place) = group.members.iter().position(|member| member.index == index)
        {
            Arc::make_mut(group).members.swap_remove(place);
        }
    }
}

impl OpenTurn {
    /// Gives a retried turn fresh attempts and deadlines. All that the turn has saved stays.
    fn start_afresh(&mut self, timeout_ms: Option<u64>) {
        // The number of an attempt is the sum of these counts, and goes on growing.
        self.resumes = self.resumes.saturating_add(self.retries).saturating_add(1);
        self.retries = 0;
        self.resumes_since_progress = 0;
        self.worked_ms = 0;
        self.wake_at = None;
        self.deadline = None;
        let details = self.details_mut();
        // The deadline runs from the next start.
        details.held_deadline_ms = timeout_ms;
        details.times_retried = details.times_retried.saturating_add(1);
    }
}
