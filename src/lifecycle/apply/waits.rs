//! Beginning and ending durable waits, and the signals that they take.

use std::sync::Arc;

use super::{Applied, NOT_IN_INBOX, NOT_OPEN};
use crate::{
    AskId, Limit, Text, Timestamp,
    lifecycle::{
        events::WokenBy,
        state::{DurableWait, Index, Saved, SavedWait, Signal, TreeState, WaitEnd},
    },
};

/// How many asks are remembered as the latest that ran out of time.
const EXPIRED_KEPT: usize = 64;

fn saved_as(wait: Option<Arc<DurableWait>>, end: Option<WaitEnd>) -> Saved {
    Saved::Wait(Arc::new(SavedWait { wait, end }))
}

impl TreeState {
    pub(super) fn begin_wait(&mut self, agent: Index, wait: DurableWait) -> Applied {
        let wait = Arc::new(wait);
        let details = self.agent_mut(agent).turn_details_mut().ok_or(NOT_OPEN)?;
        details.waits.push(wait.clone());
        if let Some(name) = &wait.name {
            details.past.saved.insert(name.clone(), saved_as(Some(wait.clone()), None));
            if !wait.in_place {
                details.past.last_saved = Some(name.clone());
            }
        }
        if let Some(ask) = wait.ask_id() {
            self.asks.insert(ask, agent);
        }
        Ok(())
    }

    /// Takes the wait with this id from the open ones, and gives it.
    pub(super) fn close_wait(&mut self, agent: Index, id: u64) -> Applied<Arc<DurableWait>> {
        let waits = &mut self.agent_mut(agent).turn_details_mut().ok_or(NOT_OPEN)?.waits;
        let place = waits.iter().position(|wait| wait.id == id).ok_or(NOT_OPEN)?;
        let wait = waits.remove(place);
        self.asks.remove(&AskId(id));
        Ok(wait)
    }

    /// Closes a wait that has a name, and saves how it ended.
    pub(super) fn end_wait(&mut self, agent: Index, id: u64, end: WaitEnd) -> Applied {
        let wait = self.close_wait(agent, id)?;
        let name = wait.name.clone().ok_or(NOT_OPEN)?;
        let ran_out = end == WaitEnd::Time && !wait.is_only_a_timer();
        if ran_out {
            self.note_if_expired(&wait);
        }
        let details = self.agent_mut(agent).turn_details_mut().ok_or(NOT_OPEN)?;
        if ran_out {
            details.setbacks.get_or_insert_default().unanswered.push(name.clone());
        }
        details.past.saved.insert(name, saved_as(Some(wait), Some(end)));
        Ok(())
    }

    fn note_if_expired(&mut self, wait: &DurableWait) {
        if let Some(ask) = wait.ask_id()
            && let Some(until) = wait.until
        {
            self.expired_asks.truncate(EXPIRED_KEPT - 1);
            self.expired_asks.push_front((ask, until));
        }
    }

    /// Closes an ask whose answer is a message.
    pub(super) fn close_unnamed_ask(&mut self, agent: Index, ask: AskId, now: Timestamp) -> Applied {
        let wait = self.close_wait(agent, ask.0)?;
        if wait.is_due(now) {
            self.note_if_expired(&wait);
        }
        Ok(())
    }

    pub(super) fn wake_by(&mut self, agent: Index, name: &str, by: &WokenBy) -> Applied {
        let wait_id = self.open_wait(agent, name).ok_or(NOT_OPEN)?.id;
        let end = match by {
            WokenBy::Time => WaitEnd::Time,
            WokenBy::Signal { id } => {
                let place = self.place_of_signal(agent, *id)?;
                WaitEnd::Signal(self.agent_mut(agent).extras_mut().signals.remove(place))
            }
            WokenBy::WrongSignal { id, why } => {
                let place = self.place_of_signal(agent, *id)?;
                let signal = &mut self.agent_mut(agent).extras_mut().signals[place];
                signal.was_wrong = true;
                WaitEnd::WrongSignal { signal: signal.clone(), why: why.clone() }
            }
            WokenBy::Message { id } => WaitEnd::Message(self.remove_message(agent, *id).ok_or(NOT_IN_INBOX)?),
        };
        self.end_wait(agent, wait_id, end)
    }

    fn place_of_signal(&self, agent: Index, id: u64) -> Applied<usize> {
        let place = self[agent].signals().binary_search_by_key(&id, |signal| signal.id);
        Ok(place.or(Err("it names a signal that is not unread"))?)
    }

    /// Keeps the signal for a wait, among the others by its age.
    pub(super) fn keep_signal(&mut self, agent: Index, signal: Signal) {
        let signals = &mut self.agent_mut(agent).extras_mut().signals;
        let place = signals.partition_point(|other| other.id < signal.id);
        signals.insert(place, signal);
    }

    /// The wait may be open, may have ended, or may never have begun.
    pub(super) fn drop_wait(&mut self, agent: Index, name: &Text) -> Applied {
        if let Some(id) = self.open_wait(agent, name).map(|wait| wait.id) {
            self.close_wait(agent, id)?;
        }
        self.undo_if_it_took(agent, name);
        let details = self.agent_mut(agent).turn_details_mut().ok_or(NOT_OPEN)?;
        if let Some(setbacks) = &mut details.setbacks {
            setbacks.unanswered.retain(|other| other != name);
        }
        details.past.saved.insert(name.clone(), saved_as(None, Some(WaitEnd::Dropped)));
        Ok(())
    }

    /// If the wait of this name took a signal or a message, that is unread again, and the wait is no longer saved.
    pub(super) fn undo_if_it_took(&mut self, agent: Index, name: &str) {
        let saved = self[agent].past().and_then(|past| past.wait(name));
        match saved.and_then(|saved| saved.end.clone()) {
            Some(WaitEnd::Signal(signal)) => self.keep_signal(agent, signal),
            Some(WaitEnd::Message(message)) => self.give_back(agent, message),
            _ => return,
        }
        if let Some(details) = self.agent_mut(agent).turn_details_mut() {
            details.past.saved.remove(name);
        }
    }

    /// Closes the waits that end with their run.
    pub(super) fn end_waits_in_place(&mut self, agent: Index) {
        let Some(turn) = &mut self.agents.get_mut(agent).open_turn else { return };
        let Some(details) = &mut turn.details else { return };
        for wait in details.waits.extract_if(.., |wait| wait.in_place) {
            self.asks.remove(&AskId(wait.id));
            if let Some(name) = &wait.name {
                details.past.saved.remove(name);
            }
        }
    }

    /// Opens the asks of a retried turn again. One that only `ask_timeout` limits gets its whole time again.
    pub(super) fn reopen_asks(&mut self, agent: Index, now: Timestamp) {
        let timeout_ms = self.limit(agent, Limit::AskTimeoutMs);
        let Some(turn) = &mut self.agents.get_mut(agent).open_turn else { return };
        for wait in &mut turn.details_mut().waits {
            let Some(ask) = wait.ask_id() else { continue };
            self.asks.insert(ask, agent);
            if wait.until.is_some() && wait.cases.until.is_none() {
                Arc::make_mut(wait).until = (timeout_ms < u64::MAX).then(|| now.plus(timeout_ms));
            }
        }
    }
}
