//! What genai's common form of a conversation loses, for each wire format.
//!
//! genai finds the provider, signs the request, sends it and splits its stream. But it trims reasoning, drops fields
//! that it does not know, and folds stop reasons together. So a reply is read from the provider's own JSON, and goes
//! back as that JSON.

mod anthropic;
mod chat;
mod common;
mod gemini;
mod json;
pub(crate) mod other;
mod responses;

use genai::adapter::AdapterKind;
use serde_json::{Value, json};

pub(crate) use self::common::{ModelResponse, RequestMessage, StopCause};

/// A wire format. The names of the variants are stored, in `Native::from`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Dialect {
    /// OpenAI's Chat Completions, which most servers speak.
    Chat,
    Responses,
    Anthropic,
    Gemini,
    /// Any other format, which is left to genai.
    Other,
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
    pub fn conversation(self, system: Option<&str>, messages: Vec<RequestMessage<'_>>, caches: bool) -> Value {
        match self {
            Self::Chat => json!({"messages": chat::messages(system, messages)}),
            Self::Responses => json!({"input": responses::input(messages)}),
            Self::Anthropic => json!({"messages": anthropic::messages(messages, caches)}),
            Self::Gemini => json!({"contents": gemini::contents(messages)}),
            Self::Other => json!({}),
        }
    }

    /// Reads a response. Returns `None` for a format that is left to genai.
    pub fn read(self, body: &Value) -> Option<ModelResponse> {
        match self {
            Self::Chat => Some(chat::read(body)),
            Self::Responses => Some(responses::read(body)),
            Self::Anthropic => Some(anthropic::read(body)),
            Self::Gemini => Some(gemini::read(body)),
            Self::Other => None,
        }
    }

    /// Adds one frame of a stream to `body`, and returns the frame's new text. After the last frame, `body` is the
    /// response that a request without a stream would have got.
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
