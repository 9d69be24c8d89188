//! The summary: what a reader learns of a whole tree without its rows. Each commit rewrites it, so its size is bounded.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::checked;
use crate::{
    AgentId, AskId, Labels, QueueReason, Status, Usage,
    json::is_default,
    lifecycle::{Index, TreeState},
};

const RUNNING_KEPT: usize = 16;
const ASKS_KEPT: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Summary {
    /// The root's status. It is `None` before the tree's first record.
    pub status: Option<Status>,
    #[serde(skip_serializing_if = "is_default")]
    pub reason: Option<QueueReason>,
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Labels,
    /// How many agents below the root have each status. A status that no agent has is left out.
    pub statuses: BTreeMap<Status, usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Usage,
    /// The oldest of the open asks. `open_asks` counts all of them.
    #[serde(skip_serializing_if = "is_default")]
    pub asks: Vec<AskId>,
    #[serde(skip_serializing_if = "is_default")]
    pub open_asks: usize,
    /// Some agents that run, and the latest that did not complete.
    #[serde(skip_serializing_if = "is_default")]
    pub notable: Vec<AgentId>,
}

impl Summary {
    pub fn of(state: &TreeState) -> Self {
        if state.position() == 0 {
            return Self::default();
        }
        let root = &state[Index::ROOT];
        Self {
            status: Some(state.shown_status(Index::ROOT)),
            reason: root.reason(),
            labels: root.labels().cloned().unwrap_or_default(),
            statuses: state.statuses().filter(|&(_, count)| count > 0).collect(),
            usage: state.usage(),
            asks: state.ask_ids().take(ASKS_KEPT).collect(),
            open_asks: state.ask_ids().len(),
            notable: state.notable(RUNNING_KEPT).collect(),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        checked::encode(&[], self)
    }
}

/// A summary that was read from a store.
///
/// An upgrade rewrites no summary and no row, so a tree that has not changed since still has those of an older format.
/// The methods here say in which ways those can mislead a reader.
pub(crate) struct StoredSummary {
    pub summary: Summary,
    is_from_older_format: bool,
}

impl StoredSummary {
    /// The result is `None` if the summary is damaged. A reader can then work the summary out from the rows.
    pub fn decode(body: &[u8]) -> Option<Self> {
        let decoded = checked::decode(&[], body).ok()?;
        Some(Self { summary: decoded.value, is_from_older_format: !decoded.has_checksum })
    }

    /// In older formats, a root without a runner was `completed` whatever became of its children.
    pub fn status_may_hide_a_failure(&self) -> bool {
        self.is_from_older_format
            && self.summary.status == Some(Status::Completed)
            && self.summary.statuses.keys().any(|&status| status != Status::Completed)
    }

    /// In older formats, the row of a closed agent did not say how its last turn had ended.
    pub fn rows_lack_outcomes(&self) -> bool {
        self.is_from_older_format && self.summary.statuses.contains_key(&Status::Closed)
    }
}
