//! Why a prompt gave no reply, and reading that from what an agent says.

use std::time::Duration;

use agent_client_protocol_schema::v1::{Error as RpcError, ErrorCode};

use super::reset_time;
use crate::{Error, StopReason, TurnError, text::head};

const MAX_SAID_BYTES: usize = 4000;
/// These phrases mean that no wait will help. Codex labels some of them as a usage limit.
const ACCOUNT_EMPTY: [&str; 7] = [
    "billing_error",
    "credit balance",
    "insufficient_quota",
    "insufficient balance",
    "insufficient credits",
    "quota exceeded. check your plan",
    "out of credits",
];
const BAD_LOGIN: [&str; 5] =
    ["authentication_failed", "invalid api key", "invalid x-api-key", "incorrect api key", "api key not valid"];
const USAGE_LIMIT: [&str; 7] =
    ["usagelimit", "usage limit", "usage_limit", "ve hit your", "hour limit reached", "weekly limit", "exhausted your"];
const RATE_LIMIT: [&str; 6] = [
    "\"rate_limit",
    "rate limit",
    "ratelimit",
    "too many requests",
    "resource_exhausted",
    "exceeded your current quota",
];

#[derive(Debug)]
pub(crate) enum AgentFailure {
    Turn(TurnError),
    /// The agent answered with an error of no kind that we know.
    Refused(String),
    /// The agent went no further than this call, which it was refused.
    StoppedAtRefusal(String),
    /// We stopped the agent, to tell it these reasons that a person gave for refusing calls.
    StoppedForReasons(String),
    NotLoggedIn(String),
    AccountEmpty(String),
    Limited(LimitMet),
    /// The agent said nothing of use, or its connection ended. Its stderr may tell why.
    Silent(String),
}

/// A limit that the agent has met, and that will lift.
#[derive(Debug)]
pub(crate) struct LimitMet {
    pub why: String,
    pub resets_in: Option<Duration>,
    pub kind: LimitKind,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum LimitKind {
    /// A limit on requests in a short time, with which fewer turns at once will help.
    Rate,
    /// A limit on a subscription's use, with which only waiting helps.
    Usage,
}

impl AgentFailure {
    pub fn turn(message: impl std::fmt::Display) -> Self {
        Self::Turn(TurnError::new(message))
    }

    pub fn ended() -> Self {
        Self::Silent("ended before it had answered".into())
    }

    pub fn undecodable(why: String) -> Self {
        Self::turn(format!("the coding agent sent a message that cannot be read: {}", head(&why, 500)))
    }

    pub fn token_limit() -> Self {
        let error = TurnError::new("the coding agent reached its token limit; send it more input to let it go on");
        Self::Turn(error.stop_reason(StopReason::MaxTokens))
    }

    pub fn too_many_steps() -> Self {
        let error = TurnError::new("the coding agent reached its cap on model calls; `retry` lets it go on");
        Self::Turn(error.stop_reason(StopReason::MaxSteps))
    }

    /// What an agent's words for an error mean.
    pub fn from_words(said: &str) -> Self {
        let said = head(said.trim(), MAX_SAID_BYTES);
        let words = said.to_lowercase();
        let has_any = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        // Gemini has the same words for a limit that lifts.
        let is_openais_quota = words.contains("exceeded your current quota") && words.contains("openai");
        if has_any(&ACCOUNT_EMPTY) || is_openais_quota {
            Self::AccountEmpty(said.into())
        } else if has_any(&BAD_LOGIN) {
            Self::NotLoggedIn(said.into())
        } else if words.contains(r#""errorkind":"max_output_tokens""#) || words.contains("reason: max_output_tokens") {
            Self::token_limit()
        } else if words.contains("reached maximum number of turns") {
            Self::too_many_steps()
        } else if words.contains("reached maximum budget") {
            Error::BudgetExhausted.into()
        } else if words.contains("request too large") {
            // This one request is over the limit, however long the agent waits.
            Self::Refused(said.into())
        } else if has_any(&USAGE_LIMIT) {
            Self::limited(said, LimitKind::Usage)
        } else if has_any(&RATE_LIMIT) {
            Self::limited(said, LimitKind::Rate)
        } else {
            Self::Refused(said.into())
        }
    }

    pub fn limited(why: &str, kind: LimitKind) -> Self {
        let resets_in = reset_time::named_in(why, jiff::Timestamp::now());
        Self::Limited(LimitMet { why: why.into(), resets_in, kind })
    }
}

impl From<RpcError> for AgentFailure {
    fn from(error: RpcError) -> Self {
        let said = match &error.data {
            Some(data) => format!("{} {data}", error.message),
            None => error.message,
        };
        let said = head(&said, MAX_SAID_BYTES);
        // Gemini gives its model's HTTP status as the code.
        match (error.code, Self::from_words(said)) {
            (ErrorCode::AuthRequired | ErrorCode::Other(401), Self::Refused(said)) => Self::NotLoggedIn(said),
            (ErrorCode::Other(402), _) => Self::AccountEmpty(said.into()),
            (ErrorCode::Other(429), Self::Refused(said)) => Self::limited(&said, LimitKind::Rate),
            (_, failure) => failure,
        }
    }
}

impl From<TurnError> for AgentFailure {
    fn from(error: TurnError) -> Self {
        Self::Turn(error)
    }
}

impl From<Error> for AgentFailure {
    fn from(error: Error) -> Self {
        Self::Turn(error.into())
    }
}
