//! One model call, with what genai leaves to its caller: gates, retries, prices, and errors that are safe to store.

mod failure;
mod request;
mod send;

use std::time::Duration;

pub(super) use self::request::Prompt;
use self::{
    failure::{FailureKind, RequestFailure},
    request::{OptionalPart, RequestWriter},
    send::send,
};
use super::{
    dialect::{ModelResponse, RequestMessage, StopCause},
    routing::route::ModelRoute,
    settings::ModelSettings,
};
use crate::{Error, Permit, Retry, Turn, TurnError, Usage, text::head};

/// The most that one call waits in all because a failing server asks it to. Past that, the server's error is of more
/// use to a parent than a timeout.
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// The estimate where the provider has not counted tokens. Few texts have fewer bytes to a token.
pub(super) const BYTES_PER_TOKEN: f64 = 3.0;

/// The calls of one run.
pub(super) struct ModelClient<'a> {
    settings: &'a ModelSettings,
    turn: &'a Turn,
    pub route: ModelRoute,
    /// What this server has refused, and is not sent again.
    refused: Vec<OptionalPart>,
}

pub(super) enum Completion {
    /// The reply is finished, or cut at the token limit. The caller has to record its usage.
    Reply(Box<ModelResponse>, Usage),
    ContextFull(String),
    /// The server refuses the reasoning that was sent back.
    StaleReasoning,
}

impl<'a> ModelClient<'a> {
    pub async fn new(settings: &'a ModelSettings, turn: &'a Turn) -> Result<Self, TurnError> {
        let router = &settings.router;
        if let Some(key) = &router.api_key {
            turn.keep_secret(key);
        }
        let model = router.resolve_alias(turn.model().unwrap_or("inherit"))?;
        let route = router.route(&settings.genai, model, &|name| router.variable(name)).await?;
        Ok(Self { settings, turn, route, refused: Vec::new() })
    }

