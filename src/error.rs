//! Every way in which a call can be refused or fail.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    AgentId, Limit, Status,
    text::{listing, quote},
};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call was refused or failed. The text names the cause and, where there is one, the remedy.
///
/// A refused call has written nothing. After [`Error::Store`] or [`Error::Stopped`] a call has happened either
/// whole or not at all; give it a key to make it safe to repeat.
#[derive(Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's text explains its fields")]
pub enum Error {
    /// The caller has no agent type of this name.
    #[error("unknown agent type {}; the known types are: {}", quote(.name), listing(.known))]
    #[non_exhaustive]
    UnknownAgentType { name: String, known: Vec<String> },

    /// No agent has this id or name.
    #[error("no agent matches {}; the candidates are: {}", quote(.id), listing(.candidates))]
    #[non_exhaustive]
    UnknownAgent { id: String, candidates: Vec<String> },

    /// More than one agent fits a name or a part of an id.
    #[error("{} matches more than one agent; use one of these ids: {}", quote(.id), listing(.candidates))]
    #[non_exhaustive]
    AmbiguousAgent { id: String, candidates: Vec<String> },

    /// The agent exists, but is not across one direct edge from the caller.
    #[error(
        "agent {id} is not a direct child of {caller}; an agent acts on its own children, and can also send to its own parent"
    )]
    #[non_exhaustive]
    NotAChild { id: AgentId, caller: AgentId },

    /// The agent, or its parent, has ended and cannot take this call.
    #[error("agent {id} is {status}; {remedy}")]
    #[non_exhaustive]
    Ended { id: AgentId, status: Status, remedy: String },

    /// The key was already used, by this caller, for another request.
    #[error("the key {} was already used for a different request; repeat that request exactly, or use a new key", quote(.key))]
    #[non_exhaustive]
    KeyConflict { key: String },

    /// The call would pass a limit.
    #[error("{} would be {needed}, and the limit is {max}; {}", .limit.subject(), .limit.remedy())]
    #[non_exhaustive]
    OverLimit { limit: Limit, max: u64, needed: u64 },

    /// The tree's budget is spent.
    #[error("the tree's budget is spent; open its root with a larger budget to go on")]
    BudgetExhausted,

    /// The caller may not do this.
    #[error("{reason}")]
    #[non_exhaustive]
    NotAllowed { reason: String },

    /// The agent may call this tool once a person allows it.
    #[error("a person has to approve each call of {}; ask first", quote(.tool))]
    #[non_exhaustive]
    NeedsApproval { tool: String },

    /// Something outside the library that the call needs is missing or does not fit, such as a folder, a client or a peer.
    #[error("{reason}")]
    #[non_exhaustive]
    Setup { reason: String },

    /// An argument or a spec is malformed.
    #[error("{reason}")]
    #[non_exhaustive]
    Invalid { reason: String },

    /// A result or an answer does not fit its JSON Schema.
    #[error("the value does not fit its schema: {}", .faults.join("; "))]
    #[non_exhaustive]
    SchemaMismatch { faults: Vec<String> },

    /// The calling turn has already ended, through a cancel, a deadline or `finish`.
    #[error("this turn has ended, so its calls are refused; return from it")]
    TurnEnded,

    /// Another live process owns the tree.
    #[error("another process owns the root {}; wait for it to end, or use another root", quote(.root))]
    #[non_exhaustive]
    Owned { root: String },

    /// The Runtime has shut down.
    #[error("the runtime has stopped; start a new one on the same store to carry on")]
    Stopped,

    /// A stored record cannot be read. Other trees are not affected.
    #[error("record {number} in the journal of agent {agent} is damaged: {reason}")]
    #[non_exhaustive]
    Damaged { agent: AgentId, number: u64, reason: String },

    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),

    /// Two steps, loops, waits or groups of one turn or round have the same name.
    #[error("the name {} is used twice in this turn; give each step, sleep, ask and group its own, or put the loop in `repeat`", quote(.name))]
    #[non_exhaustive]
    NameReused { name: String },

    /// An input, an output, a signal or an answer cannot be read as its type. The stored text is kept.
    #[error("{what} does not fit its type: {reason}")]
    #[non_exhaustive]
    TypeMismatch { what: String, reason: String },

    /// A person said no, perhaps with a reason, or nobody answered within the [timeout](crate::Limits::ask_timeout).
    #[error("{} was refused{}", quote(.name), refusal_cause(*.timed_out, .why.as_deref()))]
    #[non_exhaustive]
    Refused { name: String, timed_out: bool, why: Option<String> },

    /// A child that had to complete did not.
    #[error("the child {} ({id}) is {status}: {cause}", quote(.name))]
    #[non_exhaustive]
    ChildFailed { id: AgentId, name: String, status: Status, cause: String },

    /// The store has no gate of this name.
    #[error("there is no gate {}; define it with `RuntimeBuilder::gate`, or with `--gate NAME=5,60/1m`", quote(.name))]
    #[non_exhaustive]
    UnknownGate { name: String },

    /// Too few of a group can still succeed.
    #[error("{needed} of the group had to succeed, and at most {possible} can; spawn more, or ask for fewer{}", first_failure(.cause.as_deref()))]
    #[non_exhaustive]
    QuorumUnreachable { needed: usize, possible: usize, cause: Option<String> },
}

