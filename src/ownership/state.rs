//! The machine's states, and the questions that can be asked of it.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use super::{
    backoff::Backoff,
    batch::{OpenBatch, SentBatch},
    call::{LocalCall, RemoteCall, Stage},
    io::{Action, Incoming, Role},
    stalls::Stalls,
    wire::Token,
};
use crate::{
    AgentId, Error, Result, Timestamp, WorkerId,
    lifecycle::{CallId, Reply, TreeState, Waiters, Wanted},
    store::Lease,
};

/// A reloaded tree that has had nothing to write for this long no longer counts the store as failing.
const OUTAGE_MEMORY_MS: u64 = 3_000;

/// One tree, as one process sees it.
pub(crate) struct Ownership {
    pub(super) role: Role,
    pub(super) state: State,
    /// In the order in which they were made. None is `Waiting` unless a claim, a release or a fetch is under way or due.
    pub(super) calls: BTreeMap<CallId, LocalCall>,
    pub(super) forwarding: Forwarding,
    /// From a failure of the store until a write is durable again.
    pub(super) outage: Option<Outage>,
    /// Outages that have ended, and slow commits.
    pub(super) stalls: Stalls,
    pub(super) no_snapshot_until: Timestamp,
    /// The hosts' Sessions that are open on the tree.
    pub(super) sessions: usize,
    /// What is left of [`Surroundings::free_slots`](super::Surroundings) during one input.
    pub(super) free_slots: usize,
    pub(super) actions: Vec<Action>,
}

pub(super) enum State {
    Unowned {
        /// The state as it was when the tree was released, which saves reading it all again.
        cached: Option<Box<TreeState>>,
        /// The tree could not be read, and is not adopted again until then.
        avoid_until: Option<Timestamp>,
    },
    Claiming,
    Owned(Box<Owned>),
    /// The store may name this process as the owner, so it must go on until it knows.
    Reloading(Reloading),
    /// Calls are forwarded until then, without first trying to claim the tree.
    Remote {
        until: Timestamp,
    },
    Releasing {
        cached: Box<TreeState>,
    },
}

/// `state` runs ahead of the store by `in_flight` and then `open`. No effect of theirs has happened.
pub(crate) struct Owned {
    pub(super) lease: Lease,
    /// A [number](super::Surroundings::next_number) from when the claim was won, and the time.
    pub(super) won_number: u64,
    pub(super) won_at: Timestamp,
    pub(super) state: TreeState,
    pub(super) waiters: Waiters,
    pub(super) remote_calls: BTreeMap<CallId, RemoteCall>,
    pub(super) open: OpenBatch,
    /// At most one, so at most one commit's fate is ever unknown.
    pub(super) in_flight: Option<SentBatch>,
    /// The position up to which the store has confirmed.
    pub(super) durable: u64,
    /// Set while a runner or a caller may be in another process.
    pub(super) check_workers_at: Option<Timestamp>,
    pub(super) release_at: Option<Timestamp>,
    pub(super) fetch: Fetch,
    /// Other processes' calls that wait for the fetch, in order.
    pub(super) held: VecDeque<Incoming>,
    /// The workers that have died, if recovery itself waits for the fetch.
    pub(super) backlog: Option<Vec<WorkerId>>,
    pub(super) tidy_at: Option<Timestamp>,
}

/// Reading shelves back.
pub(super) enum Fetch {
    Idle,
    /// Once the snapshot in flight is durable.
    Due(Vec<Wanted>),
    UnderWay {
        id: u64,
        since: Timestamp,
    },
}

#[derive(Default)]
pub(super) struct Reloading {
    /// `None` while the claim is under way.
    pub retry_at: Option<Timestamp>,
    /// Whether this process had the tree, and never let go of it.
    pub was_owner: bool,
    /// The commit whose fate is unknown. Only the owner writes, so the reloaded position will tell.
    pub unconfirmed: Option<SentBatch>,
}

pub(super) struct Outage {
    pub error: Error,
    pub since: Timestamp,
    pub backoff: Backoff,
}

/// This process's calls in the mail.
#[derive(Default)]
pub(super) struct Forwarding {
    /// Exactly the calls whose stage is `Posted`.
    pub posted: BTreeMap<Token, CallId>,
    /// When to check next that the tree still has an owner. Set while a call or a fence is open.
    pub check_at: Option<Timestamp>,
    pub fence: Option<Fence>,
}

