//! A model's call of a tool, and the call's result.

use serde_json::{Value, json};

use super::fit;
use crate::text::head;

/// One call that a model made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolCall {
    pub(super) name: String,
    pub(super) arguments: Value,
    pub(super) id: Option<String>,
    pub(super) is_approved: bool,
}

impl ToolCall {
    /// A call of the tool `name`. The arguments are a JSON object, or the text of one.
    pub fn new(name: impl Into<String>, arguments: impl Into<Value>) -> Self {
        Self { name: name.into(), arguments: arguments.into(), id: None, is_approved: false }
    }

    /// Makes the call safe to replay: with the turn, its id is the key of what it spawns or sends.
    /// Leave it out if your model repeats ids.
    #[must_use]
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Says that a person allowed this call of a tool whose permission is `ask`.
    #[must_use]
    pub fn approved(self) -> Self {
        Self { is_approved: true, ..self }
    }
}

/// The result of a call. It displays as the text for the model, which is within the limit on a tool result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolResult {
    pub(super) value: Value,
    is_error: bool,
}

impl ToolResult {
    pub(super) fn success(value: Value) -> Self {
        Self { value, is_error: false }
    }

    /// The result, or `{"error": …}` with how to correct the call.
    pub fn value(&self) -> &Value {
        &self.value
    }

    /// Whether the call failed.
    pub fn is_error(&self) -> bool {
        self.is_error
    }

    /// An error for the model, cut to `room` bytes.
    pub fn error(message: &str, room: usize) -> Self {
        let fitted =
            fit::largest_that_fits(message.len().min(room), room, |bytes| json!({"error": head(message, bytes)}));
        Self { value: fitted, is_error: true }
    }
}

impl std::fmt::Display for ToolResult {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.value.fmt(f)
    }
}
