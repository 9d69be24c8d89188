//! Beginning and ending durable waits, and the signals that they take.

use std::sync::Arc;

use super::{Applied, NOT_IN_INBOX, NOT_OPEN};
use crate::{
    AskId, Limit, Text, Timestamp,
    lifecycle::{
        events::{Record, WokenBy},
        state::{Borrowed, DurableWait, Index, Saved, SavedWait, Signal, TreeState, WaitEnd},
    },
};

/// How many asks are remembered as the latest that ran out of time.
const EXPIRED_KEPT: usize = 64;

fn saved_as(wait: Option<Arc<DurableWait>>, end: Option<WaitEnd>) -> Saved {
    Saved::Wait(Arc::new(SavedWait { wait, end, position: None }))
}

impl TreeState {
    pub(super) fn begin_wait(&mut self, agent: Index, wait: DurableWait) -> Applied {
        let wait = Arc::new(wait);
        let details = self.agent_mut(agent).turn_details_mut().ok_or(NOT_OPEN)?;
        details.waits.push(wait.clone());
        if let Some(name) = &wait.name {
            details.past.saved.insert(name.clone(), saved_as(Some(wait.clone()), None));
            if !wait.in_place {
                self.note_saved(agent, name)?;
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
    pub(super) fn end_wait(&mut self, agent: Index, id: u64, end: WaitEnd, record: &Record) -> Applied {
        let wait = self.close_wait(agent, id)?;
        let name = wait.name.clone().ok_or(NOT_OPEN)?;
        if end == WaitEnd::Time {
            self.note_if_expired(&wait);
        }
        let saved = SavedWait { wait: Some(wait), end: Some(end), position: Some(record.position) };
        self.agent_mut(agent).past_mut()?.saved.insert(name, Saved::Wait(Arc::new(saved)));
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

    pub(super) fn wake_by(&mut self, agent: Index, name: &str, by: &WokenBy, record: &Record) -> Applied {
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
        self.end_wait(agent, wait_id, end, record)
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
        let past = self.agent_mut(agent).past_mut()?;
        let mut taken = Borrowed::default();
        taken.add_what_a_wait_took(past.saved.get(name));
        past.saved.insert(name.clone(), saved_as(None, Some(WaitEnd::Dropped)));
        self.make_unread(agent, taken);
        Ok(())
    }

    /// Puts these back among the agent's unread messages and signals.
    pub(super) fn make_unread(&mut self, agent: Index, taken: Borrowed) {
        for message in taken.messages {
            self.put_back_in_inbox(agent, message);
        }
        for signal in taken.signals {
            self.keep_signal(agent, signal);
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
        let details = turn.details_mut();
        for wait in &mut details.waits {
            let Some(ask) = wait.ask_id() else { continue };
            self.asks.insert(ask, agent);
            if wait.until.is_some() && wait.cases.until.is_none() {
                Arc::make_mut(wait).until = (timeout_ms < u64::MAX).then(|| now.plus(timeout_ms));
                if let Some(name) = &wait.name {
                    details.past.saved.insert(name.clone(), saved_as(Some(wait.clone()), None));
                }
            }
        }
    }
}
