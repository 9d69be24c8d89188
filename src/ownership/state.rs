//! The machine's states, and the questions that can be asked of it.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use super::{
    backoff::Backoff,
    batch::{OpenBatch, SentBatch},
    call::{CallStage, LocalCall, RemoteCall},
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
    pub(super) state: OwnershipState,
    /// This process's open calls, in the order in which they were made. No call is `Waiting` unless a claim, a release
    /// or a fetch is under way or due.
    pub(super) calls: BTreeMap<CallId, LocalCall>,
    pub(super) forwarding: Forwarding,
    /// This is set from a failure of the store until a write is durable again.
    pub(super) outage: Option<Outage>,
    /// Outages that have ended, and slow commits.
    pub(super) stalls: Stalls,
    /// After a commit with a snapshot has failed, no other snapshot is tried until this time.
    pub(super) no_snapshot_until: Timestamp,
    /// How many Sessions of hosts are open on the tree.
    pub(super) sessions: usize,
    /// What is left of [`ProcessInfo::free_slots`](super::ProcessInfo) during one input.
    pub(super) free_slots: usize,
    pub(super) actions: Vec<Action>,
}

pub(super) enum OwnershipState {
    Unowned {
        /// The state as it was when the tree was released, which saves reading it all again.
        cached: Option<Box<TreeState>>,
        /// If the tree could not be read, it is not adopted again until this time.
        avoid_until: Option<Timestamp>,
    },
    Claiming,
    Owned(Box<Owned>),
    /// The store may name this process as the owner, so the process must go on claiming until it knows.
    Reloading(Reloading),
    /// Another process owns the tree. Until this time, calls are forwarded without first trying to claim the tree.
    Remote {
        until: Timestamp,
    },
    Releasing {
        cached: Box<TreeState>,
    },
}

/// A tree that this process owns.
///
/// `state` is ahead of the store by the batches `in_flight` and `open`. No effect of those batches has happened yet.
pub(crate) struct Owned {
    pub(super) lease: Lease,
    /// A [number](super::ProcessInfo::next_number) that was taken when the claim was won.
    pub(super) won_number: u64,
    pub(super) won_at: Timestamp,
    pub(super) state: TreeState,
    pub(super) waiters: Waiters,
    pub(super) remote_calls: BTreeMap<CallId, RemoteCall>,
    pub(super) open: OpenBatch,
    /// Only one batch is in flight at a time, so there is never more than one commit whose result is unknown.
    pub(super) in_flight: Option<SentBatch>,
    /// The position up to which the store has confirmed.
    pub(super) durable_position: u64,
    /// This is set while a runner or a caller may be in another process.
    pub(super) check_workers_at: Option<Timestamp>,
    /// When to release the tree. This is set while nothing needs the tree.
    pub(super) release_at: Option<Timestamp>,
    pub(super) fetch: Fetch,
    /// Other processes' calls that wait for the fetch, in order.
    pub(super) held_remote_calls: VecDeque<Incoming>,
    /// This is set if the tree's recovery waits for the fetch.
    pub(super) pending_recovery: Option<PendingRecovery>,
    /// When to unload the snapshot parts that nothing needs.
    pub(super) unload_at: Option<Timestamp>,
}

pub(super) struct PendingRecovery {
    pub dead_workers: Vec<WorkerId>,
}

/// The progress of loading snapshot parts from the store.
pub(super) enum Fetch {
    Idle,
    /// These parts are to be read once the snapshot in flight is durable.
    Due(Vec<Wanted>),
    UnderWay {
        id: u64,
        since: Timestamp,
    },
}

#[derive(Default)]
pub(super) struct Reloading {
    /// When to claim the tree again. This is `None` while the claim is under way.
    pub retry_at: Option<Timestamp>,
    /// Whether this process had the tree, and never released it.
    pub was_owner: bool,
    /// The commit whose result is unknown. Only the owner writes, so the reloaded position will tell whether it landed.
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
    /// This has exactly the calls whose stage is `Posted`.
    pub posted: BTreeMap<Token, CallId>,
    /// When to check next that the tree still has an owner. This is set while a call or a fence is open.
    pub check_at: Option<Timestamp>,
    pub fence: Option<Fence>,
}

