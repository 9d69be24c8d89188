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
    /// On a store without leases. Nobody else would come for the tree, so it is kept while anything may need it.
    SoleOwner,
    /// Likewise, but it opens a root that another process owns, and runs turns for that one.
    SharingHost,
    /// On a store with leases. It lets go of a tree that has no running turn.
    SharingWorker,
    /// It holds a tree only to record a call. It recovers nothing and starts nothing.
    Operator,
}

/// What the machine is told of its process, with each input.
pub(crate) struct Surroundings<'a> {
    pub now: Timestamp,
    pub worker: WorkerId,
    /// False from the loss of that worker's lease until the process has joined as another.
    pub has_lease: bool,
    /// How many more turns this tree may start here.
    pub free_slots: usize,
    /// Whether this process starts turns of this runner.
    pub can_run: &'a dyn Fn(&str) -> bool,
    pub report_on: &'a dyn Fn(RunId) -> RunReport,
    pub new_id: &'a dyn Fn() -> AgentId,
    /// A number above any that this process has had before.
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
    ClaimEnded(Result<Claim>),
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
    /// The call may be in the mail all the same, or get there later.
    PostFailed {
        token: Token,
        error: Error,
    },
    RemoteAnswer {
        token: Token,
        answer: Result<Reply>,
    },
    /// A call from the mail. It ends in one [`Action::Forget`].
    RemoteCall(Box<Incoming>),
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

pub(crate) struct Incoming {
    pub call: CallId,
    /// Its id in the store.
    pub letter: u64,
    /// A [number](Surroundings::next_number) from before the poll that found it.
    pub poll_number: u64,
    pub posted: PostedCall<Result<Request>>,
}

pub(crate) enum Claim {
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
    /// It may have been written, or may yet be, until the tree is claimed again.
    Unknown(Error),
}

pub(crate) enum Action {
    /// Claim the tree and read it, from `cached` on. At most one claim or release is under way.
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
    /// Find out which of these have died.
    CheckWorkers(Vec<WorkerId>),
    Answer(CallId, Result<Reply>),
    /// This remote call is no longer in hand: it is answered, or a poll is to bring it again.
    Forget(CallId),
    Diagnose {
        call: CallId,
        parent: AgentId,
        silent_ms: u64,
    },
    StartTurn(Box<TurnRequest>),
    StopTurn(RunId),
    /// Others take this process for dead, so its turns of this tree must stop without a word.
    DisownTurns,
    /// These agents have children, and have come to rest.
    ParentsEnded(Vec<AgentId>),
    /// For the log.
    OutageBegan(Error),
    OutageEnded,
    Unusable(Error),
}
