//! One model call, with what genai leaves to its caller: gates, retries, prices, and errors that are safe to store.

use std::time::Duration;

use super::{
    ModelRunner,
    dialect::{Dialect, Reading, Said, Stop, Tokens},
    failure::{Failure, Kind},
    request::{Extra, Prompt},
    route::Route,
};
use crate::{Error, Permit, Retry, StoreErrorKind, Turn, TurnError, Usage, text::head};

/// The delays of one call add up to no more. Past that, the cause is of more use to a parent than a timeout.
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// Of the price of input, for tokens that Anthropic writes to its cache.
const ANTHROPIC_CACHE_WRITE: f64 = 1.25;

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug)]
pub(super) struct Price {
    pub input: f64,
    pub output: f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct CachePrice {
    pub read: f64,
    pub write: f64,
}

/// The calls of one run.
pub(super) struct Client<'a> {
    runner: &'a ModelRunner,
    turn: &'a Turn,
    pub route: Route,
    /// What this server has refused, and is not sent again.
    refused: Vec<Extra>,
}

pub(super) enum Completion {
    /// It is finished, or cut at the token limit. Its usage is the caller's to record.
    Reply(Box<Reading>, Usage),
    ContextFull(String),
    /// The server refuses the reasoning that was sent back.
    StaleReasoning,
}

impl<'a> Client<'a> {
    pub async fn new(runner: &'a ModelRunner, turn: &'a Turn) -> Result<Self, TurnError> {
        let route = runner.route(runner.model(turn.model().unwrap_or("inherit"))?).await?;
        Ok(Self { runner, turn, route, refused: Vec::new() })
    }

    pub async fn complete<'s>(
        &mut self,
        prompt: Prompt<'_>,
        said: impl Fn() -> Vec<Said<'s>>,
    ) -> Result<Completion, TurnError> {
        let (runner, turn) = (self.runner, self.turn);
        let (mut tries, mut waited) = (0, Duration::ZERO);
        loop {
            // The budget may be spent during the wait at the gate.
            let permit = enter_gate_of(turn, &self.route.model).await?;
            turn.check_budget().await?;
            let request = runner.request(turn, &self.route, prompt, said(), &self.refused);
            let extras = request.extras.clone();
            let (failure, partial) = match runner.send(turn, &self.route, request).await {
                Ok(reading) => {
                    let usage = self.usage(reading.tokens);
                    let Some(failure) = failure_of(&reading.stop) else {
                        return Ok(Completion::Reply(reading.into(), usage));
                    };
                    turn.record_usage(usage).await?;
                    (failure, reading.text)
                }
                Err(failure) => (failure, String::new()),
            };
            let message = self.describe(&failure);
            let pause = failure.retry_after.unwrap_or_else(|| self.backoff(tries));
            if let Some(permit) = permit.filter(|_| failure.kind == Kind::Throttled) {
                permit.pause_gate(pause);
            }

            let words = failure.cause.to_lowercase();
            let named = extras.into_iter().find(|extra| extra.words().iter().any(|word| words.contains(word)));
            match (failure.kind, named) {
                (Kind::ContextFull, _) => return Ok(Completion::ContextFull(message)),
                (Kind::BadRequest, Some(extra)) => {
                    turn.progress(format!("{message}; trying again without {extra}")).await?;
                    let has_native = said().iter().any(|said| matches!(said, Said::Model { native: Some(_), .. }));
                    if extra == Extra::Reasoning && has_native {
                        return Ok(Completion::StaleReasoning);
                    }
                    self.refused.push(extra);
                    continue;
                }
                (Kind::BadRequest | Kind::Lasting, _) => return Err(TurnError::new(message).partial_output(partial)),
                (Kind::Passing | Kind::Throttled, _) => {}
            }

            (tries, waited) = (tries + 1, waited.saturating_add(failure.retry_after.unwrap_or_default()));
            let delay =
                humantime::format_duration(Duration::from_millis(pause.as_millis().try_into().unwrap_or(u64::MAX)));
            let why = if waited > LONGEST_WAIT {
                format!("it asks for a wait of {delay}, and a call waits five minutes in all")
            } else if tries >= runner.request_attempts {
                format!("tried {tries} times")
            } else {
                turn.progress(format!("{message}; trying again in {delay}")).await?;
                tokio::time::sleep(pause).await;
                continue;
            };
            return Err(TurnError::transient(format!("{message} ({why})")).partial_output(partial));
        }
    }

    fn backoff(&self, tries: u32) -> Duration {
        let seed = self.turn.agent_id().as_bytes().iter().fold(0, |seed: u64, &byte| seed << 8 | u64::from(byte));
        let retry =
            Retry::attempts(self.runner.request_attempts).backoff(Duration::from_millis(500), Duration::from_secs(30));
        retry.pause(tries, seed)
    }

    fn describe(&self, failure: &Failure) -> String {
        let model = &self.route.model;
        let hint = if self.route.is_guess {
            "; no provider is known by that name, so it went to a local Ollama. Write `PROVIDER::NAME`, or give a base URL"
        } else {
            ""
        };
        let cause = self.turn.mask(&self.runner.without_keys(&failure.cause));
        format!("the call of the model `{model}` failed: {}{hint}", head(&cause, 1000))
    }

    fn usage(&self, tokens: Option<Tokens>) -> Usage {
        // Some servers count nothing, and say zero.
        let Some(tokens) = tokens.filter(|tokens| tokens.input > 0 || tokens.output > 0) else {
            return Usage::unknown();
        };
        let usage = Usage::call(tokens.input, tokens.output).cached(tokens.cached);
        let Some(price) = self.runner.prices.get(&self.route.model) else {
            return tokens.cost_usd.map_or(usage, |usd| usage.cost(usd));
        };
        let write = if self.route.dialect == Dialect::Anthropic { ANTHROPIC_CACHE_WRITE } else { 1.0 };
        let cache = self.runner.cache_prices.get(&self.route.model).copied();
        let cache = cache.unwrap_or(CachePrice { read: price.input, write: price.input * write });
        let uncached = tokens.input.saturating_sub(tokens.cached).saturating_sub(tokens.written_to_cache);
        let parts = [
            (uncached, price.input),
            (tokens.cached, cache.read),
            (tokens.written_to_cache, cache.write),
            (tokens.output, price.output),
        ];
        usage.cost(parts.iter().map(|&(count, price)| count as f64 * price).sum::<f64>() / 1e6)
    }
}

fn failure_of(stop: &Stop) -> Option<Failure> {
    match stop {
        Stop::Finished | Stop::Cut => None,
        Stop::ContextFull => Some(Failure::new(Kind::ContextFull, "the reply reached the end of the model's context")),
        Stop::Interrupted(cause) => Some(Failure::new(Kind::Passing, cause)),
        Stop::Refused(cause) | Stop::Unknown(cause) => Some(Failure::new(Kind::Lasting, cause.trim())),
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

impl ModelRunner {
    /// A server may quote the key that it refuses, and a tool may come across one.
    pub(super) fn without_keys(&self, text: &str) -> String {
        let variables = std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().ends_with(b"_API_KEY"));
        let keys = variables.filter_map(|(_, key)| key.into_string().ok()).chain(self.api_key.clone());
        keys.filter(|key| key.trim().len() >= 8)
            .fold(text.into(), |text: String, key| text.replace(key.trim(), "[key]"))
    }
}