/// A fence settles what became of posts that failed.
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

impl OwnershipState {
    pub const UNOWNED: Self = Self::Unowned { cached: None, avoid_until: None };
}

impl Ownership {
    pub fn new(role: Role) -> Self {
        Self {
            role,
            state: OwnershipState::UNOWNED,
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

    /// Gives what is to be done, in order.
    pub fn take_actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.actions)
    }

    pub fn owned(&self) -> Option<&Owned> {
        if let OwnershipState::Owned(owned) = &self.state { Some(owned) } else { None }
    }

    /// Gives the store's last error, if the store still counts as failing.
    pub fn outage(&self, now: Timestamp) -> Option<&Error> {
        let is_quiet = |owned: &Owned| owned.is_committed() && now >= owned.won_at.plus(OUTAGE_MEMORY_MS);
        let outage = self.outage.as_ref()?;
        if self.owned().is_some_and(is_quiet) { None } else { Some(&outage.error) }
    }

    /// How many turns have a start in this process that is decided, and not yet durable.
    pub fn pending_starts(&self) -> usize {
        match &self.state {
            OwnershipState::Owned(owned) => {
                owned.open.starts + owned.in_flight.as_ref().map_or(0, |batch| batch.starts)
            }
            OwnershipState::Reloading(reloading) => reloading.unconfirmed.as_ref().map_or(0, |batch| batch.starts),
            _ => 0,
        }
    }

    /// Whether all that has been decided is durable, or has been given up.
    pub fn is_committed(&self) -> bool {
        match &self.state {
            OwnershipState::Owned(owned) => owned.is_committed() && !owned.is_fetching(),
            OwnershipState::Reloading(_) => self.calls.is_empty(),
            _ => true,
        }
    }

    /// Whether a new machine would do just as well as this one.
    pub fn is_finished(&self) -> bool {
        let is_idle =
            matches!(self.state, OwnershipState::Unowned { avoid_until: None, .. } | OwnershipState::Remote { .. });
        is_idle && self.calls.is_empty() && self.forwarding.fence.is_none()
    }

    /// Ends a call of this process, unless it has ended already.
    pub(super) fn answer(&mut self, call: CallId, answer: Result<Reply>) {
        if self.remove_call(call).is_some() {
            self.actions.push(Action::Answer(call, answer));
        }
    }

    pub(super) fn fail_calls(&mut self, error: &Error, matches: impl Fn(&LocalCall) -> bool) {
        for call in self.calls_where(matches) {
            self.answer(call, Err(error.clone()));
        }
    }

    pub(super) fn fail_all_calls(&mut self, error: &Error) {
        self.fail_calls(error, |_| true);
    }

    pub(super) fn calls_where(&self, matches: impl Fn(&LocalCall) -> bool) -> Vec<CallId> {
        self.calls.iter().filter(|(_, call)| matches(call)).map(|(&id, _)| id).collect()
    }

    pub(super) fn remove_call(&mut self, call: CallId) -> Option<LocalCall> {
        let removed = self.calls.remove(&call)?;
        if let CallStage::Posted { token, .. } = removed.stage {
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

    pub fn durable_position(&self) -> u64 {
        self.durable_position
    }

    /// The age of the oldest decision that is not durable.
    pub fn lag(&self, now: Timestamp) -> Duration {
        let oldest = self.in_flight.as_ref().map(|batch| batch.decided_at).or(self.open.decided_at);
        oldest.map_or(Duration::ZERO, |decided_at| now.since(decided_at))
    }

    pub fn is_fetching(&self) -> bool {
        !matches!(self.fetch, Fetch::Idle)
    }

    pub(super) fn is_committed(&self) -> bool {
        self.open.is_empty() && self.in_flight.is_none()
    }
}
