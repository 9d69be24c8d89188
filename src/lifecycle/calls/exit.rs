//! How a run went, and what it left.

use serde::{Deserialize, Serialize};

use crate::{AgentId, LimitWait, StopReason, Text, Timestamp, Usage, Workspace};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Exit {
    Returned(Text),
    Failed {
        error: Text,
        reason: StopReason,
        transient: bool,
        partial: Option<Text>,
        /// The names of the saved failures that ended the run. Another attempt does not get them again.
        ended_by: Vec<Text>,
    },
    /// The runner was dropped, to be run again.
    Parked(Box<Park>),
    /// The runner was dropped, since it does not fit what its turn has saved. The text says how.
    Blocked(Text),
    /// The runner outlasted its grace period.
    Killed,
    /// The runner's actor or its Manager died.
    Lost,
}

/// All that a run waited for when it was dropped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Park {
    /// The end of any wait of these names wakes the agent.
    pub waits: Vec<Text>,
    pub limit: Option<Box<LimitWait>>,
    /// The run met that limit before any service had worked for it.
    pub was_in_vain: bool,
    /// The waits for messages or signals that this run has not come to, though it has got as far as the earlier runs.
    pub unreached_waits: Vec<Text>,
}

/// When a runner went, by the clocks of its own process. Its deadline is judged by these, however late the news is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RunClock {
    pub at: Timestamp,
    /// Without the time in which the runner waited, or the store held it up.
    pub worked_ms: u64,
}

/// What is known only once a runner has gone, which may be after its turn has ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LateResults {
    pub agent: AgentId,
    /// The `start` of the run. `None` for what came of a workspace's job.
    pub start: Option<u64>,
    pub output: Option<Text>,
    /// The end of the program's stderr.
    pub stderr: Option<Text>,
    /// What steps had used that were cut short.
    pub usage: Usage,
    pub workspace: Option<Box<Workspace>>,
    /// The agent is closed, and nothing more is to be done to its workspace.
    pub put_away: bool,
}
