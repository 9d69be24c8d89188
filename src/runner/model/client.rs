//! One model call, with what genai leaves to its caller: a timeout, retries, and errors that are safe to store.

use std::time::{Duration, SystemTime};

use genai::{
    ModelIden, ModelSpec, ServiceTarget,
    adapter::AdapterKind,
    chat::{ChatOptions, ChatRequest, ChatResponse, StopReason},
    resolver::{AuthData, Endpoint},
    webc,
};
use serde_json::Value;

use super::{
    ModelRunner,
    transcript::{Call, ModelReply},
};
use crate::{Error, Permit, Retry, StoreErrorKind, Turn, TurnError, Usage, text::head};

/// Why a request failed.
struct Failure {
    cause: String,
    may_pass: bool,
    retry_after: Option<Duration>,
    /// The server says that there are too many requests.
    is_throttled: bool,
}

impl Failure {
    fn new(cause: String, may_pass: bool) -> Self {
        Self { cause, may_pass, retry_after: None, is_throttled: false }
    }
}

impl ModelRunner {
    pub(super) async fn complete(
        &self,
        turn: &Turn,
        model: &str,
        request: ChatRequest,
    ) -> Result<(ModelReply, Usage), TurnError> {
        let backoff =
            Retry::attempts(self.request_attempts).backoff(Duration::from_millis(500), Duration::from_secs(30));
        let mut attempt = 0;
        loop {
            // The budget may be spent during the wait at the gate.
            let permit = enter_gate_of(turn, model).await?;
            turn.check_budget().await?;
            let Failure { cause, may_pass, retry_after, is_throttled } =
                match self.request(turn, model, request.clone()).await {
                    Ok((reply, [input, output])) => {
                        let mut usage = Usage::call(input, output);
                        if let Some((per_input, per_output)) = self.prices.get(model) {
                            usage = usage.cost((input as f64 * per_input + output as f64 * per_output) / 1e6);
                        }
                        return Ok((reply, usage));
                    }
                    Err(failure) => failure,
                };
            let message = format!("the call of the model `{model}` failed: {}", head(&without_keys(cause), 1000));
            let seed = turn.agent_id().as_bytes().iter().fold(0, |seed: u64, &byte| seed << 8 | u64::from(byte));
            let pause = retry_after.unwrap_or(backoff.pause(attempt, seed));
            if let Some(permit) = permit.filter(|_| is_throttled) {
                permit.pause_gate(pause);
            }
            attempt += 1;
            if !may_pass {
                return Err(TurnError::new(message));
            } else if attempt >= self.request_attempts {
                return Err(TurnError::transient(format!("{message} (tried {attempt} times)")));
            }
            turn.progress(format!("{message}; trying again in {}", humantime::format_duration(pause))).await?;
            tokio::time::sleep(pause).await;
        }
    }

    /// The reply, and its input and output tokens.
    async fn request(&self, turn: &Turn, model: &str, request: ChatRequest) -> Result<(ModelReply, [u64; 2]), Failure> {
        let target = match &self.base_url {
            Some(url) => ModelSpec::Target(ServiceTarget {
                endpoint: Endpoint::from_owned(url.as_str()),
                // A local server needs no key.
                auth: AuthData::from_single(std::env::var("OPENAI_API_KEY").unwrap_or_else(|_| "none".into())),
                model: ModelIden::new(AdapterKind::OpenAI, model),
            }),
            None => model.into(),
        };
        let options = ChatOptions::default().with_capture_raw_body(true);
        match tokio::time::timeout(self.request_timeout, self.client.exec_chat(target, request, Some(&options))).await {
            Ok(Ok(response)) => read(turn, response),
            Ok(Err(genai::Error::ChatResponseGeneration { response_body, cause, .. })) => {
                salvage(turn, &response_body).ok_or(Failure::new(cause, false))
            }
            Ok(Err(error)) => Err(failure(error)),
            Err(_) => {
                let cause = format!("no answer within {}", humantime::format_duration(self.request_timeout));
                Err(Failure::new(cause, true))
            }
        }
    }
}

