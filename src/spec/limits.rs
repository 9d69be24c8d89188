//! Limits, their defaults, and how they tighten.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{Error, Result, time::millis, usage::nanodollars};

/// One kind of limit. [`Limits`] sets them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Limit {
    /// See [`Limits::max_depth`].
    MaxDepth,
    /// See [`Limits::max_running`].
    MaxRunning,
    /// See [`Limits::max_tree_running`].
    MaxTreeRunning,
    /// See [`Limits::max_agents`].
    MaxAgents,
    /// See [`Limits::turn_timeout`].
    TurnTimeoutMs,
    /// See [`Limits::grace`].
    GraceMs,
    /// See [`Limits::wait_timeout`].
    WaitTimeoutMs,
    /// See [`Limits::max_delegations`].
    MaxDelegations,
    /// See [`Limits::max_text_bytes`].
    MaxTextBytes,
    /// See [`Limits::max_unread`].
    MaxUnread,
    /// See [`Limits::max_tool_result_bytes`].
    MaxToolResultBytes,
    /// See [`Limits::budget_tokens`].
    BudgetTokens,
    /// See [`Limits::budget_calls`].
    BudgetCalls,
    /// See [`Limits::budget_usd`].
    BudgetNanodollars,
    /// See [`Envelope::max_alive`](crate::Envelope::max_alive).
    MaxAlive,
    /// See [`Limits::max_resumes`].
    MaxResumes,
    /// See [`Limits::ask_timeout`].
    AskTimeoutMs,
    /// See [`Limits::keep_ended`].
    KeepEnded,
    /// See [`Limits::workspace_timeout`].
    WorkspaceTimeoutMs,
}

impl Limit {
    fn default_value(self) -> u64 {
        match self {
            Self::MaxDepth | Self::MaxAlive | Self::MaxResumes => 3,
            Self::MaxRunning => 6,
            Self::MaxTreeRunning => 32,
            Self::MaxAgents | Self::MaxUnread => 10_000,
            Self::TurnTimeoutMs | Self::WorkspaceTimeoutMs => 600_000,
            Self::GraceMs => 2_000,
            Self::WaitTimeoutMs => 30_000,
            Self::MaxDelegations => 4,
            Self::MaxTextBytes => 4 << 20,
            Self::MaxToolResultBytes => 16 << 10,
            Self::BudgetTokens | Self::BudgetCalls | Self::BudgetNanodollars | Self::AskTimeoutMs | Self::KeepEnded => {
                u64::MAX
            }
        }
    }

    fn is_tree_wide(self) -> bool {
        matches!(
            self,
            Self::MaxTreeRunning
                | Self::MaxAgents
                | Self::KeepEnded
                | Self::BudgetTokens
                | Self::BudgetCalls
                | Self::BudgetNanodollars
        )
    }

    pub(crate) fn subject(self) -> &'static str {
        match self {
            Self::MaxDepth => "the child's depth",
            Self::MaxAgents => "the number of agents in the tree",
            Self::MaxDelegations => "the number of blocking delegations in this turn",
            Self::MaxTextBytes => "the text's size in bytes",
            Self::MaxUnread => "the number of unread messages in the inbox",
            Self::MaxAlive => "the number of composed children at work",
            _ => "the value",
        }
    }

    pub(crate) fn remedy(self) -> &'static str {
        match self {
            Self::MaxDepth => "do this work yourself, or raise `max_depth`",
            Self::MaxAgents => "close children that are done, or raise `max_agents`",
            Self::MaxDelegations => "finish with the results that you have, or raise `max_delegations`",
            Self::MaxTextBytes => "pass a file's path instead of its content, or raise `max_text_bytes`",
            Self::MaxUnread => "wait until the agent has read some, or raise `max_unread`",
            Self::MaxAlive => "wait for one of them to end, or raise the envelope's `max_alive`",
            _ => "raise the limit",
        }
    }
}

/// Limits for a tree, or for an agent and everything below it.
///
/// A tree's limits may be above or below the defaults. A spec's limits only tighten what it inherits, and may not
/// include those that are shared by the whole tree.
///
/// ```
/// # use subagents::{Limit, Limits};
/// let limits = Limits::new().max_running(64).max_tree_running(64).budget_usd(5.0);
/// assert_eq!((limits.get(Limit::MaxRunning), limits.get(Limit::MaxDepth)), (64, 3));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits(BTreeMap<Limit, u64>);

impl Limits {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The greatest depth of an agent; the root is 0. Default: 3.
    #[must_use]
    pub fn max_depth(self, depth: usize) -> Self {
        self.with(Limit::MaxDepth, depth as u64)
    }

    /// Running children per parent. Default: 6.
    #[must_use]
    pub fn max_running(self, children: usize) -> Self {
        self.with(Limit::MaxRunning, children as u64)
    }

    /// Working turns per tree. A turn that is blocked in a wait does not count. Default: 32.
    #[must_use]
    pub fn max_tree_running(self, turns: usize) -> Self {
        self.with(Limit::MaxTreeRunning, turns as u64)
    }

    /// Agents per tree, apart from the root and the closed and detached ones. Default: 10,000.
    #[must_use]
    pub fn max_agents(self, agents: usize) -> Self {
        self.with(Limit::MaxAgents, agents as u64)
    }

    /// Ended agents per tree that stay open to more input once their parent has had their ending. Past that the oldest are
    /// closed, and so they are when a spawn needs their room under [`max_agents`](Self::max_agents). Their results can still
    /// be read. Default: no limit, and none is closed.
    #[must_use]
    pub fn keep_ended(self, agents: usize) -> Self {
        self.with(Limit::KeepEnded, agents as u64)
    }

