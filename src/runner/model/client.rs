//! One model call, with what genai leaves to its caller: gates, retries, prices, and errors that are safe to store.

use std::time::Duration;

use super::{
    ModelRunner, address,
    dialect::{Reading, Said, Stop},
    failure::{Failure, Kind},
    request::{Extra, Prompt},
    route::Route,
};
use crate::{Error, Permit, Retry, Turn, TurnError, Usage, text::head};

/// The delays that a failing server asks of one call add up to no more. Past that, the cause is of more use to a parent
/// than a timeout.
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// Where the provider has not counted. Few texts have fewer.
pub(super) const BYTES_PER_TOKEN: f64 = 3.0;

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
        if let Some(key) = &runner.api_key {
            turn.keep_secret(key);
        }
        let model = runner.model(turn.model().unwrap_or("inherit"))?;
        let route = runner.route(model, &address::of_this_process).await?;
        Ok(Self { runner, turn, route, refused: Vec::new() })
    }

    pub async fn complete<'s>(
        &mut self,
        prompt: Prompt<'_>,
        said: impl Fn() -> Vec<Said<'s>>,
    ) -> Result<Completion, TurnError> {
        let runner = self.runner;
        let turn = self.turn;
        let mut tries = 0;
        let mut waited = Duration::ZERO;
        loop {
            if !self.route.reports_cost {
                runner.prices.check(turn, &self.route.model)?;
            }
            // A spent budget does not wait for a limit to lift, and one may be spent during the wait.
            turn.check_budget().await?;
            let permit_of_name = self.enter_gate_of_name().await?;
            let permit = turn.enter_service(&self.route.service).await?;
            turn.check_budget().await?;

            let request = runner.request(turn, &self.route, prompt, said(), &self.refused);
            let extras = request.extras.clone();
            let (failure, partial) = match runner.send(turn, &self.route, request).await {
                Ok(reading) => {
                    permit.succeeded();
                    let usage = self.usage(&reading, || bytes_of(prompt, &said()));
                    self.route.reports_cost &= usage.unpriced_calls() == 0;
                    let Some(failure) = failure_of(&reading.stop) else {
                        return Ok(Completion::Reply(reading.into(), usage));
                    };
                    turn.record_usage(usage).await?;
                    (failure, reading.text)
                }
                Err(failure) => (failure, String::new()),
            };
            let message = self.describe(&failure);

            let words = failure.cause.to_lowercase();
            let named = extras.into_iter().find(|extra| extra.words().iter().any(|word| words.contains(word)));
            match (failure.kind, named) {
                (Kind::ContextFull, _) => return Ok(Completion::ContextFull(message)),
                (Kind::Throttled, _) => {
                    permit.throttled(failure.retry_after, &message);
                    let when = failure.retry_after.map_or("later".into(), |delay| format!("in {}", in_words(delay)));
                    turn.progress(format!("{message}; trying again {when}")).await?;
                    continue;
                }
                (Kind::NoAccess, _) => {
                    permit.refuse_all(&message);
                    return Err(TurnError::new(message));
                }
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
                (Kind::Passing, _) => drop((permit, permit_of_name)),
            }

            let pause = failure.retry_after.unwrap_or_else(|| self.backoff(tries));
            tries += 1;
            waited = waited.saturating_add(failure.retry_after.unwrap_or_default());
            let why = if waited > LONGEST_WAIT {
                format!("it asks for a wait of {}, and a call waits five minutes in all", in_words(pause))
            } else if tries >= runner.request_attempts {
                format!("tried {tries} times")
            } else {
                turn.progress(format!("{message}; trying again in {}", in_words(pause))).await?;
                tokio::time::sleep(pause).await;
                continue;
            };
            return Err(TurnError::transient(format!("{message} ({why})")).partial_output(partial));
        }
    }

    /// The gate that the user has given this model, if any. One for `gpt-4o` binds `openai/gpt-4o` too.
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
        let seed = self.turn.agent_id().as_bytes().iter().fold(0, |seed: u64, &byte| seed << 8 | u64::from(byte));
        let retry =
            Retry::attempts(self.runner.request_attempts).backoff(Duration::from_millis(500), Duration::from_secs(30));
        retry.pause(tries, seed)
    }

    fn describe(&self, failure: &Failure) -> String {
        let model = &self.route.model;
        let hint = if self.route.is_guess {
            "; that name does not say whose it is, so it went to Ollama. Write `PROVIDER::NAME`, or give a base URL"
        } else {
            ""
        };
        let cause = self.turn.mask(&failure.cause);
        format!("the call of the model `{model}` failed: {}{hint}", head(&cause, 1000))
    }

    fn usage(&self, reading: &Reading, request_bytes: impl Fn() -> usize) -> Usage {
        let prices = &self.runner.prices;
        let model = &self.route.model;
        // Some servers count nothing, and say zero.
        if let Some(tokens) = reading.tokens.filter(|tokens| tokens.input > 0 || tokens.output > 0) {
            let usage = Usage::call(tokens.input, tokens.output).cached(tokens.cached);
            let reported = tokens.cost_usd.map_or(usage, |usd| usage.cost(usd));
            // A price may have been meant for a model of the same name elsewhere, so it never lowers what was charged.
            let priced = prices.apply(model, reported, tokens.written_to_cache);
            return if priced.cost_usd() >= reported.cost_usd() { priced } else { reported };
        }
        if !prices.bind(self.turn) || !prices.has(model) {
            return Usage::unknown();
        }
        // The budget would never be reached, so the call is charged by its size.
        let tokens = |bytes: usize| (bytes as f64 / BYTES_PER_TOKEN).ceil() as u64;
        let reply_bytes = reading.text.len() + reading.calls.iter().map(|call| call.arguments.len()).sum::<usize>();
        let estimate = Usage::call(tokens(request_bytes()), tokens(reply_bytes));
        Usage::unknown().cost(prices.apply(model, estimate, 0).cost_usd())
    }
}

fn bytes_of(prompt: Prompt<'_>, said: &[Said<'_>]) -> usize {
    let tools = serde_json::to_string(prompt.tools).map_or(0, |json| json.len());
    prompt.system.len() + tools + said.iter().flat_map(Said::texts).map(str::len).sum::<usize>()
}

fn in_words(delay: Duration) -> humantime::FormattedDuration {
    humantime::format_duration(Duration::from_millis(delay.as_millis().try_into().unwrap_or(u64::MAX)))
}

fn failure_of(stop: &Stop) -> Option<Failure> {
    match stop {
        Stop::Finished | Stop::Cut => None,
        Stop::ContextFull => Some(Failure::new(Kind::ContextFull, "the reply reached the end of the model's context")),
        Stop::Interrupted(cause) => Some(Failure::new(Kind::Passing, cause)),
        Stop::Refused(cause) | Stop::Unknown(cause) => Some(Failure::new(Kind::Lasting, cause.trim())),
    }
}
