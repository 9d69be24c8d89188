//! Pure: what the known agents say outside the protocol, in fields of their own and in their logs.

use std::time::Duration;

use agent_client_protocol_schema::v1::Meta;
use serde::Deserialize;
use serde_json::Value;

use super::{
    failure::{AgentFailure, LimitKind, LimitMet},
    wire::RawJson,
};

pub(crate) const CLAUDE_MESSAGE: &str = "_claude/sdkMessage";
/// Claude is left to retry a request by itself this often, if it waits only briefly. A new process would cost more.
const CLAUDE_OWN_TRIES: u32 = 3;
const CLAUDE_OWN_WAIT: Duration = Duration::from_secs(5);

/// One of the messages that Claude's session was asked to pass on.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ClaudeMessage {
    pub total_cost_usd: Option<f64>,
    /// The error of a request that Claude is about to try again.
    error: Option<String>,
    attempt: u32,
    retry_delay_ms: f64,
}

impl ClaudeMessage {
    pub fn read(params: &RawJson) -> Self {
        #[derive(Default, Deserialize)]
        struct MessageParams {
            message: ClaudeMessage,
        }
        params.pick::<MessageParams>().unwrap_or_default().message
    }

    /// The failure that this message reports, if Claude's own retries will not mend it soon.
    pub fn failure(&self) -> Option<AgentFailure> {
        let delay = Duration::try_from_secs_f64(self.retry_delay_ms / 1000.0).ok();
        let long_delay = delay.filter(|&delay| delay > CLAUDE_OWN_WAIT);
        if self.attempt < CLAUDE_OWN_TRIES && long_delay.is_none() {
            return None;
        }
        match self.error.as_deref()? {
            "rate_limit" => Some(AgentFailure::Limited(LimitMet {
                why: "Claude's provider reports a rate limit".into(),
                resets_in: long_delay,
                kind: LimitKind::Rate,
            })),
            "authentication_failed" => Some(AgentFailure::NotLoggedIn("its provider refuses its key".into())),
            _ => None,
        }
    }
}

fn field<'a>(meta: Option<&'a Meta>, name: &str) -> &'a Value {
    meta.and_then(|meta| meta.get(name)).unwrap_or(&Value::Null)
}

/// When a subscriber's limit will lift, in seconds since 1970, if that limit has been reached.
pub(crate) fn claude_limit_ends(usage_meta: Option<&Meta>) -> Option<i64> {
    let limit = field(usage_meta, "_claude/rateLimit");
    if limit["status"] == "rejected" { limit["resetsAt"].as_i64() } else { None }
}

/// Whether Codex's turn has failed. Codex ends such a turn normally, with the error as its text.
pub(crate) fn has_codex_failed(info_meta: Option<&Meta>) -> bool {
    field(info_meta, "codex")["threadStatus"]["type"] == "systemError"
}

/// Whether Gemini has dropped a reply that was blocked, broken off or malformed, and asks its model again.
pub(crate) fn is_gemini_retrying(chunk_meta: Option<&Meta>) -> bool {
    *field(chunk_meta, "retry") == true
}

/// Whether this chunk starts the message anew.
pub(crate) fn is_reset(chunk_meta: Option<&Meta>) -> bool {
    *field(chunk_meta, "reset") == true
}

/// Finds a limit, a bad key or an empty account in OpenCode's log. Errors of its small model are skipped, since that
/// model only names the session.
pub(crate) fn in_opencode_log(stderr: &str) -> Option<AgentFailure> {
    let is_failed_call = |line: &&str| line.contains(r#"message="stream error""#) && line.contains("small=false");
    let line = stderr.lines().rfind(is_failed_call)?;
    let (_, error) = line.split_once("error.error=")?;
    match AgentFailure::from_words(error.trim_matches('"')) {
        failure @ (AgentFailure::Limited(_) | AgentFailure::AccountEmpty(_) | AgentFailure::NotLoggedIn(_)) => {
            Some(failure)
        }
        _ => None,
    }
}

/// Whether a reply only says that a limit was reached. Some agents report a limit in no other way.
pub(crate) fn is_notice_of_a_limit(reply: &str) -> bool {
    let words = reply.trim().to_lowercase().replace('’', "'");
    let starts = ["you have hit your", "you've hit your", "claude ai usage limit reached", "usage limit reached"];
    words.len() < 400 && words.contains("limit") && starts.iter().any(|start| words.starts_with(start))
}
