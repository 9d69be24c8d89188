//! What a decision comes to: records, and what to do once they are durable.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Reply;
use crate::{
    AgentId, Child, Limits, Message, Result, Text, Timestamp, TurnId, WorkerId,
    id::RunId,
    lifecycle::{
        events::Record,
        state::{Index, Location, Past, Profile, UnsavedWork, WorkspaceContext},
    },
};

/// Pairs a command with its answer, which may come from a later decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CallId(pub u64);

impl CallId {
    /// For a command whose answer nobody awaits.
    pub const NOBODY: Self = Self(0);
}

/// What one or more commands came to.
#[derive(Debug, Default)]
pub(crate) struct Decision {
    pub records: Vec<Record>,
    /// The agents whose status rows changed, with repeats.
    pub changed: Vec<Index>,
    pub effects: Vec<Effect>,
}

/// What to do once the records decided with it are durable.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Effect {
    Answer(CallId, Result<Reply>),
    Start(WorkerId, Box<TurnRequest>),
    Stop(WorkerId, RunId),
    /// Asks a worker whether this turn, which looks overdue, really is. It goes by mail, behind the turn's start.
    CheckDeadline(WorkerId, RunId),
}

/// All that a worker needs to run a turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TurnRequest {
    pub run: RunId,
    pub parent: Option<AgentId>,
    pub name: Option<Text>,
    pub turn: TurnId,
    pub attempt: u32,
    /// When the start was decided.
    pub at: Timestamp,
    pub queued_ms: u64,
    pub profile: Arc<Profile>,
    /// The tree's limits.
    pub limits: Arc<Limits>,
    /// The run's input, and then the messages that earlier attempts took.
    pub input: Vec<Message>,
    /// The endings that earlier attempts took.
    pub endings: Vec<Child>,
    pub earlier_runs: Option<Box<EarlierRuns>>,
    /// The W3C `traceparent` of the span that the run belongs under.
    pub trace: Option<Text>,
    pub priority: i16,
    pub location: Option<Box<Location>>,
    pub workspace_context: Option<Box<WorkspaceContext>>,
}

/// What a run is told of its turn's earlier runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct EarlierRuns {
    /// Empty unless the turn is a lead's.
    pub past: Past,
    /// The tree's budget was already spent when this run started.
    pub is_over_budget: bool,
    /// The turn's first input, if this run has another.
    pub task: Option<Text>,
    pub times_retried: u32,
    pub unsaved: Option<Box<UnsavedWork>>,
}
