//! How a turn ended.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Status;
use crate::{
    AgentId, Text, TurnId, Usage,
    json::{canonical, is_default},
    text::head,
};

/// An error goes into the notice that the parent reads, which must stay small.
pub(crate) const MAX_ERROR_BYTES: usize = 8 << 10;

pub(crate) fn cut_error(error: &str) -> Text {
    let kept = head(error, MAX_ERROR_BYTES);
    if kept.len() < error.len() { format!("{kept}… (cut)").into() } else { kept.into() }
}

/// Why a turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// The runner returned its output.
    EndTurn,
    /// The agent called `finish`.
    Finished,
    /// The runner returned an error.
    Error,
    /// The runner panicked.
    Panic,
    /// The model stopped at its token limit.
    MaxTokens,
    /// The turn reached its cap on steps.
    MaxSteps,
    /// The output passed the size limit.
    OutputLimit,
    /// The tree's budget was spent.
    BudgetExhausted,
    /// The deadline passed.
    Deadline,
    /// The parent or an operator cancelled it.
    Cancelled,
    /// It was closed with work owed.
    Closed,
    /// An ancestor ended.
    ParentEnded,
    /// Its process, worker or Manager died.
    Crash,
    /// It was still running at the end of a graceful shutdown.
    Shutdown,
    /// Some of its work is not on its [workspace](crate::Workspace)'s branch.
    UnsavedWork,
    /// A sibling that it comes [after](crate::Spawn::after) did not complete.
    PredecessorFailed,
    /// Its work failed its [check](crate::AgentSpec::check) in each attempt.
    CheckFailed,
}

/// The record of a turn's end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    pub(crate) turn_id: TurnId,
    pub(crate) outcome: Status,
    pub(crate) stop_reason: StopReason,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) output: Option<Text>,
    /// Set in place of a long output: the number of the record in its agent's journal that has it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) output_at: Option<NonZeroU32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) error: Option<Text>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) truncated: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) discarded: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) usage: Option<Box<Usage>>,
}

impl Ending {
    /// The turn that ended.
    pub fn turn_id(&self) -> TurnId {
        self.turn_id
    }

    /// `completed`, `failed`, `timed_out`, `cancelled` or `detached`.
    pub fn outcome(&self) -> Status {
        self.outcome
    }

    /// Why it ended.
    pub fn stop_reason(&self) -> StopReason {
        self.stop_reason
    }

    /// Its output, or the JSON of its result if it called `finish`.
    pub fn output(&self) -> Option<&str> {
        self.output.as_deref()
    }

    /// Whether it has a long output that a [lean](crate::Session::lean) call left out.
    pub fn is_output_left_out(&self) -> bool {
        self.output_at.is_some()
    }

    /// What went wrong.
    pub fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }

    /// Whether the output is only what the turn had produced when it was cut short.
    pub fn is_truncated(&self) -> bool {
        self.truncated
    }

    /// How many unread messages were discarded with it.
    pub fn discarded(&self) -> usize {
        self.discarded as usize
    }

    /// What the turn used, over all its attempts.
    pub fn usage(&self) -> Usage {
        self.usage.as_deref().copied().unwrap_or_default()
    }

    /// Only a plain success leaves unread input for the next turn.
    pub(crate) fn keeps_inbox(&self) -> bool {
        self.stop_reason == StopReason::EndTurn
    }

    /// A copy without the output, if that is long and can be read from the journal.
    pub(crate) fn lean(&self) -> Self {
        let mut lean = self.clone();
        lean.drop_long_output();
        lean
    }

    pub(crate) fn drop_long_output(&mut self) {
        if self.is_output_left_out() {
            self.output = None;
        }
    }

    /// The text that tells a parent of this ending.
    pub(crate) fn notice(&self, child: AgentId) -> Text {
        if self.stop_reason == StopReason::Finished {
            return format!("[agent {child} finished] {}", self.output().unwrap_or("null")).into();
        }
        let mut body = json!({
            "child_id": child, "turn_id": self.turn_id, "outcome": self.outcome, "stop_reason": self.stop_reason,
        });
        if let Some(error) = self.error() {
            body["error"] = error.into();
        }
        format!("[agent {child} turn ended] {}", canonical(body)).into()
    }
}
