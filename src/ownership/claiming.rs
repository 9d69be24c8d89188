//! Taking a tree, getting it back after a failure, and releasing it.

use std::collections::{BTreeMap, VecDeque};

use super::{
    backoff::Backoff,
    batch::OpenBatch,
    call::{CallStage, LocalCall},
    io::{Action, ClaimResult, ProcessInfo, Role},
    state::{Fetch, Forwarding, Outage, Owned, Ownership, OwnershipState, PendingRecovery, Reloading},
    wire::Request,
};
use crate::{
    Error, Result, Timestamp, WorkerId,
    lifecycle::{CallId, Command, TreeState, Waiters},
    store::{Lease, lease_lost},
    time::millis,
};

/// How long to believe that another worker has the tree.
pub(super) const ASSUME_REMOTE_MS: u64 = 500;
/// How long a tree that cannot be read is left alone.
const AVOID_UNREADABLE_MS: u64 = 2_000;
/// How long no snapshot is tried after a commit with one has failed. If the disk is full, its last room is for records.
const SNAPSHOT_PAUSE_MS: u64 = if cfg!(test) { 50 } else { 60_000 };

impl Ownership {
    /// Begins a claim if the tree is unowned or remote, and otherwise does nothing.
    pub(super) fn claim(&mut self) {
        let cached = match &mut self.state {
            OwnershipState::Unowned { cached, .. } => cached.take(),
            OwnershipState::Remote { .. } => None,
            _ => return,
        };
        self.state = OwnershipState::Claiming;
        self.actions.push(Action::Claim { cached });
    }

    pub(super) fn adopt(&mut self, now: Timestamp) {
        let is_avoided = matches!(self.state, OwnershipState::Unowned { avoid_until: Some(until), .. } if now < until);
        if !is_avoided {
            self.claim();
        }
    }

    pub(super) fn assume_remote(&mut self, now: Timestamp) {
        if matches!(self.state, OwnershipState::Unowned { .. } | OwnershipState::Remote { .. }) {
            self.state = OwnershipState::Remote { until: now.plus(ASSUME_REMOTE_MS) };
        }
    }

    pub(super) fn claim_ended(&mut self, result: Result<ClaimResult>, process: &ProcessInfo<'_>) {
        let reloading = match std::mem::replace(&mut self.state, OwnershipState::UNOWNED) {
            OwnershipState::Reloading(reloading) => reloading,
            _ => Reloading::default(),
        };
        match result {
            // This process lost its lease while the claim was under way.
            Ok(ClaimResult::Won { lease, .. }) if lease.worker != process.worker || !process.has_lease => {
                self.retry_claim(reloading, lease_lost(), process.now, process.now);
            }
            Ok(ClaimResult::Won { lease, state, dead }) => self.become_owner(lease, *state, dead, reloading, process),
            Ok(ClaimResult::Refused) => self.become_remote(reloading, process),
            Err(error) if error.is_outage() => self.retry_claim(reloading, error, process.now, process.now),
            Err(error) => {
                let avoid_until = Some(process.now.plus(AVOID_UNREADABLE_MS));
                self.state = OwnershipState::Unowned { cached: None, avoid_until };
                self.outage = None;
                self.actions.push(Action::Unusable(error.clone()));
                self.fail_all_calls(&error);
                self.forwarding = Forwarding::default();
            }
        }
    }

