//! Taking a tree, getting it back after a failure, and letting it go.

use std::collections::{BTreeMap, VecDeque};

use super::{
    backoff::Backoff,
    batch::OpenBatch,
    call::{LocalCall, Stage},
    io::{Action, Claim, Role, Surroundings},
    state::{Fetch, Forwarding, Outage, Owned, Ownership, Reloading, State},
    wire::Request,
};
use crate::{
    Error, Result, Timestamp, WorkerId,
    lifecycle::{CallId, Command, TreeState, Waiters},
    store::{Lease, lease_lost},
    time::millis,
};

/// How long to believe that another worker has the tree.
pub(super) const REMOTE_MS: u64 = 500;
/// How long a tree that cannot be read is left alone.
const AVOID_MS: u64 = 2_000;
/// After a commit with a snapshot has failed, the disk's last room is for records.
const SNAPSHOT_PAUSE_MS: u64 = if cfg!(test) { 50 } else { 60_000 };

impl Ownership {
    /// Does nothing unless the tree is unowned or remote.
    pub(super) fn claim(&mut self) {
        let cached = match &mut self.state {
            State::Unowned { cached, .. } => cached.take(),
            State::Remote { .. } => None,
            _ => return,
        };
        self.state = State::Claiming;
        self.actions.push(Action::Claim { cached });
    }

    pub(super) fn adopt(&mut self, now: Timestamp) {
        if !matches!(self.state, State::Unowned { avoid_until: Some(until), .. } if now < until) {
            self.claim();
        }
    }

    pub(super) fn assume_remote(&mut self, now: Timestamp) {
        if matches!(self.state, State::Unowned { .. } | State::Remote { .. }) {
            self.state = State::Remote { until: now.plus(REMOTE_MS) };
        }
    }

