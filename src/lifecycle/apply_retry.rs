//! The part of `apply` that keeps an unfinished turn, and opens it again.

use std::collections::BTreeSet;

use super::{
    Ending, Status, StopReason, TreeState,
    agent::{InboxItem, Index, Unfinished},
    lead::UnsavedWork,
};
use crate::{Limit, Timestamp};

impl TreeState {
    /// Takes from the agent all that ends with its turn, and keeps it if the turn can be retried.
    pub(super) fn put_turn_aside(&mut self, index: Index, ending: &Ending) {
        let mut unfinished = Unfinished { work: self.agent_mut(index).work.take(), ..Unfinished::default() };
        if let Some(lead) = unfinished.work.as_mut().and_then(|work| work.lead.as_mut()) {
            for id in std::mem::take(&mut lead.asks) {
                unfinished.asks.extend(self.asks.remove(&id).map(|ask| (id, ask)));
            }
        }
        if !ending.keeps_inbox() {
            unfinished.inbox = std::mem::take(&mut self.agent_mut(index).inbox);
            self.unread_bytes -= unfinished.inbox.iter().map(|message| message.text.len() as u64).sum::<u64>();
            let notices: Vec<u64> = self[index].notices().map(|(id, _)| id).collect();
            for id in notices {
                unfinished.notices.extend(self.consume(index, id));
            }
        }

        let agent = self.agent_mut(index);
        if agent.status == Status::Completed || agent.status.is_final() {
            return;
        }
        if ending.stop_reason == StopReason::UnsavedWork
            && let Some(work) = &mut unfinished.work
        {
            let why = ending.error.clone().unwrap_or_default();
            let output = if ending.truncated { None } else { ending.output.clone() };
            work.lead.get_or_insert_default().unsaved = Some(Box::new(UnsavedWork { why, output }));
        }
        agent.options.get_or_insert_default().unfinished = Some(Box::new(unfinished));
    }

    /// `None` if the agent has no unfinished turn.
    pub(super) fn reopen_turn(&mut self, index: Index, at: Timestamp) -> Option<()> {
        let timeout_ms = self.timeout_ms(index);
        let ask_timeout_ms = self.limit(index, Limit::AskTimeoutMs);
        let agent = self.agent_mut(index);
        let options = agent.options.as_mut()?;
        let Unfinished { mut work, mut inbox, notices, asks } = *options.unfinished.take()?;
        let ended_at = options.ended_at.take();
        agent.last = None;

        if let Some(work) = &mut work {
            work.resumes = work.resumes.saturating_add(work.retries).saturating_add(1);
            work.retries = 0;
            work.fruitless_resumes = 0;
            work.worked_ms = 0;
            work.wake_at = None;
            work.deadline = None;
            let lead = work.lead.get_or_insert_default();
            lead.held_deadline_ms = timeout_ms;
            lead.times_retried = lead.times_retried.saturating_add(1);
            lead.asks = asks.iter().map(|(id, _)| *id).collect();
            for name in lead.setbacks.iter_mut().flat_map(|setbacks| setbacks.unanswered.drain(..)) {
                lead.saved.remove(&name);
            }
        }
        agent.work = work;
        let restored_bytes: u64 = inbox.iter().map(|message| message.text.len() as u64).sum();
        inbox.append(&mut agent.inbox);
        agent.inbox = inbox;
        self.unread_bytes += restored_bytes;

        if let Some(position) = ended_at {
            self.last_endings.remove(&position);
        }
        for (id, mut ask) in asks {
            ask.until = ask.until.filter(|_| ask_timeout_ms < u64::MAX).map(|_| at.plus(ask_timeout_ms));
            self.asks.insert(id, ask);
        }
        for notice in notices {
            self.restore_notice(index, notice);
        }
        Some(())
    }

    fn restore_notice(&mut self, parent: Index, notice: InboxItem) {
        let InboxItem::Ending(id, child, ending) = notice else { return };
        let is_last = self[child].last.as_ref().is_some_and(|last| last.turn_id == ending.turn_id);
        // A host has retried that turn meanwhile.
        if self[child].turn == ending.turn_id && self[child].mark != id {
            return;
        }
        let family = self.agent_mut(parent).family_mut();
        family.notices.insert(id, (child, ending.turn_id));
        if !is_last {
            family.superseded.insert((child, ending.turn_id), ending);
            return;
        }
        let before = self.footprint(child);
        let agent = self.agent_mut(child);
        agent.unreported = true;
        if ending.stop_reason == StopReason::Finished {
            // Its notice quotes its result.
            agent.last = Some(ending);
        }
        self.rebook(child, before);
    }

    /// The agent's open turn has read this.
    pub(super) fn note_if_setback(&mut self, index: Index, item: &InboxItem) {
        if let InboxItem::Ending(id, child, ending) = item
            && ending.outcome != Status::Completed
            && let Some(lead) = self.agent_mut(index).lead_mut()
        {
            lead.setbacks.get_or_insert_default().endings.insert(*id, *child);
        }
    }

    /// Makes it as if these endings had never come.
    pub(super) fn withdraw(&mut self, parent: Index, endings: &[u64]) {
        for &id in endings {
            self.consume(parent, id);
        }
        let ids: BTreeSet<u64> = endings.iter().copied().collect();
        let Some(work) = &mut self.agent_mut(parent).work else { return };
        work.input.retain(|message| !ids.contains(&message.id));
        work.endings.retain(|item| !ids.contains(&item.id()));
        let Some(lead) = &mut work.lead else { return };
        if let Some(setbacks) = &mut lead.setbacks {
            setbacks.endings.retain(|id, _| !ids.contains(id));
        }
        let mut members = Vec::new();
        for (name, group) in &mut lead.groups {
            for item in group.endings.extract_if(.., |item| ids.contains(&item.id())) {
                members.extend(item.child().map(|child| (child, name.clone())));
            }
        }
        for (child, group) in members {
            self.agent_mut(child).options.get_or_insert_default().group = Some(group);
        }
    }

    pub(super) fn mark_replaced(&mut self, index: Index) {
        let agent = self.agent_mut(index);
        let options = agent.options.get_or_insert_default();
        options.is_replaced = true;
        options.unfinished = None;
        let (Some(name), Some(parent)) = (options.group.take(), agent.parent) else { return };
        let Some(group) = self.agent_mut(parent).lead_mut().and_then(|lead| lead.groups.get_mut(&name)) else { return };
        // Its replacement has just joined at the end, and takes its place.
        if let Some(place) = group.members.iter().position(|&member| member == index) {
            group.members.swap_remove(place);
        }
    }
}