    fn become_owner(
        &mut self,
        lease: Lease,
        state: TreeState,
        dead: Vec<WorkerId>,
        reloading: Reloading,
        process: &ProcessInfo<'_>,
    ) {
        // If the history reaches the end of the unconfirmed batch, that commit has landed.
        if let Some(batch) = reloading.unconfirmed
            && batch.end_position <= state.position()
        {
            self.carry_out(batch);
        }
        self.actions.extend(state.stopping_on(lease.worker).map(Action::StopTurn));
        self.actions.push(Action::Poll);
        let has_other_workers = state.workers().any(|worker| worker != lease.worker);
        self.state = OwnershipState::Owned(Box::new(Owned {
            lease,
            won_number: (process.next_number)(),
            won_at: process.now,
            durable_position: state.position(),
            check_workers_at: has_other_workers.then_some(process.now),
            state,
            waiters: Waiters::default(),
            remote_calls: BTreeMap::new(),
            open: OpenBatch::default(),
            in_flight: None,
            release_at: None,
            fetch: Fetch::Idle,
            held_remote_calls: VecDeque::new(),
            pending_recovery: None,
            unload_at: None,
        }));
        self.recover_and_decide_calls(dead, process);
    }

    /// Recovers the tree, and decides the calls that waited for it. No call that is still open has taken effect.
    pub(super) fn recover_and_decide_calls(&mut self, dead: Vec<WorkerId>, process: &ProcessInfo<'_>) {
        for call in self.calls.values_mut() {
            if call.stage == CallStage::Decided {
                call.stage = CallStage::Waiting;
            }
        }
        self.fetch_for_held_calls(process);
        if let OwnershipState::Owned(owned) = &mut self.state
            && owned.is_fetching()
        {
            owned.pending_recovery = Some(PendingRecovery { dead_workers: dead });
            return;
        }
        let asks_to_detach =
            |request: &Request| matches!(request, Request::Command(Command::Open(open)) if open.detach_queued);
        let detach_queued = !self.waiting_calls(asks_to_detach).is_empty();

        // The results of turns are decided before any deadline is judged. The free slots are withheld meanwhile, so
        // that no turn starts before the limits of a host that opens the tree are set.
        let free_slots = std::mem::take(&mut self.free_slots);
        self.decide_waiting(Request::ends_a_turn, process);
        if self.role != Role::Operator {
            self.decide_without_caller(Command::Recover { dead, crashed: true, detach_queued }, process);
        }
        self.decide_waiting(Request::is_open, process);
        self.free_slots = free_slots;
        if self.role != Role::Operator {
            self.decide_without_caller(Command::Tick, process);
        }

        // A host goes first, so that it can cancel a turn whose call the store will never take.
        self.decide_waiting(|request| !request.is_from_a_turn(), process);
        self.decide_waiting(Request::is_from_a_turn, process);
    }

    pub(super) fn decide_waiting(&mut self, matches: impl Fn(&Request) -> bool, process: &ProcessInfo<'_>) {
        for call in self.waiting_calls(matches) {
            self.decide_call(call, process);
        }
    }

    pub(super) fn waiting_calls(&self, matches: impl Fn(&Request) -> bool) -> Vec<CallId> {
        self.calls_where(|call| call.stage == CallStage::Waiting && call.request.as_ref().is_some_and(&matches))
    }

    fn become_remote(&mut self, reloading: Reloading, process: &ProcessInfo<'_>) {
        self.state = OwnershipState::Remote { until: process.now.plus(ASSUME_REMOTE_MS) };
        self.end_outage(process.now);
        if reloading.was_owner {
            // A tree is only ever taken from a worker that counts as dead.
            self.actions.push(Action::StopAndIgnoreTurns);
            self.fail_calls(&lease_lost(), |call| call.stage == CallStage::Decided);
        }
        for call in self.waiting_calls(|_| true) {
            let request = self.calls.get(&call).and_then(|call| call.request.as_ref());
            match request {
                Some(request @ Request::Command(Command::Open(open))) if self.must_own(request) => {
                    self.answer(call, Err(Error::Owned { root: open.name.to_string() }));
                }
                _ => self.forward(call, process),
            }
        }
    }

