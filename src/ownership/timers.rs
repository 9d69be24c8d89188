//! What the machine does by itself when its time has come, and when that next is.

use std::collections::BTreeSet;

use super::{
    io::{Action, ProcessInfo, Role},
    serving::CHECK_WORKERS_MS,
    state::{FenceStage, Owned, Ownership, OwnershipState},
};
use crate::{
    Timestamp, WorkerId,
    lifecycle::{Command, SLOW_MS},
};

/// How long a worker keeps an idle tree of a shared store, in case its caller has more to say.
const KEEP_IDLE_TREE_MS: u64 = 200;

impl Ownership {
    /// When [`Input::Advance`](super::Input::Advance) next has something to do, if no other input comes.
    pub fn next_wake(&self) -> Option<Timestamp> {
        let state_timer = match &self.state {
            OwnershipState::Owned(owned) if owned.is_fetching() => None,
            OwnershipState::Owned(owned) => {
                earliest([self.next_tick(owned), owned.check_workers_at, owned.release_at, owned.unload_at])
            }
            OwnershipState::Reloading(reloading) => reloading.retry_at,
            OwnershipState::Unowned { avoid_until, .. } => *avoid_until,
            OwnershipState::Claiming | OwnershipState::Remote { .. } | OwnershipState::Releasing { .. } => None,
        };
        let fence_timer = match self.forwarding.fence.as_ref().map(|fence| fence.stage) {
            Some(FenceStage::DueAt(due)) => Some(due),
            Some(FenceStage::Posted(_)) | None => None,
        };
        earliest([state_timer, fence_timer, self.forwarding.check_at])
    }

    /// When the core's next timer is to be fired.
    fn next_tick(&self, owned: &Owned) -> Option<Timestamp> {
        if self.role == Role::Operator {
            return None;
        }
        let next = owned.waiters.next_timer(&owned.state)?;
        // Timers wait for a slow commit. Nothing could come of them before it ends, and the store may be what held a
        // turn up.
        let waits_for_commit = owned.in_flight.as_ref().is_some_and(|batch| next >= batch.sent_at.plus(SLOW_MS));
        if waits_for_commit { None } else { Some(next) }
    }

    pub(super) fn advance(&mut self, process: &ProcessInfo<'_>) {
        self.advance_forwarding(process);
        let is_due = |time: &mut Timestamp| *time <= process.now;
        match &mut self.state {
            OwnershipState::Owned(_) => self.advance_as_owner(process),
            OwnershipState::Reloading(reloading) => {
                if reloading.retry_at.take_if(is_due).is_some() {
                    self.actions.push(Action::Claim { cached: None });
                }
            }
            OwnershipState::Unowned { avoid_until, .. } => {
                avoid_until.take_if(is_due);
            }
            OwnershipState::Claiming | OwnershipState::Remote { .. } | OwnershipState::Releasing { .. } => {}
        }
    }

    fn advance_as_owner(&mut self, process: &ProcessInfo<'_>) {
        let Some(owned) = self.owned() else { return };
        // A turn's result may be among the calls that wait for the fetch, so timers wait too.
        if owned.is_fetching() {
            self.send_batch(process);
            return;
        }
        if self.next_tick(owned).is_some_and(|next| next <= process.now) {
            self.decide_without_caller(Command::Tick, process);
        } else if self.free_slots > 0 && owned.state.can_start(process.can_run) {
            self.decide_without_caller(Command::Schedule, process);
        }
        self.check_workers(process.now);
        self.unload_if_due(process.now);
        if self.owned().is_some_and(Owned::is_committed) {
            self.plan_snapshot(process);
        }
        self.send_batch(process);
        self.release_if_unneeded(process);
    }

    fn check_workers(&mut self, now: Timestamp) {
        let OwnershipState::Owned(owned) = &mut self.state else { return };
        let is_due = owned.check_workers_at.take_if(|time| *time <= now).is_some();
        if !is_due || self.role == Role::Operator {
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

    fn release_if_unneeded(&mut self, process: &ProcessInfo<'_>) {
        let is_needed = self.owned().is_some_and(|owned| self.needs_tree(owned, process));
        let OwnershipState::Owned(owned) = &mut self.state else { return };
        if is_needed {
            owned.release_at = None;
            return;
        }
        let keep_ms = if self.role == Role::SharingWorker { KEEP_IDLE_TREE_MS } else { 0 };
        let release_at = *owned.release_at.get_or_insert(process.now.plus(keep_ms));
        if release_at <= process.now {
            self.release();
        }
    }

    fn needs_tree(&self, owned: &Owned, process: &ProcessInfo<'_>) -> bool {
        let has_calls = !self.calls.is_empty() || self.forwarding.fence.is_some();
        // An operator would never end a blocked call. The call stays in the mail, for an owner who will.
        let has_remote_calls = self.role != Role::Operator && !owned.remote_calls.is_empty();
        if has_calls || has_remote_calls || !owned.is_committed() {
            return true;
        }
        let tree = &owned.state;
        match self.role {
            Role::Operator => false,
            Role::SharingWorker => tree.needs_owner(),
            Role::SoleOwner | Role::SharingHost => {
                self.sessions > 0
                    || tree.needs_owner()
                    || tree.next_timer().is_some()
                    || tree.can_start(process.can_run)
            }
        }
    }
}

fn earliest(times: impl IntoIterator<Item = Option<Timestamp>>) -> Option<Timestamp> {
    times.into_iter().flatten().min()
}
