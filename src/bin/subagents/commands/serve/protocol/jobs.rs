//! What the engine asks of a client. A job is such a request, and its id is the handle that the job's code makes calls on.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::values::{Handle, Id, RequestId};

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ToClient<'a> {
    /// Run an agent's code from the top. The result's `value` is the output, as a string.
    #[schemars(extend("gives" = "JobResult"))]
    Run {
        /// The name of the agent's type.
        agent: &'a str,
        id: Id,
        /// The input that began the turn.
        input: &'a str,
        /// Which attempt at the turn this is, from 1.
        attempt: u32,
        /// The trace context of the call that began the turn.
        #[serde(skip_serializing_if = "Option::is_none")]
        trace: Option<&'a str>,
    },
    /// Make one try of a step's work.
    #[schemars(extend("gives" = "JobResult"))]
    Work {
        /// The request that made the step.
        call: &'a RequestId,
        /// The step's idempotency key.
        key: String,
    },
    /// Run one round of a loop.
    #[schemars(extend("gives" = "JobResult"))]
    Round {
        /// The request that made the loop.
        call: &'a RequestId,
        /// How many rounds came before this one.
        number: u64,
        state: &'a Value,
    },
    /// Stop a job's code. A run is parked, blocked or ended, or a step's try is given up.
    Stop { job: Handle },
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobResult {
    /// A run's output, a step's value, or a loop's next state.
    pub value: Value,
    /// The round was the last, and `value` is the loop's result.
    #[serde(default)]
    pub done: bool,
}

/// The error with which a client answers a job.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct JobError {
    /// The text that is stored.
    pub message: String,
    #[serde(default)]
    pub data: JobErrorData,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobErrorData {
    #[serde(default)]
    pub kind: JobErrorKind,
    /// The request of the step or the loop whose own error this is. If the turn is retried, that step is tried again.
    pub cause: Option<RequestId>,
    /// These are joined, and stored in place of the message. An error is cut at 8 KiB, and this says where.
    #[serde(default)]
    pub parts: Vec<ErrorPart>,
}

/// The engine masks the text before it cuts it, so that no part of a secret is left.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ErrorPart {
    pub text: String,
    /// Keeps only this much of the start.
    pub first_bytes: Option<usize>,
    /// Keeps only this much of the end.
    pub last_bytes: Option<usize>,
}

impl ErrorPart {
    pub fn cut<'a>(&self, masked: &'a str) -> &'a str {
        let start = &masked[..masked.floor_char_boundary(self.first_bytes.unwrap_or(usize::MAX))];
        &start[start.ceil_char_boundary(start.len().saturating_sub(self.last_bytes.unwrap_or(usize::MAX)))..]
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobErrorKind {
    /// It fails a turn at once, and a step with `retry` is tried again.
    #[default]
    Error,
    /// A step with `retry` gives up at once.
    Permanent,
    /// A turn whose type has `retry` is tried again too.
    Transient,
    BudgetExhausted,
    /// The code cannot read the turn's input. A lead that has saved something is blocked.
    BadInput,
}
