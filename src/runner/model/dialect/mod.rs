//! What genai's common form of a conversation loses, for each wire format.
//!
//! genai finds the provider, signs the request, sends it and splits its stream. But it trims reasoning, drops fields that
//! it does not know, and folds stop reasons together. So a reply is read from the provider's own JSON, and goes back as
//! that JSON.

mod anthropic;
mod chat;
mod gemini;
pub(super) mod other;
mod responses;

use genai::adapter::AdapterKind;
use serde_json::{Value, json};

use super::transcript::{Call, ModelReply};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Dialect {
    /// OpenAI's Chat Completions, which most servers speak.
    Chat,
    Responses,
    Anthropic,
    Gemini,
    /// Left to genai.
    Other,
}

/// One message of a request. Two of the user's never follow each other.
pub(super) enum Said<'a> {
    User(String),
    Model {
        reply: &'a ModelReply,
        /// The reply as this model gave it. `None` if it was another's, or had nothing but text and calls.
        native: Option<Value>,
        /// One for each call.
        results: Vec<&'a str>,
    },
}

impl Said<'_> {
    /// All that the model is sure to be shown of it.
    pub fn texts(&self) -> Vec<&str> {
        match self {
            Self::User(text) => vec![text],
            Self::Model { reply, results, .. } => {
                let arguments = reply.calls.iter().map(Call::object_text);
                arguments.chain([reply.text.as_str()]).chain(results.iter().copied()).collect()
            }
        }
    }
}

/// What a response says.
pub(super) struct Reading {
    pub text: String,
    pub calls: Vec<Call>,
    pub native: Option<Value>,
    pub stop: Stop,
    pub tokens: Option<Tokens>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Stop {
    Finished,
    /// At the limit on output tokens.
    Cut,
    ContextFull,
    Refused(String),
    /// Another try may go better.
    Interrupted(String),
    Unknown(String),
}

#[derive(Clone, Copy, Default)]
pub(super) struct Tokens {
    /// With those read from and written to the cache.
    pub input: u64,
    /// With the reasoning.
    pub output: u64,
    pub cached: u64,
    pub written_to_cache: u64,
    pub cost_usd: Option<f64>,
}

impl Dialect {
    pub fn of(provider: AdapterKind) -> Self {
        use AdapterKind::{
            Aliyun, DeepSeek, Groq, Kimi, Mistral, Moonshot, Ollama, OpenAI, OpenRouter, Together, Xai, Zai,
        };
        match provider {
            OpenAI | DeepSeek | Mistral | OpenRouter | Ollama | Groq | Xai | Together | Kimi | Moonshot | Zai
            | Aliyun => Self::Chat,
            AdapterKind::OpenAIResp => Self::Responses,
            AdapterKind::Anthropic => Self::Anthropic,
            AdapterKind::Gemini => Self::Gemini,
            _ => Self::Other,
        }
    }

    /// The fields of a request's body that hold the conversation.
    pub fn conversation(self, system: Option<&str>, messages: Vec<Said<'_>>, caches: bool) -> Value {
        match self {
            Self::Chat => json!({"messages": chat::messages(system, messages)}),
            Self::Responses => json!({"input": responses::input(messages)}),
            Self::Anthropic => json!({"messages": anthropic::messages(messages, caches)}),
            Self::Gemini => json!({"contents": gemini::contents(messages)}),
            Self::Other => json!({}),
        }
    }

    /// `None` if it is left to genai.
    pub fn read(self, body: &Value) -> Option<Reading> {
        match self {
            Self::Chat => Some(chat::read(body)),
            Self::Responses => Some(responses::read(body)),
            Self::Anthropic => Some(anthropic::read(body)),
            Self::Gemini => Some(gemini::read(body)),
            Self::Other => None,
        }
    }

    /// Adds one frame of a stream to `body`, which so becomes the response that a plain request gets. Gives the new text.
    pub fn add_frame(self, body: &mut Value, frame: &Value) -> String {
        if let Some(error) = frame.get("error").filter(|error| !error.is_null()) {
            body["error"] = error.clone();
        }
        match self {
            Self::Chat => chat::add_frame(body, frame),
            Self::Responses => responses::add_frame(body, frame),
            Self::Anthropic => anthropic::add_frame(body, frame),
            Self::Gemini => gemini::add_frame(body, frame),
            Self::Other => String::new(),
        }
    }
}

impl Stop {
    /// From a provider's word for why it stopped. No two of them use one word for different things.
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

impl Call {
    /// `arguments` is an object, or the text of one.
    fn from_json(id: &Value, name: &Value, arguments: &Value) -> Self {
        let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), Into::into);
        Self { id: text(id).into(), name: text(name).into(), arguments, signatures: None }
    }

    /// Servers refuse a history with malformed arguments. The call's result says what was wrong with them.
    fn object(&self) -> Value {
        serde_json::from_str(&self.arguments).ok().filter(Value::is_object).unwrap_or_else(|| json!({}))
    }

    /// As the model wrote them if they are well formed, since a change would spoil the server's cache.
    fn object_text(&self) -> &str {
        if serde_json::from_str::<Value>(&self.arguments).is_ok_and(|value| value.is_object()) {
            &self.arguments
        } else {
            "{}"
        }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Indexing a value that is no object panics, and a server may send anything.
fn field<'a>(value: &'a mut Value, name: &str) -> &'a mut Value {
    if !value.is_object() {
        *value = json!({});
    }
    &mut value[name]
}

/// Changes the value as a list, which it becomes if it is none.
fn edit_list<T>(value: &mut Value, edit: impl FnOnce(&mut Vec<Value>) -> T) -> T {
    let mut items = if let Value::Array(items) = value.take() { items } else { Vec::new() };
    let result = edit(&mut items);
    *value = items.into();
    result
}

/// Adds a stream's delta to what came before it. Text and lists grow, and names are said once or every time.
fn absorb(whole: &mut Value, delta: &Value) {
    match (whole, delta) {
        (_, Value::Null) => {}
        (Value::String(whole), Value::String(more)) => whole.push_str(more),
        (Value::Array(whole), Value::Array(more)) => whole.extend(more.iter().cloned()),
        (whole, Value::Object(fields)) => {
            for (name, value) in fields {
                let is_name = matches!(&**name, "role" | "type" | "id" | "name" | "format" | "channel");
                match field(whole, name) {
                    known if is_name && !text(known).is_empty() => {}
                    part => absorb(part, value),
                }
            }
        }
        (whole, other) => *whole = other.clone(),
    }
}
