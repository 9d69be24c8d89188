//! Pure: what the known agents say outside the protocol, in fields of their own and in their logs.

use std::time::Duration;

use agent_client_protocol_schema::v1::Meta;
use serde::Deserialize;
use serde_json::Value;

use super::{
    failure::{Failure, Limited},
    wire::Json,
};

pub(super) const CLAUDE_MESSAGE: &str = "_claude/sdkMessage";
/// Claude is left to retry a request by itself this often, if it waits only briefly. A new process would cost more.
const CLAUDE_OWN_TRIES: u32 = 3;
const CLAUDE_OWN_WAIT: Duration = Duration::from_secs(5);

/// One of the messages that Claude's session was asked to pass on.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ClaudeMessage {
    pub total_cost_usd: Option<f64>,
    /// Of a request that it is about to try again.
    error: Option<String>,
    attempt: u32,
    retry_delay_ms: f64,
}

impl ClaudeMessage {
    pub fn read(params: &Json) -> Self {
        #[derive(Default, Deserialize)]
        struct Params {
            message: ClaudeMessage,
        }
        params.pick::<Params>().unwrap_or_default().message
    }

    /// What its retries will not mend soon.
    pub fn failure(&self) -> Option<Failure> {
        let delay = Duration::try_from_secs_f64(self.retry_delay_ms / 1000.0).ok();
        let long_delay = delay.filter(|&delay| delay > CLAUDE_OWN_WAIT);
        if self.attempt < CLAUDE_OWN_TRIES && long_delay.is_none() {
            return None;
        }
        match self.error.as_deref()? {
            "rate_limit" => Some(Failure::Limited(Limited {
                why: "Claude's provider reports a rate limit".into(),
                resets_in: long_delay,
                is_rate: true,
            })),
            "authentication_failed" => Some(Failure::NotLoggedIn("its provider refuses its key".into())),
            _ => None,
        }
    }
}

fn field<'a>(meta: Option<&'a Meta>, name: &str) -> &'a Value {
    meta.and_then(|meta| meta.get(name)).unwrap_or(&Value::Null)
}

/// Seconds since 1970, if a subscriber's limit has been reached.
pub(super) fn claude_limit_ends(usage_meta: Option<&Meta>) -> Option<i64> {
    let limit = field(usage_meta, "_claude/rateLimit");
    if limit["status"] == "rejected" { limit["resetsAt"].as_i64() } else { None }
}

/// Codex ends such a turn normally, with the error as its text.
pub(super) fn has_codex_failed(info_meta: Option<&Meta>) -> bool {
    field(info_meta, "codex")["threadStatus"]["type"] == "systemError"
}

/// Gemini has dropped a reply that was blocked, broken off or malformed, and asks its model again.
pub(super) fn is_gemini_retrying(chunk_meta: Option<&Meta>) -> bool {
    *field(chunk_meta, "retry") == true
}

/// This chunk starts the message anew.
pub(super) fn is_reset(chunk_meta: Option<&Meta>) -> bool {
    *field(chunk_meta, "reset") == true
}

/// A limit, a bad key or an empty account in OpenCode's log. Its small model only names the session.
pub(super) fn in_opencode_log(stderr: &str) -> Option<Failure> {
    let is_failed_call = |line: &&str| line.contains(r#"message="stream error""#) && line.contains("small=false");
    let line = stderr.lines().rfind(is_failed_call)?;
    match Failure::from_words(line.split_once("error.error=")?.1.trim_matches('"')) {
        failure @ (Failure::Limited(_) | Failure::AccountEmpty(_) | Failure::NotLoggedIn(_)) => Some(failure),
        _ => None,
    }
}

/// Some agents give a limit as their whole reply.
pub(super) fn is_notice_of_a_limit(reply: &str) -> bool {
    let words = reply.trim().to_lowercase().replace('’', "'");
    let starts = ["you have hit your", "you've hit your", "claude ai usage limit reached", "usage limit reached"];
    words.len() < 400 && words.contains("limit") && starts.iter().any(|start| words.starts_with(start))
}
