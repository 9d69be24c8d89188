//! One request to a model, plain or streamed.

use std::sync::Arc;

use futures_util::StreamExt;
use genai::{
    adapter::AdapterKind,
    chat::{CacheControl, ChatOptions, ChatRequest, JsonSpec, ReasoningEffort},
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    ModelRunner,
    dialect::{Dialect, Reading, Said, Stop, other},
    failure::{Failure, Kind},
    route::Route,
};
use crate::{Activity, Turn, text::head, tools::Tool};

/// All of a request but its conversation.
#[derive(Clone, Copy)]
pub(super) struct Prompt<'a> {
    pub system: &'a str,
    pub tools: &'a [Tool],
    /// Of the reply's text.
    pub schema: Option<&'a Value>,
    /// Whether a person may want to follow the reply.
    pub is_shown: bool,
}

/// A part of a request that not every server takes, and that the agent can do without.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Extra {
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

impl Extra {
    /// The words by which a server's refusal names it.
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

pub(super) struct Request {
    chat: ChatRequest,
    options: ChatOptions,
    is_streamed: bool,
    /// Those that it has, the first to be given up first.
    pub extras: Vec<Extra>,
}

impl ModelRunner {
    pub(super) fn request(
        &self,
        turn: &Turn,
        route: &Route,
        prompt: Prompt<'_>,
        said: Vec<Said<'_>>,
        refused: &[Extra],
    ) -> Request {
        let mut extras = Vec::new();
        let mut has = |extra: Extra, is_wanted: bool| {
            extras.extend(Some(extra).filter(|extra| is_wanted && !refused.contains(extra)));
            extras.contains(&extra)
        };
        let dialect = route.dialect;
        let effort = turn.spec().get_effort().and_then(ReasoningEffort::from_keyword);
        let effort = effort.clone().filter(|_| has(Extra::Effort, effort.is_some()));
        // Most servers that hold a reply to a schema can then make no call.
        let may_hold = prompt.tools.is_empty() || matches!(dialect, Dialect::Responses | Dialect::Anthropic);
        let schema = prompt.schema.filter(|schema| has(Extra::Schema, may_hold && schema["type"] == "object"));
        let caches = has(Extra::Caching, true);
        let is_streamed = self.streams && prompt.is_shown && dialect != Dialect::Other;
        let counts = has(Extra::StreamUsage, is_streamed);
        let reasons = dialect == Dialect::Responses
            || said.iter().any(|said| matches!(said, Said::Model { native: Some(_), .. }));
        let reasons = has(Extra::Reasoning, reasons);

        let system = Some(prompt.system).filter(|text| !text.trim().is_empty());
        let mut chat = ChatRequest::new(if dialect == Dialect::Other { other::messages(&said) } else { Vec::new() });
        chat.system = system.map(Into::into);
        chat.tools = Some(prompt.tools.iter().map(|tool| offer(tool, dialect)).collect::<Vec<_>>())
            .filter(|tools| !tools.is_empty());

        let mut options = ChatOptions::default().with_capture_raw_body(true).with_capture_usage(counts);
        options.reasoning_effort = effort;
        if let Some(token) = &route.bearer {
            options = options.with_extra_headers(("Authorization", format!("Bearer {token}")));
        }
        let mut body = dialect.conversation(system, said, caches);
        match dialect {
            // The name is in the URL, where genai leaves it whole only if it is given an effort.
            Dialect::Gemini
                if options.reasoning_effort.is_none() && ReasoningEffort::from_model_name(&route.name).0.is_some() =>
            {
                options.reasoning_effort = Some(ReasoningEffort::Budget(0));
                body["generationConfig"] = json!({});
            }
            Dialect::Gemini | Dialect::Other => {}
            _ => body["model"] = route.name.as_str().into(),
        }
        if dialect == Dialect::Responses && reasons {
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
        if let Some(schema) = schema {
            // A strict schema would make each optional field a required one.
            let format = json!({"type": "json_schema", "name": "result", "strict": false, "schema": schema});
            match dialect {
                Dialect::Chat if route.provider == AdapterKind::DeepSeek => {
                    body["response_format"] = json!({"type": "json_object"})
                }
                Dialect::Chat => {
                    let format = json!({"name": "result", "strict": false, "schema": schema});
                    body["response_format"] = json!({"type": "json_schema", "json_schema": format});
                }
                Dialect::Responses => body["text"] = json!({"format": format}),
                _ => options = options.with_response_format(JsonSpec::new("result", schema.clone())),
            }
        }
        if caches {
            let is_openai = matches!(route.provider, AdapterKind::OpenAI | AdapterKind::OpenAIResp);
            if dialect == Dialect::Anthropic {
                options = options.with_cache_control(CacheControl::Ephemeral);
            } else if route.name.starts_with("anthropic/") && dialect == Dialect::Chat {
                body["cache_control"] = json!({"type": "ephemeral"});
            } else if is_openai && (!route.is_any_server || route.name.starts_with("gpt-")) {
                // Without a key, genai turns the cache of recent models off.
                options = options.with_prompt_cache_key(turn.agent_id().to_string());
            }
        }
        Request { chat, options: options.with_extra_body(body), is_streamed, extras }
    }

    pub(super) async fn send(&self, turn: &Turn, route: &Route, request: Request) -> Result<Reading, Failure> {
        if request.is_streamed {
            return self.send_streamed(turn, route, request).await;
        }
        let sent = self.client.exec_chat(route.target.clone(), request.chat, Some(&request.options));
        let (body, read_by_genai) =
            match tokio::time::timeout(self.request_timeout, sent).await.map_err(|_| self.silence())? {
                Ok(mut response) => (response.captured_raw_body.take().unwrap_or_default(), Ok(response)),
                // It refuses a whole response for one call whose arguments are not JSON. The model can mend that.
                Err(genai::Error::ChatResponseGeneration { response_body, cause, .. }) => {
                    (*response_body, Err(Failure::new(Kind::Lasting, cause)))
                }
                Err(error) => return Err(error.into()),
            };
        if let Some(failure) = Failure::inside(&body) {
            return Err(failure);
        }
        route.dialect.read(&body).map_or_else(|| read_by_genai.map(other::read), Ok)
    }

    async fn send_streamed(&self, turn: &Turn, route: &Route, request: Request) -> Result<Reading, Failure> {
        let body = Arc::new(Mutex::new(json!({})));
        let dialect = route.dialect;
        let so_far = body.clone();
        let speaker = turn.clone();
        let options = request.options.with_raw_frame_fn(move |_, frame| {
            let text = dialect.add_frame(&mut so_far.lock(), &frame.json().unwrap_or_default());
            emit(&speaker, &text);
            speaker.heartbeat();
        });
        let options =
            options.with_stream_header_timeout(self.request_timeout).with_stream_read_timeout(self.request_timeout);
        let mut stream = self.client.exec_chat_stream(route.target.clone(), request.chat, Some(&options)).await?.stream;
        let mut broke = None;
        while broke.is_none()
            && let Some(event) = stream.next().await
        {
            broke = event.err();
        }

        let body = body.lock().take();
        if let Some(failure) = Failure::inside(&body) {
            return Err(failure);
        }
        let mut reading = dialect.read(&body).ok_or_else(|| self.silence())?;
        match (&reading.stop, broke) {
            (Stop::Interrupted(_), Some(error)) if body == json!({}) => return Err(error.into()),
            (Stop::Interrupted(_), Some(error)) => {
                reading.stop = Stop::Interrupted(format!("the stream was cut: {}", Failure::from(error).cause));
            }
            _ => {}
        }
        Ok(reading)
    }

    fn silence(&self) -> Failure {
        Failure::new(Kind::Passing, format!("no answer within {}", humantime::format_duration(self.request_timeout)))
    }
}

fn offer(tool: &Tool, dialect: Dialect) -> genai::chat::Tool {
    let mut offered =
        genai::chat::Tool::new(&*tool.name).with_description(&tool.description).with_schema(tool.parameters.clone());
    // Unless it is told otherwise, it makes each optional argument a required one.
    offered.strict = (dialect == Dialect::Responses).then_some(false);
    offered
}

fn emit(turn: &Turn, mut text: &str) {
    while !text.is_empty() {
        let piece = head(text, Activity::MAX_BYTES);
        let _ = turn.emit(piece);
        text = &text[piece.len()..];
    }
}
