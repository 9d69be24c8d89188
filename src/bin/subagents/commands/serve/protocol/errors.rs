//! The errors that the engine answers with. Their codes and kinds never change.

use std::fmt::Display;

use schemars::JsonSchema;
use serde::Serialize;
use subagents::Error;

use super::values::Id;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    ParseError = -32700,
    InvalidRequest = -32600,
    MethodNotFound = -32601,
    InvalidParams = -32602,
    Other = 1,
    Cancelled = 2,
    Invalid = 3,
    Setup = 4,
    NotAllowed = 5,
    NotFound = 6,
    Ended = 7,
    KeyConflict = 8,
    OverLimit = 9,
    BudgetExhausted = 10,
    TypeMismatch = 11,
    NameReused = 12,
    Owned = 13,
    Stopped = 14,
    Store = 15,
    StepFailed = 16,
    ChildFailed = 17,
    QuorumUnreachable = 18,
    Parted = 19,
}

/// The error of a response.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Fault {
    code: i32,
    /// The cause and, where there is one, the remedy.
    pub message: String,
    data: FaultData,
}

#[derive(Debug, Serialize, JsonSchema)]
struct FaultData {
    kind: Kind,
    /// Only for `child_failed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    child: Option<Box<FailedChild>>,
}

#[derive(Debug, Serialize, JsonSchema)]
struct FailedChild {
    id: Id,
    name: String,
    status: String,
    /// The child's own error, or why it was stopped.
    cause: String,
}

impl Fault {
    pub fn new(kind: Kind, message: impl Display) -> Self {
        Self { code: kind as i32, message: message.to_string(), data: FaultData { kind, child: None } }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let mut fault = Self::new(kind_of(&error), &error);
        if let Error::ChildFailed { id, name, status, cause, .. } = error {
            fault.data.child = Some(Box::new(FailedChild { id: Id(id), name, status: status.to_string(), cause }));
        }
        fault
    }
}

fn kind_of(error: &Error) -> Kind {
    match error {
        Error::TurnEnded => Kind::Cancelled,
        Error::Invalid { .. } | Error::AmbiguousAgent { .. } => Kind::Invalid,
        Error::Setup { .. } => Kind::Setup,
        Error::NotAllowed { .. } | Error::NotAChild { .. } | Error::NeedsApproval { .. } => Kind::NotAllowed,
        Error::UnknownAgent { .. } | Error::UnknownAgentType { .. } | Error::UnknownGate { .. } => Kind::NotFound,
        Error::Ended { .. } => Kind::Ended,
        Error::KeyConflict { .. } => Kind::KeyConflict,
        Error::OverLimit { .. } => Kind::OverLimit,
        Error::BudgetExhausted => Kind::BudgetExhausted,
        Error::TypeMismatch { .. } | Error::SchemaMismatch { .. } => Kind::TypeMismatch,
        Error::NameReused { .. } => Kind::NameReused,
        Error::Owned { .. } => Kind::Owned,
        Error::Stopped => Kind::Stopped,
        Error::Store(_) | Error::Damaged { .. } => Kind::Store,
        Error::ChildFailed { .. } => Kind::ChildFailed,
        Error::QuorumUnreachable { .. } => Kind::QuorumUnreachable,
        _ => Kind::Other,
    }
}
