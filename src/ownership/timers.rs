//! What the machine does by itself when its time has come, and when that next is.

use std::collections::BTreeSet;

use super::{
    io::{Action, Role, Surroundings},
    serving::CHECK_WORKERS_MS,
    state::{FenceStage, Owned, Ownership, State},
};
use crate::{
    Timestamp, WorkerId,
    lifecycle::{Command, SLOW_MS},
};

/// How long a worker keeps an idle tree of a shared store, in case its caller has more to say.
const LINGER_MS: u64 = 200;

impl Ownership {
    /// When [`Input::Advance`](super::Input::Advance) next has something to do, if no other input comes.
    pub fn next_wake(&self) -> Option<Timestamp> {
        let of_state = match &self.state {
            State::Owned(owned) if owned.is_fetching() => None,
            State::Owned(owned) => [self.next_tick(owned), owned.check_workers_at, owned.release_at, owned.tidy_at]
                .into_iter()
                .flatten()
                .min(),
            State::Reloading(reloading) => reloading.retry_at,
            State::Unowned { avoid_until, .. } => *avoid_until,
            State::Claiming | State::Remote { .. } | State::Releasing { .. } => None,
        };
        let fence = match self.forwarding.fence.as_ref().map(|fence| fence.stage) {
            Some(FenceStage::DueAt(due)) => Some(due),
            Some(FenceStage::Posted(_)) | None => None,
        };
        [of_state, fence, self.forwarding.check_at].into_iter().flatten().min()
    }

    /// Timers wait for a slow commit: nothing could come of them before it, and the store may be what held a turn up.
    fn next_tick(&self, owned: &Owned) -> Option<Timestamp> {
        let next = owned.waiters.next_timer(&owned.state).filter(|_| self.role != Role::Operator)?;
        owned.in_flight.as_ref().is_none_or(|batch| next < batch.sent_at.plus(SLOW_MS)).then_some(next)
    }

    pub(super) fn advance(&mut self, around: &Surroundings<'_>) {
        self.advance_forwarding(around);
        let is_due = |at: &mut Timestamp| *at <= around.now;
        match &mut self.state {
            State::Owned(_) => self.advance_as_owner(around),
            State::Reloading(reloading) => {
                if reloading.retry_at.take_if(is_due).is_some() {
                    self.actions.push(Action::Claim { cached: None });
                }
            }
            State::Unowned { avoid_until, .. } => drop(avoid_until.take_if(is_due)),
            State::Claiming | State::Remote { .. } | State::Releasing { .. } => {}
        }
    }

    fn advance_as_owner(&mut self, around: &Surroundings<'_>) {
        let Some(owned) = self.owned() else { return };
        // A result may be among the calls that are held, so timers wait with them.
        if owned.is_fetching() {
            return self.send_batch(around);
        }
        if self.next_tick(owned).is_some_and(|next| next <= around.now) {
            self.decide_alone(Command::Tick, around);
        } else if self.free_slots > 0 && owned.state.can_start(around.can_run) {
            self.decide_alone(Command::Schedule, around);
        }
        self.check_workers(around.now);
        self.tidy_if_due(around.now);
        if self.owned().is_some_and(Owned::is_committed) {
            self.plan_snapshot(around);
        }
        self.send_batch(around);
        self.release_if_unneeded(around);
    }

    fn check_workers(&mut self, now: Timestamp) {
        let State::Owned(owned) = &mut self.state else { return };
        if owned.check_workers_at.take_if(|at| *at <= now).is_none() || self.role == Role::Operator {
            return;
        }
        let callers = owned.remote_calls.values().map(|call| call.from);
        let mut others: BTreeSet<WorkerId> = owned.state.workers().chain(callers).collect();
        others.remove(&owned.lease.worker);
        if !others.is_empty() {
            owned.check_workers_at = Some(now.plus(CHECK_WORKERS_MS));
            self.actions.push(Action::CheckWorkers(others.into_iter().collect()));
        }
    }

    fn release_if_unneeded(&mut self, around: &Surroundings<'_>) {
        let has_calls = !self.calls.is_empty() || self.forwarding.fence.is_some();
        let State::Owned(owned) = &mut self.state else { return };
        // An operator would never end a blocked call. The call stays in the mail, for an owner who will.
        let has_remote_calls = self.role != Role::Operator && !owned.remote_calls.is_empty();
        let is_in_use = has_calls || has_remote_calls || !owned.is_committed();
        let tree = &owned.state;
        let is_needed = is_in_use
            || match self.role {
                Role::Operator => false,
                Role::SharingWorker => tree.needs_owner(),
                Role::SoleOwner | Role::SharingHost => {
                    self.sessions > 0
                        || tree.needs_owner()
                        || tree.next_timer().is_some()
                        || tree.can_start(around.can_run)
                }
            };
        if is_needed {
            owned.release_at = None;
            return;
        }
        let linger_ms = if self.role == Role::SharingWorker { LINGER_MS } else { 0 };
        if *owned.release_at.get_or_insert(around.now.plus(linger_ms)) <= around.now {
            self.release();
        }
    }
}
