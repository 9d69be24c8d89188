//! What an open turn has saved, so that its runner can be run again from the top.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{
    Ask, AskId,
    agent::{InboxItem, Index},
};
use crate::{AgentId, Text, Timestamp, TurnId, json::is_default};

/// It goes with its turn, so a later turn starts afresh.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lead {
    pub saved: HashMap<Text, Saved>,
    pub groups: HashMap<Text, Group>,
    /// Exactly the tree's open asks that are this agent's.
    pub asks: Vec<AskId>,
    /// The turn's first input, once a suspension has given it another.
    pub task: Option<Text>,
    /// It is queued, and only its timer or an answer wakes it.
    pub is_parked: bool,
    /// The last thing that it did, in one short line.
    pub did: Option<Text>,
    /// The gate at which its runner waits.
    pub gate: Option<Text>,
    /// The limit for which it is parked, or waits at that gate.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limit: Option<Box<LimitWait>>,
    /// What was left until its own deadline, while that stands.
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

/// Why the turn failed although its runner was done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct UnsavedWork {
    pub why: Text,
    /// What the runner returned, unless it has been started again since.
    pub output: Option<Text>,
}

/// What has gone wrong for a turn since its last progress. It has built nothing on these, so a retry can undo them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Setbacks {
    /// The children whose failures it has read, by the position of each ending.
    pub endings: BTreeMap<u64, Index>,
    /// The names of its asks that nobody answered.
    pub unanswered: Vec<Text>,
}

/// A rate or usage limit that a turn waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LimitWait {
    /// The gate of the model or the coding agent.
    pub gate: Text,
    /// When the service is tried again.
    pub until: Timestamp,
    /// What the service said.
    pub why: Text,
}

/// A runner's wait for a permit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct GateWait {
    pub gate: Text,
    pub limit: Option<Box<LimitWait>>,
}

impl Lead {
    pub fn carried(&self) -> Carried {
        Carried {
            saved: self.saved.clone(),
            task: self.task.clone(),
            times_retried: self.times_retried,
            unsaved: self.unsaved.clone(),
        }
    }
}

/// What a name stands for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Saved {
    Step(Text),
    Timer(Timestamp),
    Ask(AskId),
    /// `None` if nobody answered.
    Answer(Option<Text>),
}

/// What a runner wants a name to stand for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Save {
    Step { json: Text, reads: Reads },
    Timer { ms: u64 },
    Ask { ask: Ask, in_place: bool },
}

/// The messages and endings that a step took from the inbox.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Reads {
    pub(crate) messages: BTreeSet<u64>,
    pub(crate) endings: BTreeSet<(AgentId, TurnId)>,
}

/// What a run is given of its turn's earlier runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Carried {
    pub saved: HashMap<Text, Saved>,
    pub task: Option<Text>,
    pub times_retried: u32,
    pub unsaved: Option<Box<UnsavedWork>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Group {
    pub members: Vec<Index>,
    /// Each member's first ending, in the order in which they came. So a replay reads what the first run did.
    pub endings: Vec<InboxItem>,
}

/// An ask that nobody has answered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PendingAsk {
    pub agent: Index,
    pub ask: Ask,
    /// The answer is saved under this. Without it, the answer is a message.
    pub name: Option<Text>,
    /// It ends with the run that asked, and not only with the turn.
    pub in_place: bool,
    pub until: Option<Timestamp>,
}

/// What a queued or running agent waits for, other than a slot or its children.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum WaitsFor {
    /// The end of a [sleep](crate::Turn::sleep).
    #[non_exhaustive]
    Timer {
        /// When that is.
        until: Timestamp,
    },
    /// A permit.
    #[non_exhaustive]
    Gate {
        /// The gate's name.
        name: Text,
    },
    /// An answer.
    #[non_exhaustive]
    Person {
        /// The agent's oldest open ask.
        ask: AskId,
    },
    /// The end of a rate or usage limit.
    Limit(Box<LimitWait>),
}

impl std::fmt::Display for WaitsFor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Timer { until } => write!(f, "sleeps until {until}"),
            Self::Gate { name } => write!(f, "waits at the gate {name}"),
            Self::Person { ask } => write!(f, "waits for a person to answer ask {ask}"),
            Self::Limit(limit) => {
                write!(f, "waits until {} for the limit of {}: {}", limit.until, limit.gate, limit.why)
            }
        }
    }
}