fn refusal_cause(timed_out: bool, why: Option<&str>) -> String {
    match why {
        _ if timed_out => ", since nobody answered in time; answer sooner, or raise `ask_timeout`".into(),
        Some(why) => format!(" by a person: {why}"),
        None => " by a person".into(),
    }
}

fn first_failure(cause: Option<&str>) -> String {
    match cause {
        Some(cause) => format!(". The first failure: {cause}"),
        None => String::new(),
    }
}

/// The same text as `Display`, since this is what `unwrap`, and `?` in `main`, show to a person.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error {
    pub(crate) fn invalid(reason: impl Into<String>) -> Self {
        Self::Invalid { reason: reason.into() }
    }

    /// An [`Error::Setup`], for a runner or a tool that lacks something which it needs, such as a folder or a key.
    pub fn setup(reason: impl Into<String>) -> Self {
        Self::Setup { reason: reason.into() }
    }

    pub(crate) fn unanswered(name: &str) -> Self {
        Self::Refused { name: name.into(), timed_out: true, why: None }
    }

    pub(crate) fn unknown_word(word: &str) -> Self {
        Self::invalid(format!("{} is not one of the choices", quote(word)))
    }

    pub(crate) fn not_allowed(reason: impl Into<String>) -> Self {
        Self::NotAllowed { reason: reason.into() }
    }

    /// Whether the store failed in a way that somebody can mend, as when it is away, locked, full or read-only.
    /// A turn's calls wait that out; a host that wants to can try its own again.
    pub fn is_outage(&self) -> bool {
        use StoreErrorKind::{Corrupt, NewerFormat, NotAStore, NotFound, Unsupported};
        let Self::Store(error) = self else { return false };
        !matches!(error.kind(), NotFound | NotAStore | NewerFormat | Corrupt | Unsupported)
    }

    /// Whether the same call may succeed later with nothing changed by the caller.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Store(error) if error.kind() == StoreErrorKind::Unavailable)
    }
}

/// A failure of a [`Store`](crate::store::Store).
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{kind}: {detail}")]
pub struct StoreError {
    kind: StoreErrorKind,
    detail: String,
}

impl StoreError {
    /// An error of this kind. `detail` is shown to people, so it must hold no secret.
    pub fn new(kind: StoreErrorKind, detail: impl fmt::Display) -> Self {
        Self { kind, detail: detail.to_string() }
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> StoreErrorKind {
        self.kind
    }
}

/// The kinds of [`StoreError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, Serialize, Deserialize)]
#[non_exhaustive]
pub enum StoreErrorKind {
    /// There is no store at this place.
    #[strum(to_string = "the store does not exist")]
    NotFound,
    /// The file or schema belongs to something else.
    #[strum(to_string = "not a subagents store")]
    NotAStore,
    /// A later release wrote the store.
    #[strum(to_string = "the store has a newer format than this release reads")]
    NewerFormat,
    /// The store, or its folder, cannot be written.
    #[strum(to_string = "the store is read-only")]
    ReadOnly,
    /// The disk is full.
    #[strum(to_string = "the store's disk is full")]
    Full,
    /// The server refused the credentials.
    #[strum(to_string = "the store refused the login")]
    Denied,
    /// The store cannot be reached, or is busy. It may come back.
    #[strum(to_string = "the store is unavailable")]
    Unavailable,
    /// Stored data is not what was written.
    #[strum(to_string = "the store is damaged")]
    Corrupt,
    /// Any other failure.
    #[strum(to_string = "the store failed")]
    Other,
    /// A store of your own cannot do what the call needs.
    #[strum(to_string = "the store cannot do this")]
    Unsupported,
}
