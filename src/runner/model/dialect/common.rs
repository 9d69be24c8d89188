//! The form of messages and responses that all wire formats are written from and read into.

use serde_json::Value;

use super::super::reply::{ModelCall, ModelReply};

/// One message of a request. Two messages of the user never follow each other.
pub(crate) enum RequestMessage<'a> {
    User(String),
    Model {
        reply: &'a ModelReply,
        /// The reply as this model gave it. `None` if the reply was another model's, or had nothing but text and calls.
        native: Option<Value>,
        /// The result of each of the reply's calls.
        results: Vec<&'a str>,
    },
}

impl RequestMessage<'_> {
    /// Whether this is a reply that goes back in its provider's own form.
    pub fn is_native(&self) -> bool {
        matches!(self, Self::Model { native: Some(_), .. })
    }

    /// The texts of this message that the model is sure to be shown.
    pub fn texts(&self) -> Vec<&str> {
        match self {
            Self::User(text) => vec![text],
            Self::Model { reply, results, .. } => {
                let arguments = reply.calls.iter().map(ModelCall::object_text);
                arguments.chain([reply.text.as_str()]).chain(results.iter().copied()).collect()
            }
        }
    }
}

/// What a response says.
pub(crate) struct ModelResponse {
    pub text: String,
    pub calls: Vec<ModelCall>,
    pub native: Option<Value>,
    pub stop: StopCause,
    pub tokens: Option<TokenCounts>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum StopCause {
    Finished,
    /// The reply was cut at the limit on output tokens.
    Cut,
    ContextFull,
    Refused(String),
    /// Another try may go better.
    Interrupted(String),
    Unknown(String),
}

impl StopCause {
    /// Reads a provider's word for why a reply stopped. No two providers use one word for different things.
    pub fn named(reason: Option<&str>) -> Self {
        let Some(reason) = reason.filter(|reason| !reason.is_empty()) else {
            return Self::Interrupted("the reply ended before the provider had finished it".into());
        };
        match &*reason.to_lowercase() {
            "stop" | "end_turn" | "stop_sequence" | "eos" | "eos_token" | "complete" | "completed" | "tool_calls"
            | "tool_call" | "tool_use" | "function_call" => Self::Finished,
            "length" | "max_tokens" | "max_output_tokens" => Self::Cut,
            "model_length" | "model_context_window_exceeded" => Self::ContextFull,
            "refusal"
            | "content_filter"
            | "content_filtered"
            | "guardrail_intervened"
            | "sensitive"
            | "safety"
            | "recitation"
            | "language"
            | "blocklist"
            | "prohibited_content"
            | "spii" => Self::Refused(format!("the provider's content filter stopped the reply ({reason})")),
            "error"
            | "abort"
            | "aborted"
            | "cancelled"
            | "failed"
            | "in_progress"
            | "queued"
            | "network_error"
            | "timeout"
            | "insufficient_system_resource"
            | "pause_turn"
            | "malformed_function_call"
            | "malformed_response"
            | "unexpected_tool_call"
            | "other" => Self::Interrupted(format!("the provider broke the reply off ({reason})")),
            _ => Self::Unknown(format!("the reply stopped for a reason that is not known to mean success ({reason})")),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct TokenCounts {
    /// This includes the tokens that were read from the cache and written to it.
    pub input: u64,
    /// This includes the reasoning.
    pub output: u64,
    pub cached: u64,
    pub written_to_cache: u64,
    pub cost_usd: Option<f64>,
}
