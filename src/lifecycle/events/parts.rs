//! The parts of events that have several fields. The serde names here are the stored format.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{AgentId, StopReason, Text, Timestamp, TurnId, json::is_default};

/// The messages and endings that a step or a round took from the inbox.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Reads {
    pub(crate) messages: BTreeSet<u64>,
    pub(crate) endings: BTreeSet<(AgentId, TurnId)>,
}

/// How one try of a [step](crate::Turn::step) failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StepFailure {
    /// What went wrong.
    pub error: Text,
    /// The stop reason that the turn gets if it fails with this error.
    pub reason: StopReason,
    /// Whether the error was [transient](crate::TurnError::transient).
    #[serde(default, skip_serializing_if = "is_default")]
    pub transient: bool,
    /// Whether the error was [permanent](crate::TurnError::permanent).
    #[serde(default, skip_serializing_if = "is_default")]
    pub permanent: bool,
    /// The error's [partial output](crate::TurnError::partial_output).
    #[serde(default, skip_serializing_if = "is_default")]
    pub partial: Option<Text>,
    /// The step's policy gives it another try, so the lead was not shown this failure.
    #[serde(default, skip_serializing_if = "is_default")]
    pub will_retry: bool,
    /// The try did not fail. The lead went on without it, as after a `select!`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dropped: bool,
}

/// What can end a wait, apart from an answer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct WaitCases {
    /// The deadline that the lead chose.
    #[serde(skip_serializing_if = "is_default")]
    pub until: Option<Timestamp>,
    /// Any of these signals.
    #[serde(skip_serializing_if = "is_default")]
    pub signals: Vec<SignalCase>,
    /// Any message.
    #[serde(skip_serializing_if = "is_default")]
    pub message: bool,
}

/// A signal that can end a wait.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SignalCase {
    /// The signal's name.
    pub name: Text,
    /// The JSON Schema that its value must fit.
    pub schema: Value,
}

/// What ended a wait, if no answer did. An `id` is the position of the record that brought the signal or the message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's text explains its fields")]
pub enum WokenBy {
    /// The wait's time was up.
    Time,
    /// The wait took this signal.
    #[non_exhaustive]
    Signal { id: u64 },
    /// This signal had come before the wait, and does not fit the wait's schema. The signal stays unread.
    #[non_exhaustive]
    WrongSignal { id: u64, why: Text },
    /// The wait took this message.
    #[non_exhaustive]
    Message { id: u64 },
}