    /// Drops all that was decided and is not known to be durable. The tree is then claimed and read again.
    pub(super) fn begin_reloading(&mut self, error: Error, now: Timestamp) {
        let OwnershipState::Owned(owned) = &mut self.state else { return };
        let mut unconfirmed = owned.in_flight.take();
        self.actions.extend(owned.remote_calls.keys().copied().map(Action::Forget));
        self.actions.extend(owned.held_remote_calls.iter().map(|incoming| Action::Forget(incoming.call)));
        let mut failing_since = if let Fetch::UnderWay { since, .. } = owned.fetch { since } else { now };
        if let Some(batch) = &mut unconfirmed {
            self.actions.extend(batch.served.drain(..).map(Action::Forget));
            failing_since = failing_since.min(batch.sent_at);
            if batch.has_snapshot {
                self.no_snapshot_until = now.plus(SNAPSHOT_PAUSE_MS);
            }
        }
        self.retry_claim(Reloading { retry_at: None, was_owner: true, unconfirmed }, error, failing_since, now);
    }

    /// Plans another claim after a pause. Hosts get the error, and turns keep their calls.
    ///
    /// The store has been failing at least since `failing_since`.
    fn retry_claim(&mut self, reloading: Reloading, error: Error, failing_since: Timestamp, now: Timestamp) {
        if self.outage.is_none() {
            self.actions.push(Action::OutageBegan(error.clone()));
        }
        let new_outage = Outage { error: error.clone(), since: failing_since, backoff: Backoff::default() };
        let outage = self.outage.get_or_insert(new_outage);
        outage.error = error.clone();
        let retry_at = Some(now.plus(millis(outage.backoff.next_pause())));
        self.state = OwnershipState::Reloading(Reloading { retry_at, ..reloading });

        let is_in_the_mail = |call: &LocalCall| matches!(call.stage, CallStage::Posted { .. });
        self.fail_calls(&error, |call| !call.is_from_a_turn && !is_in_the_mail(call));
    }

    pub(super) fn end_outage(&mut self, now: Timestamp) {
        if let Some(outage) = self.outage.take() {
            self.stalls.add(outage.since..now);
            self.actions.push(Action::OutageEnded);
        }
    }

    /// Ends an outage after which the tree was reloaded, and has long had nothing to write that could end it.
    pub(super) fn forget_old_outage(&mut self, now: Timestamp) {
        if self.outage(now).is_none()
            && let Some(outage) = self.outage.take()
        {
            let ended_at = self.owned().map_or(now, |owned| owned.won_at);
            self.stalls.add(outage.since..ended_at);
        }
    }

    /// Nothing that the old worker began can be finished by the new one: its turns and its mail died with it.
    pub(super) fn lease_lost(&mut self, now: Timestamp) {
        self.actions.push(Action::StopAndIgnoreTurns);
        self.begin_reloading(lease_lost(), now);
        if let OwnershipState::Reloading(reloading) = &mut self.state {
            reloading.unconfirmed = None;
            reloading.was_owner = false;
        }
        self.fail_all_calls(&lease_lost());
        self.forwarding = Forwarding::default();
    }

    pub(super) fn release(&mut self) {
        self.state = match std::mem::replace(&mut self.state, OwnershipState::UNOWNED) {
            OwnershipState::Owned(owned) => {
                self.actions.extend(owned.remote_calls.keys().copied().map(Action::Forget));
                self.actions.push(Action::Release(owned.lease));
                OwnershipState::Releasing { cached: Box::new(owned.state) }
            }
            other => other,
        };
    }

    pub(super) fn release_ended(&mut self, result: Result<()>, now: Timestamp) {
        let cached = match std::mem::replace(&mut self.state, OwnershipState::UNOWNED) {
            OwnershipState::Releasing { cached } => Some(cached),
            _ => None,
        };
        if let Err(error) = result {
            self.retry_claim(Reloading::default(), error, now, now);
            return;
        }
        self.end_outage(now);
        self.state = OwnershipState::Unowned { cached, avoid_until: None };
        if !self.calls.is_empty() {
            self.claim();
        }
    }
}