    pub(super) fn claim_ended(&mut self, result: Result<Claim>, around: &Surroundings<'_>) {
        let reloading = match std::mem::replace(&mut self.state, State::UNOWNED) {
            State::Reloading(reloading) => reloading,
            _ => Reloading::default(),
        };
        match result {
            Ok(Claim::Won { lease, .. }) if lease.worker != around.worker || !around.has_lease => {
                self.retry_claim(reloading, lease_lost(), around.now, around.now);
            }
            Ok(Claim::Won { lease, state, dead }) => self.become_owner(lease, *state, dead, reloading, around),
            Ok(Claim::Refused) => self.become_remote(reloading, around),
            Err(error) if error.is_outage() => self.retry_claim(reloading, error, around.now, around.now),
            Err(error) => {
                self.state = State::Unowned { cached: None, avoid_until: Some(around.now.plus(AVOID_MS)) };
                self.outage = None;
                self.actions.push(Action::Unusable(error.clone()));
                self.fail_calls(&error, |_| true);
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
        around: &Surroundings<'_>,
    ) {
        if let Some(batch) = reloading.unconfirmed.filter(|batch| batch.end <= state.position()) {
            self.carry_out(batch);
        }
        self.actions.extend(state.stopping_on(lease.worker).map(Action::StopTurn));
        self.actions.push(Action::Poll);
        let has_other_workers = state.workers().any(|worker| worker != lease.worker);
        self.state = State::Owned(Box::new(Owned {
            lease,
            won_number: (around.next_number)(),
            won_at: around.now,
            durable: state.position(),
            check_workers_at: has_other_workers.then_some(around.now),
            state,
            waiters: Waiters::default(),
            remote_calls: BTreeMap::new(),
            open: OpenBatch::default(),
            in_flight: None,
            release_at: None,
            fetch: Fetch::Idle,
            held: VecDeque::new(),
            backlog: None,
            tidy_at: None,
        }));
        self.decide_backlog(dead, around);
    }

    /// Recovers the tree, and decides the calls that waited for it. No call that is still here has taken effect.
    pub(super) fn decide_backlog(&mut self, dead: Vec<WorkerId>, around: &Surroundings<'_>) {
        for call in self.calls.values_mut().filter(|call| call.stage == Stage::Decided) {
            call.stage = Stage::Waiting;
        }
        if self.fetch_for_held_calls(around)
            && let State::Owned(owned) = &mut self.state
        {
            owned.backlog = Some(dead);
            return;
        }
        let asks_to_detach =
            |request: &Request| matches!(request, Request::Command(Command::Open(open)) if open.detach_queued);
        let detach_queued = !self.waiting_calls(asks_to_detach).is_empty();

        // Results come before any deadline is judged, and nothing starts before the opener's limits are set.
        let free_slots = std::mem::take(&mut self.free_slots);
        self.decide_waiting(Request::ends_a_turn, around);
        if self.role != Role::Operator {
            self.decide_alone(Command::Recover { dead, crashed: true, detach_queued }, around);
        }
        self.decide_waiting(Request::is_open, around);
        self.free_slots = free_slots;
        if self.role != Role::Operator {
            self.decide_alone(Command::Tick, around);
        }

        // A host goes first, so that it can cancel a turn whose call the store will never take.
        self.decide_waiting(|request| !request.is_from_a_turn(), around);
        self.decide_waiting(Request::is_from_a_turn, around);
    }

    pub(super) fn decide_waiting(&mut self, matches: impl Fn(&Request) -> bool, around: &Surroundings<'_>) {
        for call in self.waiting_calls(matches) {
            self.decide_call(call, around);
        }
    }

    pub(super) fn waiting_calls(&self, matches: impl Fn(&Request) -> bool) -> Vec<CallId> {
        self.calls_where(|call| call.stage == Stage::Waiting && call.request.as_ref().is_some_and(&matches))
    }

    fn become_remote(&mut self, reloading: Reloading, around: &Surroundings<'_>) {
        self.state = State::Remote { until: around.now.plus(REMOTE_MS) };
        self.end_outage(around.now);
        if reloading.was_owner {
            // A tree is only ever taken from a worker that counts as dead.
            self.actions.push(Action::DisownTurns);
            self.fail_calls(&lease_lost(), |call| call.stage == Stage::Decided);
        }
        for call in self.waiting_calls(|_| true) {
            match self.calls.get(&call).and_then(|call| call.request.as_ref()) {
                Some(request @ Request::Command(Command::Open(open))) if self.must_own(request) => {
                    self.answer(call, Err(Error::Owned { root: open.name.to_string() }));
                }
                _ => self.forward(call, around),
            }
        }
    }

    /// Drops all that was decided and is not known to be durable. The tree is then claimed and read again.
    pub(super) fn begin_reloading(&mut self, error: Error, now: Timestamp) {
        let State::Owned(owned) = &mut self.state else { return };
        let mut unconfirmed = owned.in_flight.take();
        self.actions.extend(owned.remote_calls.keys().copied().map(Action::Forget));
        self.actions.extend(owned.held.iter().map(|incoming| Action::Forget(incoming.call)));
        let mut since = if let Fetch::UnderWay { since, .. } = owned.fetch { since } else { now };
        if let Some(batch) = &mut unconfirmed {
            self.actions.extend(batch.served.drain(..).map(Action::Forget));
            since = since.min(batch.sent_at);
            if batch.has_snapshot {
                self.no_snapshot_until = now.plus(SNAPSHOT_PAUSE_MS);
            }
        }
        self.retry_claim(Reloading { retry_at: None, was_owner: true, unconfirmed }, error, since, now);
    }

    /// The store has been failing `since` then, or longer. Hosts get the error, and turns keep their calls.
    fn retry_claim(&mut self, reloading: Reloading, error: Error, since: Timestamp, now: Timestamp) {
        if self.outage.is_none() {
            self.actions.push(Action::OutageBegan(error.clone()));
        }
        let outage = self.outage.get_or_insert(Outage { error: error.clone(), since, backoff: Backoff::default() });
        outage.error = error.clone();
        let retry_at = Some(now.plus(millis(outage.backoff.next_pause())));
        self.state = State::Reloading(Reloading { retry_at, ..reloading });

        let is_in_the_mail = |call: &LocalCall| matches!(call.stage, Stage::Posted { .. });
        self.fail_calls(&error, |call| !call.is_from_a_turn && !is_in_the_mail(call));
    }

    pub(super) fn end_outage(&mut self, now: Timestamp) {
        if let Some(outage) = self.outage.take() {
            self.stalls.add(outage.since..now);
            self.actions.push(Action::OutageEnded);
        }
    }

    pub(super) fn forget_old_outage(&mut self, now: Timestamp) {
        if self.outage(now).is_none()
            && let Some(outage) = self.outage.take()
        {
            self.stalls.add(outage.since..self.owned().map_or(now, |owned| owned.won_at));
        }
    }

    /// Nothing that the old worker began can be finished by the new one: its turns and its mail died with it.
    pub(super) fn lease_lost(&mut self, now: Timestamp) {
        self.actions.push(Action::DisownTurns);
        self.begin_reloading(lease_lost(), now);
        if let State::Reloading(reloading) = &mut self.state {
            reloading.unconfirmed = None;
            reloading.was_owner = false;
        }
        self.fail_calls(&lease_lost(), |_| true);
        self.forwarding = Forwarding::default();
    }

    pub(super) fn release(&mut self) {
        self.state = match std::mem::replace(&mut self.state, State::UNOWNED) {
            State::Owned(owned) => {
                self.actions.extend(owned.remote_calls.keys().copied().map(Action::Forget));
                self.actions.push(Action::Release(owned.lease));
                State::Releasing { cached: Box::new(owned.state) }
            }
            other => other,
        };
    }

    pub(super) fn release_ended(&mut self, result: Result<()>, now: Timestamp) {
        let cached = match std::mem::replace(&mut self.state, State::UNOWNED) {
            State::Releasing { cached } => Some(cached),
            _ => None,
        };
        if let Err(error) = result {
            return self.retry_claim(Reloading::default(), error, now, now);
        }
        self.end_outage(now);
        self.state = State::Unowned { cached, avoid_until: None };
        if !self.calls.is_empty() {
            self.claim();
        }
    }
}
