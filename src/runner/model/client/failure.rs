//! Why a request failed, and what helps. Few providers have a code for each cause, so their words are read too.

use std::{
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use genai::webc;
use regex::Regex;
use reqwest::{StatusCode, header::HeaderMap};
use serde_json::Value;

use crate::TurnError;

const CONTEXT_FULL: [&str; 14] = [
    "context_length_exceeded",
    "context length",
    "context window",
    "context size",
    "context limit",
    "exceed_context",
    "maximum model length",
    "maximum prompt length",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "input token count",
    "model token limit",
    "reduce the length",
];
/// These phrases mean that no wait will help.
const ACCOUNT_EMPTY: [&str; 8] = [
    "insufficient_quota",
    "exceeded_current_quota",
    "billing_hard_limit",
    "billing_not_active",
    "credit balance",
    "insufficient balance",
    "insufficient credits",
    "spend_limit",
];
/// These phrases mean a bad key, even if the status is not 401.
const BAD_KEY: [&str; 4] = ["api_key_invalid", "invalid_api_key", "incorrect api key", "authentication_error"];
/// These phrases mean a limit that lifts, even if the status is not 429. The quotes keep a tool's name, such as
/// `get_rate_limit`, from fitting.
const LIMITED: [&str; 3] = ["\"rate_limit", "usage limit", "\"usage_limit"];
/// These phrases mean that another try will not help, in an error that comes inside HTTP 200 with no status of its own.
const PERMANENT: [&str; 6] = ["invalid_", "authentication", "permission", "not_found", "content_filter", "policy"];

/// Finds a delay such as `"retryDelay": "37s"`, `try again in 6m0.5s` and `retry after 20 seconds`.
static DELAY: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"(?:retrydelay|retry_after|(?:try again|retry) (?:in|after))\\?"?:? ?\\?"?((?:[0-9]+(?:\.[0-9]+)? ?[a-z]*)+)"#)
        .ok()
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum FailureKind {
    /// Another try may go better.
    Transient,
    /// A rate or usage limit.
    Throttled,
    /// A bad key or an empty account, which every call would meet.
    NoAccess,
    ContextFull,
    /// The server does not take the request as it is.
    BadRequest,
    /// Another try would fail too.
    Permanent,
}

pub(super) struct RequestFailure {
    pub cause: String,
    pub kind: FailureKind,
    pub retry_after: Option<Duration>,
}

impl RequestFailure {
    pub fn new(kind: FailureKind, cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), kind, retry_after: None }
    }

    /// The error in a response whose status was 200, if there is one.
    pub fn from_error_in_body(body: &Value) -> Option<Self> {
        let is_error = |error: &&Value| !error.is_null() && **error != false && **error != "";
        let error = match [&body["error"], &body["choices"][0]["error"]].into_iter().find(is_error) {
            Some(error) => error,
            None if body["object"] == "error" => body,
            None => return None,
        };
        Some(Self::of_response(status_in(error), &error.to_string(), None))
    }

    fn of_response(status: Option<StatusCode>, body: &str, headers: Option<&HeaderMap>) -> Self {
        let words = body.to_lowercase();
        let code = status.map(|status| status.as_u16());
        let has_any = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        let cause = status.map_or_else(|| body.into(), |status| format!("{status}: {body}"));
        // `limit: 0` is what Gemini says of a model that the account's plan does not have.
        if code == Some(402) || has_any(&ACCOUNT_EMPTY) || words.contains("limit: 0,") {
            return Self::new(FailureKind::NoAccess, format!("the account's quota or credit is spent: {cause}"));
        }
        if code == Some(401) || has_any(&BAD_KEY) {
            return Self::new(FailureKind::NoAccess, cause);
        }
        let kind = match code {
            Some(413) => FailureKind::ContextFull,
            // One request alone is over the limit for a minute, so no wait helps.
            Some(429) if words.contains("request too large") => FailureKind::ContextFull,
            Some(429) => FailureKind::Throttled,
            _ if has_any(&CONTEXT_FULL) => FailureKind::ContextFull,
            None | Some(400 | 403) if has_any(&LIMITED) => FailureKind::Throttled,
            Some(400 | 422) => FailureKind::BadRequest,
            Some(408 | 500..) => FailureKind::Transient,
            Some(_) => FailureKind::Permanent,
            None if has_any(&PERMANENT) => FailureKind::Permanent,
            None => FailureKind::Transient,
        };
        Self { cause, kind, retry_after: headers.and_then(delay_in_headers).or_else(|| delay_in_words(&words)) }
    }

    /// The cause leaves out the URL, which can hold a secret. It has the error's sources, since only they say what
    /// failed.
    fn of_transport(error: reqwest::Error) -> Self {
        let kind = if error.is_builder() { FailureKind::Permanent } else { FailureKind::Transient };
        Self::new(kind, TurnError::from(error.without_url()).to_string())
    }
}

impl From<genai::Error> for RequestFailure {
    fn from(error: genai::Error) -> Self {
        match error {
            genai::Error::HttpError { status, body, headers, .. } => {
                Self::of_response(Some(status), &body, Some(&headers))
            }
            genai::Error::WebModelCall { webc_error, .. } => match webc_error {
                webc::Error::Reqwest(error) => Self::of_transport(error),
                webc::Error::ResponseFailedStatus { status, body, headers } => {
                    Self::of_response(Some(status), &body, Some(&headers))
                }
                other @ webc::Error::ResponseFailedInvalidJson { .. } => {
                    Self::new(FailureKind::Transient, other.to_string())
                }
                other => Self::new(FailureKind::Permanent, other.to_string()),
            },
            genai::Error::WebStream { error, .. } => match error.downcast::<genai::Error>() {
                Ok(inner) => (*inner).into(),
                Err(error) => match error.downcast::<reqwest::Error>() {
                    Ok(error) => Self::of_transport(*error),
                    Err(error) => Self::new(FailureKind::Transient, format!("the stream broke: {error}")),
                },
            },
            genai::Error::StreamParse { serde_error, .. } => {
                Self::new(FailureKind::Transient, format!("the stream broke: {serde_error}"))
            }
            genai::Error::ChatResponseGeneration { cause, .. } => Self::new(FailureKind::Permanent, cause),
            other => Self::new(FailureKind::Permanent, other.to_string()),
        }
    }
}

/// The HTTP status that an error gives as its code, as a number or as text.
fn status_in(error: &Value) -> Option<StatusCode> {
    let code = match &error["code"] {
        Value::String(text) => text.parse().ok()?,
        number => number.as_u64()?,
    };
    let status = StatusCode::from_u16(code.try_into().ok()?).ok()?;
    (status.as_u16() >= 400).then_some(status)
}

fn delay_in_headers(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    if let Some(text) = header("retry-after-ms")
        && let Ok(milliseconds) = text.parse::<f64>()
        && let Some(delay) = seconds(milliseconds / 1000.0)
    {
        return Some(delay);
    }
    let text = header("retry-after")?;
    match text.parse() {
        Ok(number) => seconds(number),
        Err(_) => {
            let time = httpdate::parse_http_date(text).ok()?;
            Some(time.duration_since(SystemTime::now()).unwrap_or_default())
        }
    }
}

fn delay_in_words(words: &str) -> Option<Duration> {
    let text = DELAY.as_ref()?.captures(words)?.get(1)?.as_str().trim_end();
    text.parse().ok().and_then(seconds).or(humantime::parse_duration(text).ok())
}

fn seconds(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds).ok()
}
