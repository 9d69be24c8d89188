//! Loading the snapshot parts that calls need, and deciding when parts are saved and unloaded.
//!
//! While parts are being loaded, every call is held back, so that calls keep their order. Nothing is unloaded then.

use std::collections::BTreeSet;

use super::{
    call::CallStage,
    io::{Action, ProcessInfo},
    state::{Fetch, Owned, Ownership, OwnershipState},
    wire::Request,
};
use crate::{Error, Result, Timestamp, lifecycle::Wanted, store::snapshot::Fetched};

/// How long snapshot parts stay in memory that were loaded only to be read.
const UNLOAD_AFTER_MS: u64 = if cfg!(test) { 20 } else { 5_000 };

impl Owned {
    /// The unloaded snapshot parts that the request needs.
    fn wanted_for(&self, request: &Request) -> Vec<Wanted> {
        match request {
            Request::Command(command) => self.state.wanted_to_decide(command),
            Request::Diagnose { parent, .. } => self.state.wanted_to_show(*parent),
            Request::Withdraw(_) | Request::Fence => Vec::new(),
        }
    }

    fn lacks_parts_for(&self, request: &Request) -> bool {
        !self.wanted_for(request).is_empty()
    }

    /// Whether the request must wait for a fetch.
    pub(super) fn must_hold(&self, request: &Request) -> bool {
        self.is_fetching() || self.lacks_parts_for(request)
    }

    /// Plans to unload the snapshot parts that nothing needs. Any decision may leave such a part.
    pub(super) fn plan_unloading(&mut self, now: Timestamp) {
        if self.state.snapshot_position() > 0 {
            self.unload_at.get_or_insert(now.plus(UNLOAD_AFTER_MS));
        }
    }
}

impl Ownership {
    /// Asks for all the snapshot parts that the held calls need, unless a fetch is already due or under way.
    pub(super) fn fetch_for_held_calls(&mut self, process: &ProcessInfo<'_>) {
        let OwnershipState::Owned(owned) = &mut self.state else { return };
        if !owned.is_fetching() {
            let mut wanted = BTreeSet::new();
            for call in self.calls.values() {
                if call.stage == CallStage::Waiting
                    && let Some(request) = &call.request
                {
                    wanted.extend(owned.wanted_for(request));
                }
            }
            for incoming in &owned.held_remote_calls {
                if let Ok(request) = &incoming.posted.request {
                    wanted.extend(owned.wanted_for(request));
                }
            }
            if wanted.is_empty() {
                return;
            }
            owned.fetch = Fetch::Due(wanted.into_iter().collect());
        }
        self.start_fetch(process);
    }

    /// Starts a fetch that is due, unless a snapshot is in flight. A part that has just been unloaded is not in the
    /// store until that snapshot is.
    pub(super) fn start_fetch(&mut self, process: &ProcessInfo<'_>) {
        let OwnershipState::Owned(owned) = &mut self.state else { return };
        if let Fetch::Due(wanted) = &mut owned.fetch
            && owned.in_flight.as_ref().is_none_or(|batch| !batch.has_snapshot)
        {
            let id = (process.next_number)();
            self.actions.push(Action::Fetch { id, wanted: std::mem::take(wanted) });
            owned.fetch = Fetch::UnderWay { id, since: process.now };
        }
    }

    pub(super) fn fetch_ended(&mut self, id: u64, result: Result<Fetched>, process: &ProcessInfo<'_>) {
        let OwnershipState::Owned(owned) = &mut self.state else { return };
        let asked_at = match owned.fetch {
            Fetch::UnderWay { id: awaited, since } if awaited == id => since,
            _ => return,
        };
        match result {
            Ok(Fetched::Parts(parts)) => {
                for part in parts {
                    owned.state.load(part);
                }
            }
            Ok(Fetched::Rebuilt(whole)) => owned.state.complete_from(*whole),
            Err(error) if error.is_outage() => {
                self.begin_reloading(error, process.now);
                return;
            }
            // A reload would find the same, so the calls that need the parts fail, and the others go on.
            Err(error) => self.refuse_held_calls(&error),
        }
        self.note_slow_store(asked_at, process.now);
        let OwnershipState::Owned(owned) = &mut self.state else { return };
        owned.fetch = Fetch::Idle;
        owned.plan_unloading(process.now);

        match owned.pending_recovery.take() {
            Some(recovery) => self.recover_and_decide_calls(recovery.dead_workers, process),
            None => self.decide_waiting(|_| true, process),
        }
        if let OwnershipState::Owned(owned) = &mut self.state {
            for incoming in std::mem::take(&mut owned.held_remote_calls) {
                self.serve(incoming, process);
            }
        }
    }

    /// Fails the held calls that need unloaded parts. A remote call gets the error when it is served.
    fn refuse_held_calls(&mut self, error: &Error) {
        let OwnershipState::Owned(owned) = &mut self.state else { return };
        let mut held = std::mem::take(&mut owned.held_remote_calls);
        for incoming in &mut held {
            if incoming.posted.request.as_ref().is_ok_and(|request| owned.lacks_parts_for(request)) {
                incoming.posted.request = Err(error.clone());
            }
        }
        owned.held_remote_calls = held;
        let Some(owned) = self.owned() else { return };
        for call in self.waiting_calls(|request| owned.lacks_parts_for(request)) {
            self.answer(call, Err(error.clone()));
        }
    }

    /// A snapshot goes with the commit after the one that made it due, so that it delays none of that one's answers.
    pub(super) fn plan_snapshot(&mut self, process: &ProcessInfo<'_>) {
        if let OwnershipState::Owned(owned) = &mut self.state
            && process.now >= self.no_snapshot_until
            && !owned.is_fetching()
            && owned.state.is_snapshot_due()
        {
            owned.open.takes_snapshot = true;
            owned.open.note_decision(process.now);
        }
    }

    pub(super) fn unload_if_due(&mut self, now: Timestamp) {
        let OwnershipState::Owned(owned) = &mut self.state else { return };
        if owned.unload_at.take_if(|time| *time <= now).is_some() {
            owned.state.unload_unneeded(&owned.waiters);
        }
    }
}