    /// Calls the model, and tries again for as long as that may help. Each try takes its own copy of the `messages`.
    pub async fn complete<'m>(
        &mut self,
        prompt: Prompt<'_>,
        messages: impl Fn() -> Vec<RequestMessage<'m>>,
    ) -> Result<Completion, TurnError> {
        let settings = self.settings;
        let turn = self.turn;
        let mut tries = 0;
        let mut waited = Duration::ZERO;
        loop {
            if !self.route.reports_cost {
                settings.prices.check(turn, &self.route.model)?;
            }
            // The first check spares a turn whose budget is spent the wait for a limit to lift. The second is there
            // because the budget may be spent during that wait.
            turn.check_budget().await?;
            let permit_of_name = self.enter_gate_of_name().await?;
            let permit = turn.enter_service(&self.route.service).await?;
            turn.check_budget().await?;

            let writer = RequestWriter { turn, route: &self.route, streams: settings.streams, refused: &self.refused };
            let request = writer.write(prompt, messages());
            let optional_parts = request.optional_parts.clone();
            let mut partial_output = String::new();
            let failure = match send(settings, turn, &self.route, request).await {
                Ok(response) => {
                    permit.succeeded();
                    let usage = self.usage(&response, || bytes_of(prompt, &messages()));
                    if usage.unpriced_calls() > 0 {
                        self.route.reports_cost = false;
                    }
                    let Some(failure) = failure_of(&response.stop) else {
                        return Ok(Completion::Reply(response.into(), usage));
                    };
                    turn.record_usage(usage).await?;
                    partial_output = response.text;
                    failure
                }
                Err(failure) => failure,
            };

            let message = self.describe(&failure);
            match failure.kind {
                FailureKind::ContextFull => return Ok(Completion::ContextFull(message)),
                FailureKind::Throttled => {
                    permit.throttled(failure.retry_after, &message);
                    let when = failure.retry_after.map_or("later".into(), |delay| format!("in {}", readable(delay)));
                    turn.progress(format!("{message}; trying again {when}")).await?;
                }
                FailureKind::NoAccess => {
                    permit.refuse_all(&message);
                    return Err(TurnError::new(message));
                }
                FailureKind::BadRequest if let Some(part) = part_named_in(&failure, &optional_parts) => {
                    turn.progress(format!("{message}; trying again without {part}")).await?;
                    if part == OptionalPart::Reasoning && messages().iter().any(RequestMessage::is_native) {
                        return Ok(Completion::StaleReasoning);
                    }
                    self.refused.push(part);
                }
                FailureKind::BadRequest | FailureKind::Permanent => {
                    return Err(TurnError::new(message).partial_output(partial_output));
                }
                FailureKind::Transient => {
                    // Other turns can use the permits during the pause.
                    drop(permit);
                    drop(permit_of_name);
                    let pause = failure.retry_after.unwrap_or_else(|| self.backoff(tries));
                    tries += 1;
                    waited = waited.saturating_add(failure.retry_after.unwrap_or_default());
                    if let Some(why) = self.reason_to_give_up(tries, waited, pause) {
                        return Err(TurnError::transient(format!("{message} ({why})")).partial_output(partial_output));
                    }
                    turn.progress(format!("{message}; trying again in {}", readable(pause))).await?;
                    tokio::time::sleep(pause).await;
                }
            }
        }
    }

    fn reason_to_give_up(&self, tries: u32, waited: Duration, next_pause: Duration) -> Option<String> {
        if waited > LONGEST_WAIT {
            Some(format!("it asks for a wait of {}, and a call waits five minutes in all", readable(next_pause)))
        } else if tries >= self.settings.request_attempts {
            Some(format!("tried {tries} times"))
        } else {
            None
        }
    }

    /// Enters the gate that the user has given this model, if any. A gate for `gpt-4o` binds `openai/gpt-4o` too.
    async fn enter_gate_of_name(&self) -> Result<Option<Permit>, Error> {
        let mut names = vec![&self.route.model, &self.route.name];
        names.dedup();
        for name in names {
            match self.turn.enter(name).await {
                Err(Error::UnknownGate { .. }) => {}
                entered => return entered.map(Some),
            }
        }
        Ok(None)
    }

    fn backoff(&self, tries: u32) -> Duration {
        // The seed differs from agent to agent, so that they do not all try again at once.
        let seed = self.turn.agent_id().as_bytes().iter().fold(0, |seed: u64, &byte| seed << 8 | u64::from(byte));
        let retry = Retry::attempts(self.settings.request_attempts)
            .backoff(Duration::from_millis(500), Duration::from_secs(30));
        retry.pause(tries, seed)
    }

    fn describe(&self, failure: &RequestFailure) -> String {
        let model = &self.route.model;
        let hint = if self.route.is_guess {
            "; that name does not say whose it is, so it went to Ollama. Write `PROVIDER::NAME`, or give a base URL"
        } else {
            ""
        };
        let cause = self.turn.mask(&failure.cause);
        format!("the call of the model `{model}` failed: {}{hint}", head(&cause, 1000))
    }

    fn usage(&self, response: &ModelResponse, request_bytes: impl Fn() -> usize) -> Usage {
        let prices = &self.settings.prices;
        let model = &self.route.model;
        // Some servers count nothing, and report zero.
        if let Some(tokens) = response.tokens.filter(|tokens| tokens.input > 0 || tokens.output > 0) {
            let usage = Usage::call(tokens.input, tokens.output).cached(tokens.cached);
            let reported = tokens.cost_usd.map_or(usage, |usd| usage.cost(usd));
            // A price may have been meant for a model of the same name elsewhere, so it never lowers what was charged.
            let priced = prices.apply(model, reported, tokens.written_to_cache);
            return if priced.cost_usd() >= reported.cost_usd() { priced } else { reported };
        }
        if !prices.are_required_for(self.turn) || !prices.has(model) {
            return Usage::unknown();
        }
        // If the call cost nothing, the budget would never be reached. So the call is charged by its size.
        let tokens = |bytes: usize| (bytes as f64 / BYTES_PER_TOKEN).ceil() as u64;
        let reply_bytes = response.text.len() + response.calls.iter().map(|call| call.arguments.len()).sum::<usize>();
        let estimate = Usage::call(tokens(request_bytes()), tokens(reply_bytes));
        Usage::unknown().cost(prices.apply(model, estimate, 0).cost_usd())
    }
}

/// The first of a request's optional parts that the server's refusal names.
fn part_named_in(failure: &RequestFailure, optional_parts: &[OptionalPart]) -> Option<OptionalPart> {
    let cause = failure.cause.to_lowercase();
    optional_parts.iter().copied().find(|part| part.words().iter().any(|word| cause.contains(word)))
}

fn bytes_of(prompt: Prompt<'_>, messages: &[RequestMessage<'_>]) -> usize {
    let tools = serde_json::to_string(prompt.tools).map_or(0, |json| json.len());
    prompt.system.len() + tools + messages.iter().flat_map(RequestMessage::texts).map(str::len).sum::<usize>()
}

fn readable(delay: Duration) -> humantime::FormattedDuration {
    humantime::format_duration(Duration::from_millis(delay.as_millis().try_into().unwrap_or(u64::MAX)))
}

fn failure_of(stop: &StopCause) -> Option<RequestFailure> {
    match stop {
        StopCause::Finished | StopCause::Cut => None,
        StopCause::ContextFull => {
            Some(RequestFailure::new(FailureKind::ContextFull, "the reply reached the end of the model's context"))
        }
        StopCause::Interrupted(cause) => Some(RequestFailure::new(FailureKind::Transient, cause)),
        StopCause::Refused(cause) | StopCause::Unknown(cause) => {
            Some(RequestFailure::new(FailureKind::Permanent, cause.trim()))
        }
    }
}
