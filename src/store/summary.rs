//! The summary: what a reader learns of a whole tree without its rows. It is rewritten at each commit, so it is bounded.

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
    /// The root's. `None` before its first record.
    pub status: Option<Status>,
    #[serde(skip_serializing_if = "is_default")]
    pub reason: Option<QueueReason>,
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Labels,
    /// Of the agents below the root. None is zero.
    pub statuses: BTreeMap<Status, usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Usage,
    /// The oldest of `open_asks`.
    #[serde(skip_serializing_if = "is_default")]
    pub asks: Vec<AskId>,
    #[serde(skip_serializing_if = "is_default")]
    pub open_asks: usize,
    /// Some agents that run, and the latest that did not complete.
    #[serde(skip_serializing_if = "is_default")]
    pub notable: Vec<AgentId>,
    /// It was written in format 1 or 2. Then a root without a runner was `completed` whatever became of its children, and
    /// the row of a closed agent did not have its outcome.
    #[serde(skip)]
    pub is_old: bool,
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
            is_old: false,
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        checked::encode(&[], self)
    }

    /// `None` for one that is missing or damaged. The rows say the same.
    pub fn decode(body: &[u8]) -> Option<Self> {
        let summary = checked::decode(&[], body).ok()?;
        Some(Self { is_old: !checked::has_checksum(body), ..summary })
    }
}
