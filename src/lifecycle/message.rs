//! What arrives in an inbox, and what an agent asks of a person.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{AgentId, Text, Timestamp};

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
}

/// One item of an agent's inbox.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub(crate) id: u64,
    pub(crate) source: Source,
    pub(crate) text: Text,
}

impl Message {
    /// The [position](super::Record::position) of the record that brought it. A resumed attempt sees the same ids.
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

/// Names one [`Ask`] of a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AskId(pub(crate) u64);

impl From<u64> for AskId {
    fn from(number: u64) -> Self {
        Self(number)
    }
}

impl std::fmt::Display for AskId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

/// A typed question to a person.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ask {
    prompt: Text,
    schema: Value,
}

impl Ask {
    /// A question whose answer must fit this JSON Schema.
    pub fn new(prompt: impl AsRef<str>, schema: Value) -> Self {
        Self { prompt: Text::new(prompt), schema }
    }

    /// A question answered by `true` or `false`.
    pub fn confirm(prompt: impl AsRef<str>) -> Self {
        Self::new(prompt, json!({"type": "boolean"}))
    }

    /// A question answered by any string.
    pub fn text(prompt: impl AsRef<str>) -> Self {
        Self::new(prompt, json!({"type": "string"}))
    }

    /// A question answered by one of these strings.
    pub fn choice(prompt: impl AsRef<str>, options: impl IntoIterator<Item: Into<String>>) -> Self {
        Self::new(prompt, json!({"enum": options.into_iter().map(Into::into).collect::<Vec<String>>()}))
    }

    /// The question.
    pub fn prompt(&self) -> &str {
        &self.prompt
    }

    /// What the answer must fit.
    pub fn schema(&self) -> &Value {
        &self.schema
    }
}

/// An [`Ask`] that waits for a person. It serializes as `{id, agent, prompt, schema}`, with `until` if it has one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OpenAsk {
    /// What to name in the answer.
    pub id: AskId,
    /// Who asks.
    pub agent: AgentId,
    /// The question.
    #[serde(flatten)]
    pub ask: Ask,
    /// When it is refused for want of an answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
}
