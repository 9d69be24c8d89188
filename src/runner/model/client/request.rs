//! Writing one request to a model.

use genai::{
    adapter::AdapterKind,
    chat::{CacheControl, ChatOptions, ChatRequest, JsonSpec, ReasoningEffort},
};
use serde_json::{Value, json};

use super::super::{
    dialect::{Dialect, RequestMessage, other},
    routing::route::ModelRoute,
};
use crate::{Turn, tools::Tool};

/// All of a request but its conversation.
#[derive(Clone, Copy)]
pub(crate) struct Prompt<'a> {
    pub system: &'a str,
    pub tools: &'a [Tool],
    /// The JSON Schema that the reply's text must fit.
    pub schema: Option<&'a Value>,
    /// Whether a person may want to follow the reply.
    pub is_shown: bool,
}

/// A part of a request that not every server takes, and that the agent can do without.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum OptionalPart {
    #[strum(to_string = "its earlier reasoning")]
    Reasoning,
    #[strum(to_string = "the result's schema")]
    Schema,
    #[strum(to_string = "an effort")]
    Effort,
    Caching,
    #[strum(to_string = "a stream's usage")]
    StreamUsage,
}

impl OptionalPart {
    /// The words by which a server's refusal names this part.
    pub fn words(self) -> &'static [&'static str] {
        match self {
            Self::Reasoning => &["signature", "encrypted", "cannot be modified", "reasoning"],
            Self::Schema => &["response_format", "schema", "output_config", "output format", "text.format", "grammar"],
            Self::Effort => &["effort", "thinking"],
            Self::Caching => &["prompt_cache", "cache_control"],
            Self::StreamUsage => &["stream_options"],
        }
    }
}

pub(super) struct ModelRequest {
    pub chat: ChatRequest,
    pub options: ChatOptions,
    pub is_streamed: bool,
    /// The optional parts that the request has, in the order in which they are given up.
    pub optional_parts: Vec<OptionalPart>,
}

/// Writes the requests of one run.
pub(super) struct RequestWriter<'a> {
    pub turn: &'a Turn,
    pub route: &'a ModelRoute,
    /// Whether the user asked for streams.
    pub streams: bool,
    /// The optional parts that the server has refused.
    pub refused: &'a [OptionalPart],
}

