//! The result of an agent's check.

use serde::{Deserialize, Serialize};

use crate::Text;

/// How the latest run of an agent's [check](crate::AgentSpec::check) went, in the agent's latest turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Check {
    /// Whether the check exited with 0 within its time.
    pub passed: bool,
    /// How often the check has run since the turn began, was retried or last passed it.
    pub attempts: u32,
    /// The commit that was checked. An agent without a workspace of its own has none.
    pub commit: Option<String>,
    /// The last 8 KiB of what the check printed, with secrets masked. After a failure, the last line says how it ended.
    pub output: Text,
}