/// Settles what became of posts that failed.
pub(super) struct Fence {
    pub stage: FenceStage,
    pub first_failure: Timestamp,
    pub backoff: Backoff,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FenceStage {
    DueAt(Timestamp),
    Posted(Token),
}

impl State {
    pub const UNOWNED: Self = Self::Unowned { cached: None, avoid_until: None };
}

impl Ownership {
    pub fn new(role: Role) -> Self {
        Self {
            role,
            state: State::UNOWNED,
            calls: BTreeMap::new(),
            forwarding: Forwarding::default(),
            outage: None,
            stalls: Stalls::default(),
            no_snapshot_until: Timestamp::default(),
            sessions: 0,
            free_slots: 0,
            actions: Vec::new(),
        }
    }

    /// What is to be done, in order.
    pub fn take_actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.actions)
    }

    pub fn owned(&self) -> Option<&Owned> {
        if let State::Owned(owned) = &self.state { Some(owned) } else { None }
    }

    /// Why the store is thought to be failing.
    pub fn outage(&self, now: Timestamp) -> Option<&Error> {
        let is_quiet = |owned: &Owned| owned.is_committed() && now >= owned.won_at.plus(OUTAGE_MEMORY_MS);
        self.outage.as_ref().filter(|_| !self.owned().is_some_and(is_quiet)).map(|outage| &outage.error)
    }

    /// The turns whose start here is decided, and not yet durable.
    pub fn pending_starts(&self) -> usize {
        match &self.state {
            State::Owned(owned) => owned.open.starts + owned.in_flight.as_ref().map_or(0, |batch| batch.starts),
            State::Reloading(reloading) => reloading.unconfirmed.as_ref().map_or(0, |batch| batch.starts),
            _ => 0,
        }
    }

    /// Whether all that has been decided is durable, or has been given up.
    pub fn is_committed(&self) -> bool {
        match &self.state {
            State::Owned(owned) => owned.is_committed() && !owned.is_fetching(),
            State::Reloading(_) => self.calls.is_empty(),
            _ => true,
        }
    }

    /// Whether a new machine would do just as well as this one.
    pub fn is_finished(&self) -> bool {
        matches!(self.state, State::Unowned { avoid_until: None, .. } | State::Remote { .. })
            && self.calls.is_empty()
            && self.forwarding.fence.is_none()
    }

    /// Ends a call of this process, unless it has ended already.
    pub(super) fn answer(&mut self, call: CallId, answer: Result<Reply>) {
        if self.remove_call(call).is_some() {
            self.actions.push(Action::Answer(call, answer));
        }
    }

    pub(super) fn fail_calls(&mut self, error: &Error, fails: impl Fn(&LocalCall) -> bool) {
        for call in self.calls_where(fails) {
            self.answer(call, Err(error.clone()));
        }
    }

    pub(super) fn calls_where(&self, matches: impl Fn(&LocalCall) -> bool) -> Vec<CallId> {
        self.calls.iter().filter(|(_, call)| matches(call)).map(|(&id, _)| id).collect()
    }

    pub(super) fn remove_call(&mut self, call: CallId) -> Option<LocalCall> {
        let removed = self.calls.remove(&call)?;
        if let Stage::Posted { token, .. } = removed.stage {
            self.forwarding.posted.remove(&token);
        }
        Some(removed)
    }
}

impl Owned {
    pub fn state(&self) -> &TreeState {
        &self.state
    }

    /// How many of the agent's calls are blocked.
    pub fn waiters_of(&self, agent: AgentId) -> usize {
        self.state.lookup(agent).map_or(0, |agent| self.waiters.count_of(agent))
    }

    pub fn durable(&self) -> u64 {
        self.durable
    }

    /// The age of the oldest decision that is not durable.
    pub fn lag(&self, now: Timestamp) -> Duration {
        let oldest = self.in_flight.as_ref().map(|batch| batch.decided_at).or(self.open.since);
        oldest.map_or(Duration::ZERO, |since| now.since(since))
    }

    pub fn is_fetching(&self) -> bool {
        !matches!(self.fetch, Fetch::Idle)
    }

    pub(super) fn is_committed(&self) -> bool {
        self.open.since.is_none() && self.in_flight.is_none()
    }
}