/// `None` if the model has no gate.
async fn enter_gate_of(turn: &Turn, model: &str) -> Result<Option<Permit>, Error> {
    match turn.enter(model).await {
        Err(Error::UnknownGate { .. }) => Ok(None),
        Err(Error::Store(error)) if error.kind() == StoreErrorKind::Unsupported => Ok(None),
        entered => entered.map(Some),
    }
}

fn read(turn: &Turn, response: ChatResponse) -> Result<(ModelReply, [u64; 2]), Failure> {
    if let Some(StopReason::ContentFilter(_)) = response.stop_reason {
        let cause = "the provider's content filter stopped the reply".into();
        return Err(Failure::new(cause, false));
    }
    let calls = response.content.tool_calls().into_iter().map(|call| Call {
        id: call.call_id.clone(),
        name: call.fn_name.clone(),
        arguments: call.fn_arguments.to_string(),
        signatures: call.thought_signatures.clone(),
    });
    let cut = matches!(response.stop_reason, Some(StopReason::MaxTokens(_)));
    let tokens = [response.usage.prompt_tokens, response.usage.completion_tokens];
    let tokens = tokens.map(|count| count.and_then(|count| u64::try_from(count).ok()).unwrap_or(0));
    Ok((reply(turn, response.content.joined_texts().unwrap_or_default(), calls.collect(), cut), tokens))
}

/// genai refuses a whole OpenAI-style response for one call whose arguments are not JSON. The model can mend that.
fn salvage(turn: &Turn, body: &Value) -> Option<(ModelReply, [u64; 2])> {
    let choice = &body["choices"][0];
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let calls = choice["message"]["tool_calls"].as_array()?.iter().map(|call| {
        let arguments = &call["function"]["arguments"];
        Call {
            id: text(&call["id"]),
            name: text(&call["function"]["name"]),
            arguments: arguments.as_str().map_or_else(|| arguments.to_string(), Into::into),
            signatures: None,
        }
    });
    let tokens = ["prompt_tokens", "completion_tokens"].map(|field| body["usage"][field].as_u64().unwrap_or(0));
    Some((
        reply(turn, text(&choice["message"]["content"]), calls.collect(), choice["finish_reason"] == "length"),
        tokens,
    ))
}

/// The calls of a reply that was cut off may be incomplete, so none is run.
fn reply(turn: &Turn, text: String, calls: Vec<Call>, cut: bool) -> ModelReply {
    ModelReply { turn: turn.id(), text, calls: if cut { Vec::new() } else { calls }, cut }
}

fn failure(error: genai::Error) -> Failure {
    let header = |name: &str| error.headers()?.get(name)?.to_str().ok().map(str::trim);
    let retry_after = header("retry-after").and_then(|text| match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default()),
    });
    let is_throttled = error.status().is_some_and(|status| status.as_u16() == 429);
    let is_busy = error.status().is_some_and(|status| status.is_server_error() || matches!(status.as_u16(), 408 | 429));
    let (cause, may_pass) = match error {
        genai::Error::WebModelCall { webc_error, .. } => match webc_error {
            // A URL can hold a secret.
            webc::Error::Reqwest(error) => {
                let may_pass = !error.is_builder();
                (TurnError::from(error.without_url()).to_string(), may_pass)
            }
            webc::Error::ResponseFailedStatus { status, body, .. } => (format!("{status}: {body}"), is_busy),
            other => (other.to_string(), matches!(other, webc::Error::ResponseFailedInvalidJson { .. })),
        },
        other => (other.to_string(), is_busy),
    };
    Failure { cause, may_pass, retry_after, is_throttled }
}

/// A server may quote the key that it refuses.
fn without_keys(text: String) -> String {
    let keys = std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().ends_with(b"_API_KEY"));
    let keys = keys.filter_map(|(_, key)| key.into_string().ok()).filter(|key| key.trim().len() >= 8);
    keys.fold(text, |text, key| text.replace(key.trim(), "[key]"))
}
