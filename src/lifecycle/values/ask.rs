//! What an agent asks of a person.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{AgentId, Text, Timestamp, json::is_default};

/// Names one [`Ask`] of a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AskId(pub(crate) u64);

impl AskId {
    /// The ask's number.
    pub fn get(self) -> u64 {
        self.0
    }
}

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
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) name: Option<Text>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) subject: Option<Box<Value>>,
    #[serde(default, skip_serializing_if = "is_default")]
    rules: Vec<String>,
}

impl Ask {
    /// A question whose answer must fit this JSON Schema.
    pub fn new(prompt: impl AsRef<str>, schema: Value) -> Self {
        Self { prompt: Text::new(prompt), schema, name: None, subject: None, rules: Vec::new() }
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

    /// Lets a person answer a question of yes or no with [always](crate::Session::grant_always), which adds these rules to the
    /// tree. An ask whose rules the tree has all is granted at once.
    #[must_use]
    pub fn always(self, rules: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { rules: rules.into_iter().map(Into::into).collect(), ..self }
    }

    /// The rules that the answer [always](Self::always) would add. It is empty if there is no such answer.
    pub fn rules(&self) -> &[String] {
        &self.rules
    }

    /// The question.
    pub fn prompt(&self) -> &str {
        &self.prompt
    }

    /// What the answer must fit.
    pub fn schema(&self) -> &Value {
        &self.schema
    }

    /// The name that a lead gave the ask, such as `publish`.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// What the person is to [approve](crate::Turn::approve).
    pub fn subject(&self) -> Option<&Value> {
        self.subject.as_deref()
    }
}

/// An [`Ask`] that waits for a person. It serializes as `{id, agent, prompt, schema}`, with `name`, `subject`,
/// `rules` and `until` if it has those.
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
