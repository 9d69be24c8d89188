//! The status row: what a reader learns of an agent without its journal.

use serde::{Deserialize, Serialize};

use super::checked;
use crate::{
    AgentId, Labels, QueueReason, Status, StoreError, StoreErrorKind, Text, Timestamp, Usage, WaitsFor, Workspace,
    json::is_default,
    lifecycle::{Index, TreeState},
    text::head,
};

/// A row is rewritten at each change of status, so its texts are cut.
const TEXT_BYTES: usize = 200;

/// What is often absent is boxed, since one commit can hold a million rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Row {
    /// The row's key.
    #[serde(skip, default = "unset")]
    pub id: AgentId,
    /// Its place in spawn order, and its parent's. The root has 0 for both.
    pub n: u32,
    pub parent: u32,
    /// `None` for a root that host code drives.
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent: Option<Text>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<Box<Text>>,
    pub status: Status,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<QueueReason>,
    pub since: Timestamp,
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Option<Box<Usage>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<Box<Text>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub extra: Option<Box<Extra>>,
}

/// What few agents have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Extra {
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Labels,
    #[serde(skip_serializing_if = "is_default")]
    pub activity: Option<Text>,
    #[serde(skip_serializing_if = "is_default")]
    pub waits_for: Option<WaitsFor>,
    #[serde(skip_serializing_if = "is_default")]
    pub workspace: Option<Workspace>,
    /// How a closed agent's last turn ended, unless it completed.
    #[serde(skip_serializing_if = "is_default")]
    pub outcome: Option<Status>,
    #[serde(skip_serializing_if = "is_default")]
    pub replaced: bool,
}

fn unset() -> AgentId {
    AgentId::from_bytes([0; 16])
}

impl Row {
    pub fn of(state: &TreeState, index: Index) -> Self {
        let agent = &state[index];
        let cut = |text: &Text| if text.len() > TEXT_BYTES { head(text, TEXT_BYTES).into() } else { text.clone() };
        let extra = Extra {
            labels: agent.labels().cloned().unwrap_or_default(),
            activity: agent.activity().cloned(),
            waits_for: state.waits_for(index),
            workspace: agent.location().and_then(|location| location.workspace.clone()),
            outcome: agent
                .outcome()
                .filter(|&outcome| agent.status() == Status::Closed && outcome != Status::Completed),
            replaced: agent.is_replaced(),
        };
        Self {
            id: agent.id(),
            n: index.0,
            parent: agent.parent().map_or(0, |parent| parent.0),
            agent: state.profile(index).spec().map(|spec| spec.name.clone()),
            name: agent.name().map(cut).map(Box::new),
            status: agent.status(),
            reason: agent.reason(),
            since: agent.since(),
            usage: (agent.usage() != Usage::default()).then(|| Box::new(agent.usage())),
            error: agent.ending().and_then(|ending| ending.error.as_ref()).map(cut).map(Box::new),
            extra: (!is_default(&extra)).then(|| Box::new(extra)),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        checked::encode(self.id.as_bytes(), self)
    }

    pub fn decode(id: AgentId, body: &[u8]) -> Result<Self, StoreError> {
        let damaged =
            |error| StoreError::new(StoreErrorKind::Corrupt, format!("the status row of agent {id}: {error}"));
        checked::decode(id.as_bytes(), body).map(|row| Self { id, ..row }).map_err(damaged)
    }
}
