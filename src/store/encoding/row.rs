//! The status row: what a reader learns of an agent without its journal.

use serde::{Deserialize, Serialize};

use super::checked;
use crate::{
    AgentId, Labels, QueueReason, Status, StoreError, StoreErrorKind, Text, Timestamp, Usage, WaitsFor, Workspace,
    json::is_default,
    lifecycle::{Index, TreeState},
    text::{head, last_bytes},
};

/// A row is rewritten at each change of status, so its texts are cut.
const MOST_TEXT_BYTES: usize = 200;
/// Of a longer error, a row has the start, which says what happened, and at most this much of the end, where a program says why.
const ERROR_END_BYTES: usize = 120;
const ELISION: &str = "\n…\n";

/// Fields that are often absent are boxed, since one commit can hold a million rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Row {
    /// The id is the key under which the row is stored, so it is not part of the row's body.
    #[serde(skip, default = "placeholder_id")]
    pub id: AgentId,
    /// The agent's place in spawn order. The root's is 0.
    #[serde(rename = "n")]
    pub index: u32,
    /// The `index` of the agent's parent. The root has 0 here too.
    #[serde(rename = "parent")]
    pub parent_index: u32,
    /// The name of the agent's type. A root that host code drives has none.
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
    pub extra: Option<Box<RareFields>>,
}

/// The fields of a row that few agents have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RareFields {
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

fn placeholder_id() -> AgentId {
    AgentId::from_bytes([0; 16])
}

impl Row {
    pub fn of(state: &TreeState, index: Index) -> Self {
        let agent = &state[index];
        let outcome = match agent.status() {
            Status::Closed => agent.outcome().filter(|&outcome| outcome != Status::Completed),
            _ => None,
        };
        let extra = RareFields {
            labels: agent.labels().cloned().unwrap_or_default(),
            activity: agent.activity().cloned(),
            waits_for: state.waits_for(index),
            workspace: agent.location().and_then(|location| location.workspace.clone()),
            outcome,
            replaced: agent.is_replaced(),
        };
        Self {
            id: agent.id(),
            index: index.0,
            parent_index: agent.parent().map_or(0, |parent| parent.0),
            agent: state.profile(index).spec().map(|spec| spec.name.clone()),
            name: agent.name().map(shortened),
            status: agent.status(),
            reason: agent.reason(),
            since: agent.since(),
            usage: (agent.usage() != Usage::default()).then(|| Box::new(agent.usage())),
            error: agent.ending().and_then(|ending| ending.error.as_ref()).map(shortened_error),
            extra: (!is_default(&extra)).then(|| Box::new(extra)),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        checked::encode(self.id.as_bytes(), self)
    }

    pub fn decode(id: AgentId, body: &[u8]) -> Result<Self, StoreError> {
        let damaged =
            |error| StoreError::new(StoreErrorKind::Corrupt, format!("the status row of agent {id}: {error}"));
        let row: Self = checked::decode(id.as_bytes(), body).map_err(damaged)?.value;
        Ok(Self { id, ..row })
    }
}

fn shortened(text: &Text) -> Box<Text> {
    let text = if text.len() > MOST_TEXT_BYTES { head(text, MOST_TEXT_BYTES).into() } else { text.clone() };
    Box::new(text)
}

fn shortened_error(error: &Text) -> Box<Text> {
    if error.len() <= MOST_TEXT_BYTES {
        return Box::new(error.clone());
    }
    let Some((first_line, later_lines)) = error.trim().split_once('\n') else { return shortened(error) };
    let end = last_lines(later_lines, ERROR_END_BYTES);
    let start = head(first_line, MOST_TEXT_BYTES - ELISION.len() - end.len());
    Box::new(format!("{start}{ELISION}{end}").into())
}

/// As many whole lines as fit in `bytes`, or else the start of the last.
fn last_lines(text: &str, bytes: usize) -> &str {
    if text.len() <= bytes {
        return text;
    }
    match last_bytes(text, bytes).split_once('\n') {
        Some((_part_of_a_line, whole_lines)) => whole_lines,
        None => head(text.lines().next_back().unwrap_or_default(), bytes),
    }
}
