//! Sending batches to the store, and letting their effects happen only once they are durable.

use super::{
    batch::SentBatch,
    io::{Action, CommitResult, ProcessInfo},
    state::{Ownership, OwnershipState},
};
use crate::{
    StoreError, StoreErrorKind, Timestamp,
    lifecycle::{Effect, SLOW_MS},
};

impl Ownership {
    /// Plans an empty commit, to find out whether the store works.
    ///
    /// An outage stops the clocks of turns' waits, but a tree learns of an outage only from its own commits.
    pub(super) fn probe_store(&mut self, now: Timestamp) {
        if let OwnershipState::Owned(owned) = &mut self.state
            && owned.is_committed()
            && owned.waiters.has_turns_timeout()
        {
            owned.open.is_probe = true;
            owned.open.decided_at = Some(now);
        }
    }

    /// Hands the open batch to the store, unless another is in flight. A batch with nothing to write is done at once.
    pub(super) fn send_batch(&mut self, process: &ProcessInfo<'_>) {
        let OwnershipState::Owned(owned) = &mut self.state else { return };
        if owned.in_flight.is_some() || owned.open.is_empty() {
            return;
        }
        let open = std::mem::take(&mut owned.open);
        let id = (process.next_number)();
        let is_probe = open.is_probe;
        let takes_snapshot = open.takes_snapshot;
        let (mut batch, mut write) = open.seal(id, process.now, owned.lease, &owned.state, &mut owned.remote_calls);
        if takes_snapshot && !owned.is_fetching() {
            write.snapshot = owned.state.take_snapshot(&owned.waiters);
            batch.has_snapshot = true;
            batch.makes_snapshot_due = false;
        }
        if write.is_empty() && !is_probe {
            self.carry_out(batch);
        } else {
            owned.in_flight = Some(batch);
            self.actions.push(Action::Commit { batch: id, write: Box::new(write) });
        }
    }

    pub(super) fn commit_ended(&mut self, id: u64, result: CommitResult, process: &ProcessInfo<'_>) {
        let OwnershipState::Owned(owned) = &mut self.state else { return };
        let Some(batch) = owned.in_flight.take_if(|batch| batch.id == id) else { return };
        match result {
            CommitResult::Durable => {
                owned.durable_position = batch.end_position;
                self.note_slow_store(batch.sent_at, process.now);
                self.end_outage(process.now);
                self.start_fetch(process);
                if batch.makes_snapshot_due {
                    self.plan_snapshot(process);
                }
                // The store is the bottleneck, so it gets the next batch before this one's effects happen.
                if self.owned().is_some_and(|owned| owned.open.has_records()) {
                    self.send_batch(process);
                }
                self.carry_out(batch);
            }
            CommitResult::Refused => {
                self.actions.extend(batch.served.into_iter().map(Action::Forget));
                let stale = StoreError::new(
                    StoreErrorKind::Unavailable,
                    "the tree was claimed again, or this worker lost its lease",
                );
                self.begin_reloading(stale.into(), process.now);
            }
            CommitResult::Unknown(error) => {
                owned.in_flight = Some(batch);
                self.begin_reloading(error, process.now);
            }
        }
    }

    /// The store has just answered a request. If that was slow, the excess time does not count against turns' waits.
    pub(super) fn note_slow_store(&mut self, asked_at: Timestamp, now: Timestamp) {
        if let OwnershipState::Owned(owned) = &mut self.state {
            let slow_since = asked_at.plus(SLOW_MS);
            owned.waiters.stop_turns_clocks(slow_since, now);
            self.stalls.add(slow_since..now);
        }
    }

    /// Turns the effects of a durable batch into actions.
    pub(super) fn carry_out(&mut self, batch: SentBatch) {
        let mut answers = Vec::with_capacity(batch.local_effects.len());
        for effect in batch.local_effects {
            match effect {
                Effect::Start(_, request) => self.actions.push(Action::StartTurn(request)),
                Effect::Stop(_, run) => self.actions.push(Action::StopTurn(run)),
                Effect::Answer(call, answer) => answers.push((call, answer)),
                // This effect is always a letter, even to this process.
                Effect::CheckDeadline(..) => {}
            }
        }
        // An answer to an exit can stop a Manager, so the starts that would keep it come first.
        for (call, answer) in answers {
            self.answer(call, answer);
        }
        self.actions.extend(batch.served.into_iter().map(Action::Forget));
        if !batch.ended_parents.is_empty() {
            self.actions.push(Action::ParentsEnded(batch.ended_parents));
        }
    }
}