    /// The working time of a turn that has no explicit timeout. Default: 10 minutes, and an hour for a coding agent.
    #[must_use]
    pub fn turn_timeout(self, timeout: Duration) -> Self {
        self.with(Limit::TurnTimeoutMs, millis(timeout))
    }

    /// The time to make or to remove a [workspace](crate::Workspace). It does not count against the turn's deadline.
    /// Default: 10 minutes.
    #[must_use]
    pub fn workspace_timeout(self, timeout: Duration) -> Self {
        self.with(Limit::WorkspaceTimeoutMs, millis(timeout))
    }

    /// The time from asking a turn to stop to killing it. Default: 2 seconds.
    #[must_use]
    pub fn grace(self, grace: Duration) -> Self {
        self.with(Limit::GraceMs, millis(grace))
    }

    /// The timeout of a wait that names none. Default: 30 seconds.
    #[must_use]
    pub fn wait_timeout(self, timeout: Duration) -> Self {
        self.with(Limit::WaitTimeoutMs, millis(timeout))
    }

    /// Blocking delegations per turn. Default: 4.
    #[must_use]
    pub fn max_delegations(self, delegations: usize) -> Self {
        self.with(Limit::MaxDelegations, delegations as u64)
    }

    /// How often a turn is resumed after a crash without making progress in between. A step, a note, a spawn, a model's reply
    /// and a suspension are progress. So is such work of an agent below the turn, and that agent's completion or failure.
    /// A lead below that is `blocked`, or that only goes on waiting, makes no progress for the turn. Default: 3.
    #[must_use]
    pub fn max_resumes(self, resumes: usize) -> Self {
        self.with(Limit::MaxResumes, resumes as u64)
    }

    /// How long an ask waits for a person before it is refused. A root's [`ask`](crate::Turn::ask) waits for ever.
    /// Default: no limit.
    #[must_use]
    pub fn ask_timeout(self, timeout: Duration) -> Self {
        self.with(Limit::AskTimeoutMs, millis(timeout))
    }

    /// The size of one input, message or output. Default: 4 MiB.
    #[must_use]
    pub fn max_text_bytes(self, bytes: usize) -> Self {
        self.with(Limit::MaxTextBytes, bytes as u64)
    }

    /// Unread messages per agent. An ending is never refused. Default: 10,000.
    #[must_use]
    pub fn max_unread(self, messages: usize) -> Self {
        self.with(Limit::MaxUnread, messages as u64)
    }

    /// The text of one tool result that a model sees; at least 1 KiB. Default: 16 KiB.
    #[must_use]
    pub fn max_tool_result_bytes(self, bytes: usize) -> Self {
        self.with(Limit::MaxToolResultBytes, bytes as u64)
    }

    /// Input and output tokens for the whole tree. Default: no limit.
    #[must_use]
    pub fn budget_tokens(self, tokens: u64) -> Self {
        self.with(Limit::BudgetTokens, tokens)
    }

    /// Model calls for the whole tree. Default: no limit.
    #[must_use]
    pub fn budget_calls(self, calls: u64) -> Self {
        self.with(Limit::BudgetCalls, calls)
    }

    /// The cost of the whole tree's priced calls, in US dollars. Below zero, or NaN, counts as zero. Default: no limit.
    #[must_use]
    pub fn budget_usd(self, usd: f64) -> Self {
        self.with(Limit::BudgetNanodollars, nanodollars(usd))
    }

    /// The value that was set, or else the default.
    pub fn get(&self, limit: Limit) -> u64 {
        self.0.get(&limit).copied().unwrap_or_else(|| limit.default_value())
    }

    pub(crate) fn with(mut self, limit: Limit, value: u64) -> Self {
        self.0.insert(limit, value);
        self
    }

    /// The value, if it was set.
    pub(crate) fn named(&self, limit: Limit) -> Option<u64> {
        self.0.get(&limit).copied()
    }

    /// These limits, with each one that `newer` sets replaced.
    pub(crate) fn updated(&self, newer: &Self) -> Self {
        let mut merged = self.0.clone();
        merged.extend(&newer.0);
        Self(merged)
    }

    /// The lower of each limit that either side sets.
    pub(crate) fn tightened(&self, other: &Self) -> Self {
        let mut merged = self.0.clone();
        for (&limit, &value) in &other.0 {
            let lowest = merged.entry(limit).or_insert(value);
            *lowest = value.min(*lowest);
        }
        Self(merged)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        self.check_at_least(Limit::MaxRunning, 1)?;
        self.check_at_least(Limit::MaxTreeRunning, 1)?;
        self.check_at_least(Limit::MaxToolResultBytes, 1024)
    }

    fn check_at_least(&self, limit: Limit, lowest: u64) -> Result<()> {
        if self.get(limit) < lowest {
            return Err(Error::invalid(format!("`{limit}` must be at least {lowest}")));
        }
        Ok(())
    }

    pub(super) fn validate_for_spec(&self) -> Result<()> {
        if let Some(limit) = self.0.keys().find(|limit| limit.is_tree_wide()) {
            return Err(Error::invalid(format!(
                "`{limit}` is shared by the whole tree; set it on the runtime or the root, not in a spec"
            )));
        }
        self.validate()
    }
}

/// Refuses a call that needs more than `max`.
pub(crate) fn check(limit: Limit, max: u64, needed: usize) -> Result<()> {
    let needed = needed as u64;
    if needed > max { Err(Error::OverLimit { limit, max, needed }) } else { Ok(()) }
}
