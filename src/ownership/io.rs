//! What goes into the ownership machine, and what comes out.

use super::wire::{PostedCall, Request, Token};
use crate::{
    AgentId, Error, Result, Timestamp, WorkerId,
    id::RunId,
    lifecycle::{CallId, Reply, RunReport, TreeState, TurnRequest, Wanted},
    store::{Lease, Write, snapshot::Fetched},
};

/// Why a process owns trees, and so for how long.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    /// The process is on a store without leases. Nobody else would take a tree over, so the process keeps it while
    /// anything may need it.
    SoleOwner,
    /// The process keeps a tree as a sole owner does. It may also open a root that another process owns, and run
    /// turns for that process.
    SharingHost,
    /// The process is on a store with leases. It releases a tree that has no running turn.
    SharingWorker,
    /// The process holds a tree only to record a call. It recovers nothing and starts nothing.
    Operator,
}

/// What the machine is told of its process, with each input.
pub(crate) struct ProcessInfo<'a> {
    pub now: Timestamp,
    pub worker: WorkerId,
    /// This is false from the loss of that worker's lease until the process has joined as another worker.
    pub has_lease: bool,
    /// How many more turns this tree may start here.
    pub free_slots: usize,
    /// Whether this process starts turns from the queue of this name.
    pub can_run: &'a dyn Fn(&str) -> bool,
    /// What this process knows of a run.
    pub report_on: &'a dyn Fn(RunId) -> RunReport,
    pub new_id: &'a dyn Fn() -> AgentId,
    /// Gives a number above any that this process has had before.
    pub next_number: &'a dyn Fn() -> u64,
    /// How long another owner has to answer a host's call, beyond the call's own timeout.
    pub answer_within_ms: u64,
    /// The timeout of a host's wait that names none.
    pub default_wait_ms: u64,
}

pub(crate) enum Input {
    /// A call from this process. It ends in one [`Action::Answer`], unless it is abandoned.
    Call {
        call: CallId,
        request: Request,
    },
    /// Nobody awaits this call any more.
    Abandon(CallId),
    SessionOpened,
    SessionClosed,
    /// The tree has work owed, and no owner.
    Adopt,
    /// The store has just named another worker as the owner.
    OwnedElsewhere,
    ClaimEnded(Result<ClaimResult>),
    CommitEnded {
        batch: u64,
        result: CommitResult,
    },
    FetchEnded {
        id: u64,
        result: Result<Fetched>,
    },
    ReleaseEnded(Result<()>),
    /// This process is no longer the worker that it was.
    LeaseLost,
    /// A call could not be posted. It may be in the mail all the same, or get there later.
    PostFailed {
        token: Token,
        error: Error,
    },
    /// The tree's owner has answered a call that this process posted.
    RemoteAnswer {
        token: Token,
        answer: Result<Reply>,
    },
    /// A call from the mail. It ends in one [`Action::Forget`].
    RemoteCall(Box<Incoming>),
    /// The result of an [`Action::Diagnose`].
    Diagnosed {
        call: CallId,
        answer: Result<Reply>,
    },
    WorkersDied(Vec<WorkerId>),
    /// A call of the store that the tree had no part in has failed, or is slow.
    StoreInDoubt,
    /// No more input is waiting: do what is due, and commit what has been decided.
    Advance,
}

/// Another process's call, as a poll of the mail found it.
pub(crate) struct Incoming {
    pub call: CallId,
    /// The id of the call's letter in the store.
    pub letter: u64,
    /// A [number](ProcessInfo::next_number) that was taken before the poll began.
    pub poll_number: u64,
    pub posted: PostedCall<Result<Request>>,
}

pub(crate) enum ClaimResult {
    /// `state` is all that is durable, and `dead` are the workers of its runners that have died.
    Won { lease: Lease, state: Box<TreeState>, dead: Vec<WorkerId> },
    /// Another worker has the tree, or ours is dead.
    Refused,
}

#[derive(Clone)]
pub(crate) enum CommitResult {
    Durable,
    /// Nothing was written, since the lease is not the tree's current one.
    Refused,
    /// The batch may have been written, or may yet be, until the tree is claimed again.
    Unknown(Error),
}

pub(crate) enum Action {
    /// Claim the tree, and read what was written after `cached`. At most one claim or release is under way.
    Claim {
        cached: Option<Box<TreeState>>,
    },
    Release(Lease),
    Commit {
        batch: u64,
        write: Box<Write>,
    },
    /// Read these parts of the snapshot.
    Fetch {
        id: u64,
        wanted: Vec<Wanted>,
    },
    Post {
        from: WorkerId,
        token: Token,
        body: Vec<u8>,
    },
    /// Read the mail now.
    Poll,
    /// Find out which of these workers have died.
    CheckWorkers(Vec<WorkerId>),
    Answer(CallId, Result<Reply>),
    /// Stop keeping this remote call out of polls. Either it is answered, or a poll is to bring it again.
    Forget(CallId),
    Diagnose {
        call: CallId,
        parent: AgentId,
        silent_ms: u64,
    },
    StartTurn(Box<TurnRequest>),
    StopTurn(RunId),
    /// Others take this process for dead, so stop its turns of this tree, and ignore what they still say.
    StopAndIgnoreTurns,
    /// These agents have children, and have come to rest.
    ParentsEnded(Vec<AgentId>),
    /// Log that the store has begun to fail.
    OutageBegan(Error),
    /// Log that the store works again.
    OutageEnded,
    /// Log that the tree is gone or damaged.
    Unusable(Error),
}
