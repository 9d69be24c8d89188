//! The shape of a diagnostics snapshot.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{AgentId, Status, Text, Timestamp, Usage, WaitsFor, WorkerId};

/// A volatile snapshot of one parent's Manager and all below it: what runs, what is stuck, and what to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Diagnostics {
    /// The parent.
    pub parent: AgentId,
    /// The worker that owns the tree.
    pub owner: Option<WorkerId>,
    /// Whether the owner made this snapshot. If not, it has only what the journal says.
    pub live: bool,
    /// How many direct children have each status.
    pub counts: BTreeMap<Status, usize>,
    /// How many descendants have each status.
    pub descendants: BTreeMap<Status, usize>,
    /// What the parent and its descendants have used.
    pub usage: Usage,
    /// The descendants that are queued.
    pub queue: QueueInfo,
    /// The parent's calls that are blocked.
    pub waiters: usize,
    /// The caps, and how full they are.
    pub slots: SlotInfo,
    /// The age of the oldest decision that is not yet durable.
    pub commit_lag_ms: u64,
    /// When the tree's next sleep, pause, time limit or deadline ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_timer: Option<Timestamp>,
    /// Every runner of the parent and its descendants.
    pub turns: Vec<TurnInfo>,
    /// What is stuck or wrong, at most ten of a kind.
    pub findings: Vec<Finding>,
    /// The findings' remedies, without repeats.
    pub next_actions: Vec<String>,
}

/// Queued agents, by what they wait for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct QueueInfo {
    /// How many wait for a slot.
    pub waiting: usize,
    /// How long the first of those has waited.
    pub oldest_ms: u64,
    /// How many wait for children, a timer or a person.
    pub suspended: usize,
    /// How many pause before another attempt.
    pub retrying: usize,
    /// When the first of those that sleep wakes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_wake: Option<Timestamp>,
}

/// The use of the parent's cap and the tree's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SlotInfo {
    /// The parent's children that have a runner.
    pub running: usize,
    /// The cap on `running`.
    pub max_running: u64,
    /// The tree's runners that are not blocked in a wait.
    pub tree_running: usize,
    /// The cap on `tree_running`.
    pub max_tree_running: u64,
}

/// One runner.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TurnInfo {
    /// Its agent.
    pub id: AgentId,
    /// The name of the agent's type.
    pub agent: Text,
    /// The agent's display name.
    pub name: Option<Text>,
    /// What it is doing.
    pub state: TurnState,
    /// Where it runs.
    pub worker: WorkerId,
    /// The time since it started.
    pub age_ms: u64,
    /// The time left, if its deadline is running.
    pub deadline_in_ms: Option<u64>,
    /// The time since its last record or heartbeat.
    pub silent_ms: u64,
    /// The last thing that it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub activity: Option<Text>,
    /// The gate or person that it waits for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<WaitsFor>,
}

/// What a runner is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum TurnState {
    /// The runner does its own work.
    Working,
    /// The runner is blocked in a wait.
    Waiting,
    /// Its turn has ended, and it has been asked to stop.
    Stopping,
}

/// Something that is stuck or wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// What kind of thing.
    pub kind: FindingKind,
    /// The agent that it is about.
    pub agent: Option<AgentId>,
    /// What was seen.
    pub detail: String,
    /// What helps, with the command.
    pub remedy: String,
}

/// The kinds of [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum FindingKind {
    /// Work is owed, and no live process owns the tree.
    NoOwner,
    /// Commits are slow or failing, or the owner does not answer through the store.
    LaggingStore,
    /// The journal and the live actors do not agree.
    Disagreement,
    /// A runner did not stop when it was asked to.
    IgnoredCancel,
    /// A working turn has given no sign of life for a while.
    SilentTurn,
    /// Children wait for a slot, and none has started for a while.
    StalledQueue,
    /// An agent waits for a person's answer.
    OpenAsk,
    /// The tree's budget is spent.
    BudgetSpent,
    /// An agent waits for the machine that has its files or its session, and no worker there takes it.
    MachineGone,
    /// Some of an agent's work is in its worktree, and not on its branch.
    UnsavedWork,
    /// Agents wait for the end of a rate or usage limit.
    UsageLimit,
    /// A lead's code does not fit what its turn has saved.
    Blocked,
    /// An agent's code has [held up](crate::Turn::report_blocking_code) the other agents of its process.
    BlockingCode,
}