impl RequestWriter<'_> {
    pub fn write(&self, prompt: Prompt<'_>, messages: Vec<RequestMessage<'_>>) -> ModelRequest {
        let route = self.route;
        let dialect = route.dialect;
        let effort = self.turn.spec().get_effort().and_then(ReasoningEffort::from_keyword);
        let is_streamed = self.streams && prompt.is_shown && dialect != Dialect::Other;

        let mut optional_parts = Vec::new();
        if effort.is_some() {
            optional_parts.push(OptionalPart::Effort);
        }
        // Most servers that hold a reply to a schema can then make no call.
        let may_send_schema = prompt.tools.is_empty() || matches!(dialect, Dialect::Responses | Dialect::Anthropic);
        if may_send_schema && prompt.schema.is_some_and(|schema| schema["type"] == "object") {
            optional_parts.push(OptionalPart::Schema);
        }
        optional_parts.push(OptionalPart::Caching);
        if is_streamed {
            optional_parts.push(OptionalPart::StreamUsage);
        }
        if dialect == Dialect::Responses || messages.iter().any(RequestMessage::is_native) {
            optional_parts.push(OptionalPart::Reasoning);
        }
        optional_parts.retain(|part| !self.refused.contains(part));
        let has = |part| optional_parts.contains(&part);

        let system = if prompt.system.trim().is_empty() { None } else { Some(prompt.system) };
        let messages_for_genai = if dialect == Dialect::Other { other::messages(&messages) } else { Vec::new() };
        let mut chat = ChatRequest::new(messages_for_genai);
        chat.system = system.map(Into::into);
        if !prompt.tools.is_empty() {
            chat.tools = Some(prompt.tools.iter().map(|tool| offer(tool, dialect)).collect());
        }

        let mut options =
            ChatOptions::default().with_capture_raw_body(true).with_capture_usage(has(OptionalPart::StreamUsage));
        if has(OptionalPart::Effort) {
            options.reasoning_effort = effort;
        }
        if let Some(token) = &route.bearer {
            options = options.with_extra_headers(("Authorization", format!("Bearer {token}")));
        }
        // The fields of `body` replace those that genai writes.
        let mut body = dialect.conversation(system, messages, has(OptionalPart::Caching));
        options = self.name_the_model(&mut body, options);
        if dialect == Dialect::Responses && has(OptionalPart::Reasoning) {
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
        if let Some(schema) = prompt.schema
            && has(OptionalPart::Schema)
        {
            options = self.ask_for_schema(schema, &mut body, options);
        }
        if has(OptionalPart::Caching) {
            options = self.ask_for_caching(&mut body, options);
        }
        ModelRequest { chat, options: options.with_extra_body(body), is_streamed, optional_parts }
    }

    /// Sees to it that the model's name goes out whole. genai cuts off a last word that looks like an effort.
    fn name_the_model(&self, body: &mut Value, mut options: ChatOptions) -> ChatOptions {
        match self.route.dialect {
            // Gemini's name is in the URL, where genai leaves it whole only if it is given an effort. The empty field
            // keeps that effort from being sent.
            Dialect::Gemini => {
                let (effort_in_name, _) = ReasoningEffort::from_model_name(&self.route.name);
                if options.reasoning_effort.is_none() && effort_in_name.is_some() {
                    options.reasoning_effort = Some(ReasoningEffort::Budget(0));
                    body["generationConfig"] = json!({});
                }
            }
            Dialect::Other => {}
            Dialect::Chat | Dialect::Responses | Dialect::Anthropic => body["model"] = self.route.name.as_str().into(),
        }
        options
    }

    /// The schema is not strict, since a strict one would make each optional field a required one.
    fn ask_for_schema(&self, schema: &Value, body: &mut Value, mut options: ChatOptions) -> ChatOptions {
        match self.route.dialect {
            Dialect::Chat if self.route.provider == AdapterKind::DeepSeek => {
                body["response_format"] = json!({"type": "json_object"});
            }
            Dialect::Chat => {
                let format = json!({"name": "result", "strict": false, "schema": schema});
                body["response_format"] = json!({"type": "json_schema", "json_schema": format});
            }
            Dialect::Responses => {
                let format = json!({"type": "json_schema", "name": "result", "strict": false, "schema": schema});
                body["text"] = json!({"format": format});
            }
            Dialect::Anthropic | Dialect::Gemini | Dialect::Other => {
                options = options.with_response_format(JsonSpec::new("result", schema.clone()));
            }
        }
        options
    }

    fn ask_for_caching(&self, body: &mut Value, mut options: ChatOptions) -> ChatOptions {
        let route = self.route;
        let is_openai = matches!(route.provider, AdapterKind::OpenAI | AdapterKind::OpenAIResp);
        if route.dialect == Dialect::Anthropic {
            options = options.with_cache_control(CacheControl::Ephemeral);
        } else if route.name.starts_with("anthropic/") && route.dialect == Dialect::Chat {
            body["cache_control"] = json!({"type": "ephemeral"});
        } else if is_openai && (!route.is_any_server || route.name.starts_with("gpt-")) {
            // Without a key, genai turns the cache of recent models off.
            options = options.with_prompt_cache_key(self.turn.agent_id().to_string());
        }
        options
    }
}

fn offer(tool: &Tool, dialect: Dialect) -> genai::chat::Tool {
    let mut offered =
        genai::chat::Tool::new(&*tool.name).with_description(&tool.description).with_schema(tool.parameters.clone());
    // Unless it is told otherwise, the Responses API makes each optional argument a required one.
    offered.strict = (dialect == Dialect::Responses).then_some(false);
    offered
}
