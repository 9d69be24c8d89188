//! Messages: what is sent, and what arrives in an inbox.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::AskId;
use crate::{AgentId, Text, time::millis};

/// A message to send. Any string converts into one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Input {
    pub(crate) text: Text,
    pub(crate) key: Option<Text>,
    pub(crate) timeout_ms: Option<u64>,
}

impl Input {
    /// A message with this text.
    pub fn new(text: impl AsRef<str>) -> Self {
        Self { text: Text::new(text), key: None, timeout_ms: None }
    }

    /// Makes the send safe to repeat: from one sender, the same key, receiver and text send nothing more.
    #[must_use]
    pub fn key(self, key: impl AsRef<str>) -> Self {
        Self { key: Some(Text::new(key)), ..self }
    }

    /// A new deadline for those turns of the child that have not started. A message to a parent or a root has none.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout_ms: Some(millis(timeout)), ..self }
    }
}

impl<T: AsRef<str>> From<T> for Input {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}

/// Who a [`Message`] is from, and what sort it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Source {
    /// The input that the agent was spawned with.
    Task,
    /// A later message from its parent.
    Parent,
    /// A message, or a forwarded reply, from this child.
    Child(AgentId),
    /// The notice that this child finished, or that its turn ended.
    Ending(AgentId),
    /// A person's message. Only a root gets these.
    Person,
    /// A person's answer to this ask, as JSON.
    Answer(AskId),
    /// The notice that the agent's work has failed its [check](crate::AgentSpec::check), with the end of the output.
    Check,
}

/// One item of an agent's inbox.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub(crate) id: u64,
    pub(crate) source: Source,
    pub(crate) text: Text,
}

impl Message {
    /// The [position](crate::lifecycle::Record::position) of the record that brought it. A resumed attempt sees the same ids.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Who it is from.
    pub fn source(&self) -> Source {
        self.source
    }

    /// Its text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether it is a system message: anything but the task and a person's own words.
    pub fn is_system(&self) -> bool {
        !matches!(self.source, Source::Task | Source::Person)
    }

    /// Whether it is new work, rather than a part of the work in hand.
    pub(crate) fn is_from_above(&self) -> bool {
        matches!(self.source, Source::Task | Source::Parent | Source::Person)
    }
}
