//! What a tree has used, rolled up.

use std::collections::BTreeMap;

use serde::Serialize;

use super::status::{AgentStatus, Branch};
use crate::{AgentId, Status, Text, Usage};

/// A sum over some agents.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Totals {
    /// How many agents.
    pub agents: usize,
    /// How many of them have each status.
    pub statuses: BTreeMap<Status, usize>,
    /// What they have used.
    #[serde(flatten)]
    pub usage: Usage,
}

impl Totals {
    /// The sum over these agents.
    pub fn of<'a>(agents: impl IntoIterator<Item = &'a AgentStatus>) -> Self {
        let mut totals = Self::default();
        for agent in agents {
            totals.agents += 1;
            *totals.statuses.entry(agent.status).or_default() += 1;
            totals.usage += agent.usage;
        }
        totals
    }
}

/// One agent's usage, that of its subtree, and the same for its children down to a bound.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The agent.
    pub id: AgentId,
    /// The name of its type.
    pub agent: Option<Text>,
    /// Its display name.
    pub name: Option<Text>,
    /// Where it stands.
    pub status: Status,
    /// The agent alone.
    pub totals: Totals,
    /// The agent and all its descendants, whether or not they are shown.
    pub subtree: Totals,
    /// Whether the bound on depth left out some of its descendants.
    pub truncated: bool,
    /// Its children, in spawn order.
    pub children: Vec<Report>,
}

impl Report {
    /// The report of the branch's top, with `child_depth` levels of children.
    pub(super) fn of(branch: Branch<'_>, child_depth: usize) -> Self {
        let top = branch.top();
        let mut children = Vec::new();
        if child_depth > 0 {
            children.extend(branch.children().map(|child| Self::of(child, child_depth - 1)));
        }
        Self {
            id: top.id,
            agent: top.agent.clone(),
            name: top.name.clone(),
            status: top.status,
            totals: Totals::of([top]),
            subtree: Totals::of(branch.agents()),
            truncated: branch.agents().iter().any(|agent| agent.depth - top.depth > child_depth),
            children,
        }
    }
}
