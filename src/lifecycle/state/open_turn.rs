//! What a turn holds from its start to its ending, so that its runner can be run again from the top.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{ChildEnding, Index, past::Past, waits::DurableWait};
use crate::{
    Text, Timestamp, Usage, WorkerId,
    json::is_default,
    lifecycle::values::{LimitWait, Message},
};

/// A turn that has started and not ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct OpenTurn {
    /// The messages delivered since the runner last returned. A repeated run is given them again.
    pub input: Vec<Message>,
    /// The endings delivered in that time to waits that have no key. A repeated run is given them again, in order.
    pub endings: Vec<ChildEnding>,
    /// The children whose endings each keyed wait was given. A wait with the same key is given them again.
    pub children_by_wait_key: BTreeMap<Text, Vec<Index>>,
    /// The turn's own deadline. Without one, `turn_timeout` limits `worked_ms`.
    pub deadline: Option<Timestamp>,
    /// Time spent working since the last milestone, apart from the stretch that a running turn is in.
    pub worked_ms: u64,
    /// The end of the pause before a retry, or of a sleep.
    pub wake_at: Option<Timestamp>,
    /// How often the runner was run again after a transient error.
    pub retries: u32,
    /// How often the runner was run again after a crash.
    pub resumes: u32,
    pub resumes_since_progress: u32,
    pub delegations: usize,
    pub usage: Usage,
    pub last_said: Option<Text>,
    pub details: Option<Box<TurnDetails>>,
}

/// What only some turns have. It is boxed, to keep the others small.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TurnDetails {
    pub past: Past,
    /// The waits that have not ended, oldest first.
    pub waits: Vec<Arc<DurableWait>>,
    /// The turn's first input, once a suspension has given the turn another.
    pub task: Option<Text>,
    /// The agent is queued, and only its timer or the end of a wait wakes it.
    pub is_parked: bool,
    /// The last thing that the turn did, in one short line.
    pub last_activity: Option<Text>,
    /// The gate at which the runner waits.
    pub gate: Option<Text>,
    /// The limit for which the turn is parked, or waits at that gate.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limit: Option<Box<LimitWait>>,
    /// The time that was left until the turn's own deadline, while that clock is stopped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held_deadline_ms: Option<u64>,
    /// How often a `retry` has carried the turn on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub times_retried: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub unsaved: Option<Box<UnsavedWork>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub setbacks: Option<Box<Setbacks>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mismatch: Option<Box<Mismatch>>,
    /// The turn has used something in a run that started when the budget was already spent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_overspent: bool,
    /// The W3C `traceparent` of the call that brought the turn's task.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trace: Option<Text>,
}

/// Why an agent is blocked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mismatch {
    pub why: Text,
    /// The worker whose code did not fit.
    pub worker: WorkerId,
}

/// Why a turn failed although its runner was done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct UnsavedWork {
    pub why: Text,
    /// What the runner returned, unless the runner has been started again since.
    pub output: Option<Text>,
}

/// What has gone wrong for a turn since its last progress. The turn has built nothing on these, so a retry can undo them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Setbacks {
    /// The children whose failures the turn has read, by the id of each ending.
    pub endings: BTreeMap<u64, Index>,
}

/// All that a turn had when it failed, timed out or was cancelled. A retry gives it back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct UnfinishedTurn {
    /// `None` if the turn had not started.
    #[serde(skip_serializing_if = "is_default")]
    pub turn: Option<Box<OpenTurn>>,
    #[serde(skip_serializing_if = "is_default")]
    pub unread_messages: VecDeque<Message>,
    #[serde(skip_serializing_if = "is_default")]
    pub unread_endings: Vec<ChildEnding>,
}

impl OpenTurn {
    pub fn details_mut(&mut self) -> &mut TurnDetails {
        self.details.get_or_insert_default()
    }

    pub fn setbacks(&self) -> Option<&Setbacks> {
        self.details.as_ref()?.setbacks.as_deref()
    }
}
