//! What a turn holds from its start to its ending, so that its runner can be run again from the top.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{ChildEnding, Index};
use crate::{
    Text, Timestamp, Usage,
    json::is_default,
    lifecycle::values::{Ask, AskId, LimitWait, Message},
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
    /// Time spent working, apart from the stretch that a running turn is in.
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
    /// The turn's steps, sleeps and named asks.
    pub saved: HashMap<Text, Saved>,
    pub groups: HashMap<Text, Group>,
    /// Exactly those of the tree's open asks that are this agent's.
    pub asks: Vec<AskId>,
    /// The turn's first input, once a suspension has given the turn another.
    pub task: Option<Text>,
    /// The agent is queued, and only its timer or an answer wakes it.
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
}

/// What a turn has saved under a name. The first thing that is saved under a name stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Saved {
    Step(Text),
    Timer(Timestamp),
    Ask(AskId),
    /// `None` if nobody answered.
    Answer(Option<Text>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Group {
    pub members: Vec<Index>,
    /// Each member's first ending, in the order in which they came. So a repeated run reads what the first run did.
    pub endings: Vec<ChildEnding>,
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
    /// The names of the turn's asks that nobody answered.
    pub unanswered: Vec<Text>,
}

/// An ask that nobody has answered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PendingAsk {
    pub agent: Index,
    pub ask: Ask,
    /// The answer is saved under this name. Without a name, the answer is a message.
    pub name: Option<Text>,
    /// The ask ends with the run that asked, and not only with the turn.
    pub in_place: bool,
    pub until: Option<Timestamp>,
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
    #[serde(skip_serializing_if = "is_default")]
    pub asks: Vec<(AskId, PendingAsk)>,
}

impl OpenTurn {
    pub fn details_mut(&mut self) -> &mut TurnDetails {
        self.details.get_or_insert_default()
    }

    pub fn setbacks(&self) -> Option<&Setbacks> {
        self.details.as_ref()?.setbacks.as_deref()
    }
}
