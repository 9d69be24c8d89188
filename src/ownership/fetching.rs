//! Calls that need shelves which are away, and when shelves are saved and put away.
//!
//! While shelves are on their way back, no call is decided, so calls keep their order, and nothing is put away.

use std::collections::BTreeSet;

use super::{
    call::Stage,
    io::{Action, Surroundings},
    state::{Fetch, Owned, Ownership, State},
    wire::Request,
};
use crate::{Error, Result, Timestamp, lifecycle::Wanted, store::snapshot::Fetched};

/// How long shelves stay that were brought back only to be read.
const TIDY_MS: u64 = if cfg!(test) { 20 } else { 5_000 };

impl Owned {
    fn wanted_for(&self, request: &Request) -> Vec<Wanted> {
        match request {
            Request::Command(command) => self.state.wanted_to_decide(command),
            Request::Diagnose { parent, .. } => self.state.wanted_to_show(*parent),
            Request::Withdraw(_) | Request::Fence => Vec::new(),
        }
    }

    pub(super) fn must_hold(&self, request: &Request) -> bool {
        self.is_fetching() || !self.wanted_for(request).is_empty()
    }

    /// Any decision may leave a shelf with nothing that needs it.
    pub(super) fn tidy_later(&mut self, now: Timestamp) {
        if self.state.snapshot_position() > 0 {
            self.tidy_at.get_or_insert(now.plus(TIDY_MS));
        }
    }
}

impl Ownership {
    /// Asks for all that the held calls need, unless shelves are on their way. Says whether any are.
    pub(super) fn fetch_for_held_calls(&mut self, around: &Surroundings<'_>) -> bool {
        let State::Owned(owned) = &mut self.state else { return false };
        if !owned.is_fetching() {
            let local = self.calls.values().filter(|call| call.stage == Stage::Waiting).flat_map(|call| &call.request);
            let remote = owned.held.iter().flat_map(|incoming| &incoming.posted.request);
            let wanted: BTreeSet<Wanted> = local.chain(remote).flat_map(|request| owned.wanted_for(request)).collect();
            if wanted.is_empty() {
                return false;
            }
            owned.fetch = Fetch::Due(wanted.into_iter().collect());
        }
        self.start_fetch(around);
        true
    }

    /// A shelf that has just been put away is not in the store until its snapshot is.
    pub(super) fn start_fetch(&mut self, around: &Surroundings<'_>) {
        let State::Owned(owned) = &mut self.state else { return };
        if let Fetch::Due(wanted) = &mut owned.fetch
            && owned.in_flight.as_ref().is_none_or(|batch| !batch.has_snapshot)
        {
            let id = (around.next_number)();
            self.actions.push(Action::Fetch { id, wanted: std::mem::take(wanted) });
            owned.fetch = Fetch::UnderWay { id, since: around.now };
        }
    }

    pub(super) fn fetch_ended(&mut self, id: u64, result: Result<Fetched>, around: &Surroundings<'_>) {
        let State::Owned(owned) = &mut self.state else { return };
        let since = match owned.fetch {
            Fetch::UnderWay { id: awaited, since } if awaited == id => since,
            _ => return,
        };
        match result {
            Ok(Fetched::Parts(parts)) => parts.into_iter().for_each(|part| owned.state.put_back(part)),
            Ok(Fetched::Rebuilt(whole)) => owned.state.complete_from(*whole),
            Err(error) if error.is_outage() => return self.begin_reloading(error, around.now),
            // A reload would find the same, so those that need the shelves fail and the others go on.
            Err(error) => self.refuse_held_calls(&error),
        }
        self.note_slow_store(since, around.now);
        let State::Owned(owned) = &mut self.state else { return };
        owned.fetch = Fetch::Idle;
        owned.tidy_later(around.now);

        match owned.backlog.take() {
            Some(dead) => self.decide_backlog(dead, around),
            None => self.decide_waiting(|_| true, around),
        }
        if let State::Owned(owned) = &mut self.state {
            for incoming in std::mem::take(&mut owned.held) {
                self.serve(incoming, around);
            }
        }
    }

    fn refuse_held_calls(&mut self, error: &Error) {
        let State::Owned(owned) = &mut self.state else { return };
        let mut held = std::mem::take(&mut owned.held);
        for incoming in &mut held {
            if incoming.posted.request.as_ref().is_ok_and(|request| !owned.wanted_for(request).is_empty()) {
                incoming.posted.request = Err(error.clone());
            }
        }
        owned.held = held;
        let Some(owned) = self.owned() else { return };
        let lacks = |request: &Request| !owned.wanted_for(request).is_empty();
        for call in self.waiting_calls(lacks) {
            self.answer(call, Err(error.clone()));
        }
    }

    /// A snapshot goes with the commit after the one that made it due, so that it delays none of that one's answers.
    pub(super) fn plan_snapshot(&mut self, around: &Surroundings<'_>) {
        if let State::Owned(owned) = &mut self.state
            && around.now >= self.no_snapshot_until
            && !owned.is_fetching()
            && owned.state.is_snapshot_due()
        {
            owned.open.takes_snapshot = true;
            owned.open.since.get_or_insert(around.now);
        }
    }

    pub(super) fn tidy_if_due(&mut self, now: Timestamp) {
        let State::Owned(owned) = &mut self.state else { return };
        if owned.tidy_at.take_if(|at| *at <= now).is_some() {
            owned.state.tidy(&owned.waiters);
        }
    }
}
