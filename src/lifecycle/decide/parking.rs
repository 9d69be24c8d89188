//! Parking a lead whose runner was dropped, and running it again.

use super::decider::Decider;
use crate::{
    QueueReason, Result, Text,
    lifecycle::{
        calls::Park,
        events::Event,
        state::{Index, WorkerInfo},
    },
};

impl Decider<'_> {
    pub(super) fn park(&mut self, agent: Index, park: Park) -> Result<()> {
        let Park { waits: names, limit, was_in_vain, unreached_waits } = park;
        self.drop_waits_that_took_input(agent, unreached_waits)?;
        let open: Vec<_> = names.iter().filter_map(|name| self.state.open_wait(agent, name)).collect();
        let reason = if open.iter().any(|wait| wait.ask.is_some()) {
            QueueReason::Ask
        } else if open.iter().any(|wait| !wait.cases.signals.is_empty()) {
            QueueReason::Signal
        } else if open.iter().any(|wait| wait.cases.message) {
            QueueReason::Message
        } else if limit.is_some() {
            QueueReason::Limit
        } else {
            QueueReason::Timer
        };
        let of_sleeps = open.iter().filter(|wait| wait.is_only_a_timer()).filter_map(|wait| wait.until);
        let until = of_sleeps.chain(limit.as_ref().map(|limit| limit.until)).min();
        // What the runner waited for may have come since the runner was dropped.
        let is_over = open.len() < names.len() || until.is_some_and(|until| until <= self.now);

        self.emit(agent, Event::Parked { reason, until, limit, was_in_vain, mismatch: None })?;
        self.end_waits_that_are_due(agent)?;
        if is_over {
            self.to_unpark.push(agent);
        }
        Ok(())
    }

    /// A wait that has taken nothing stays open, since a slow branch of the lead may yet come to it in a later run.
    fn drop_waits_that_took_input(&mut self, agent: Index, waits: Vec<Text>) -> Result<()> {
        for name in waits {
            let saved = self.state[agent].past().and_then(|past| past.wait(&name));
            if saved.is_some_and(|saved| saved.has_taken_input()) {
                self.drop_wait(agent, name)?;
            }
        }
        Ok(())
    }

    /// Parks a lead whose code does not fit its past. No wait wakes it.
    pub(super) fn park_blocked(&mut self, agent: Index, why: Text) -> Result<()> {
        let reason = QueueReason::Blocked;
        self.emit(agent, Event::Parked { reason, until: None, limit: None, was_in_vain: false, mismatch: Some(why) })
    }

    /// Runs the parked agents again whose waits have ended in this decision.
    pub(super) fn unpark(&mut self) -> Result<()> {
        for agent in std::mem::take(&mut self.to_unpark) {
            if self.state[agent].is_parked() && self.state[agent].reason != Some(QueueReason::Blocked) {
                self.start_or_queue(agent)?;
            }
        }
        Ok(())
    }

    /// Nothing says which code a worker has. So each worker that has the runner gets a try, except the one that failed.
    pub(super) fn try_other_code(&mut self, other: &WorkerInfo) -> Result<()> {
        for agent in self.state.blocked.clone() {
            let mismatch = self.state[agent].turn_details().and_then(|details| details.mismatch.as_ref());
            let has_tried = mismatch.is_some_and(|mismatch| mismatch.worker == other.worker);
            if !has_tried && other.can_run(&self.state.profile(agent).runner) {
                self.emit(agent, Event::Queued {})?;
            }
        }
        Ok(())
    }
}
