//! The choices that a spec makes about crashes, files, retries, replies and tool sets.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::time::millis;

/// 2^64 divided by the golden ratio. Multiplying by it spreads seeds that are close together.
const SEED_MIXER: u64 = 0x9E37_79B9_7F4A_7C15;

/// What becomes of a child that was running when its process or Manager died.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, strum::EnumString, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[strum(ascii_case_insensitive, parse_err_ty = crate::Error, parse_err_fn = crate::Error::unknown_word)]
#[non_exhaustive]
pub enum OnCrash {
    /// It becomes `detached`, since nobody knows what its turn did. Its descendants at work are cancelled, whatever
    /// their own policy. This is the default.
    #[default]
    Detach,
    /// It is queued for a new attempt on its pinned Version, up to [`max_resumes`](crate::Limits::max_resumes)
    /// times without progress. Any ancestor that is running then, other than the root, must resume too.
    Resume,
}

/// Whether an agent has files of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, strum::EnumString, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[strum(ascii_case_insensitive, parse_err_ty = crate::Error, parse_err_fn = crate::Error::unknown_word)]
#[non_exhaustive]
pub enum Isolation {
    /// It works in the nearest ancestor's worktree, or else in its process's folder. This is the default.
    #[default]
    None,
    /// It has a clone of the repository, and a branch. See [`Workspace`](crate::Workspace).
    Worktree,
}

/// Where the things that a child says go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, strum::EnumString, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[strum(ascii_case_insensitive, parse_err_ty = crate::Error, parse_err_fn = crate::Error::unknown_word)]
#[non_exhaustive]
pub enum Replies {
    /// To its own journal only.
    #[default]
    Keep,
    /// Also to its parent's inbox, as system messages.
    Forward,
}

/// A set of tools through which a model runs children. See [`tools`](crate::tools).
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::EnumString, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive, parse_err_ty = crate::Error, parse_err_fn = crate::Error::unknown_word)]
#[non_exhaustive]
// A Version hashes a spec's sets in this order, so a new variant goes last.
pub enum ToolSet {
    /// `spawn`, `send`, `status`, `finish`.
    Actor,
    /// `spawn_<agent>`, `send_message_to_agent`.
    Conversation,
    /// `spawn_subagent`, `check_subagent`, `message_subagent`.
    Envelope,
    /// `spawn_agent`, `send_input`, `wait_agent`, `close_agent`, `list_agents`, `read_output`.
    Manager,
    /// `delegate`.
    Roster,
}

/// How a turn is tried again after an error that its runner marked as transient.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retry {
    pub(crate) attempts: u32,
    backoff_ms: u64,
    max_backoff_ms: u64,
}

impl Retry {
    /// At most this many attempts, the first included, with pauses that double from one second to a minute.
    pub fn attempts(attempts: u32) -> Self {
        Self { attempts, backoff_ms: 1_000, max_backoff_ms: 60_000 }
    }

    /// The first pause and the longest. Jitter takes up to half off each.
    #[must_use]
    pub fn backoff(self, first: Duration, longest: Duration) -> Self {
        Self { backoff_ms: millis(first), max_backoff_ms: millis(longest), ..self }
    }

    /// The pause after `retries` earlier retries. `seed` spreads those that failed together.
    pub fn pause(&self, retries: u32, seed: u64) -> Duration {
        Duration::from_millis(self.pause_ms(retries, seed))
    }

    pub(crate) fn pause_ms(&self, retries: u32, seed: u64) -> u64 {
        let full = self.backoff_ms.saturating_mul(2u64.saturating_pow(retries)).min(self.max_backoff_ms);
        let random = seed.wrapping_mul(SEED_MIXER) >> 16;
        let jitter = random % (full / 2 + 1);
        full - jitter
    }
}
