//! A model agent's conversation, kept in its journal. The serde names here are the stored format.

use genai::chat::{ChatMessage, ContentPart, MessageContent, ToolCall, ToolResponse};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{AskId, Result, Turn, TurnId};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Entry {
    /// The inbox message `id`, as the model sees it.
    ModelInput {
        id: u64,
        text: String,
    },
    ModelReply(ModelReply),
    /// The result of a call of the latest reply.
    ToolResult {
        call: usize,
        text: String,
    },
    /// A person was asked to approve a call of the latest reply.
    ToolAsked {
        call: usize,
        ask: AskId,
    },
    ToolAnswered {
        id: u64,
        ask: AskId,
        allowed: bool,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ModelReply {
    pub turn: TurnId,
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Call>,
    /// It stopped at the token limit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cut: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Call {
    pub id: String,
    pub name: String,
    /// As the model wrote them, which may not be JSON.
    pub arguments: String,
    /// What some providers want back with the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signatures: Option<Vec<String>>,
}

impl Entry {
    pub async fn save(&self, turn: &Turn) -> Result<()> {
        turn.transcribe(self).await
    }
}

pub(super) struct Transcript {
    entries: Vec<Entry>,
}

impl Transcript {
    pub async fn load(turn: &Turn) -> Result<Self> {
        Ok(Self { entries: turn.transcript().await? })
    }

    pub async fn add(&mut self, turn: &Turn, entry: Entry) -> Result<()> {
        entry.save(turn).await.map(|()| self.entries.push(entry))
    }

    /// Adds entries that are in the journal already.
    pub fn extend(&mut self, entries: impl IntoIterator<Item = Entry>) {
        self.entries.extend(entries);
    }

    pub fn has_message(&self, message: u64) -> bool {
        self.entries.iter().any(
            |entry| matches!(entry, Entry::ModelInput { id, .. } | Entry::ToolAnswered { id, .. } if *id == message),
        )
    }

    pub fn steps_in(&self, turn: TurnId) -> usize {
        self.entries.iter().filter(|entry| matches!(entry, Entry::ModelReply(reply) if reply.turn == turn)).count()
    }

    /// The latest reply, and all that came after it.
    pub fn latest(&self) -> Option<Exchange<'_>> {
        self.entries.iter().enumerate().rev().find_map(|(place, _)| self.step_at(place))
    }

    fn step_at(&self, place: usize) -> Option<Exchange<'_>> {
        let Entry::ModelReply(reply) = &self.entries[place] else { return None };
        let rest = &self.entries[place + 1..];
        let length = rest.iter().take_while(|entry| !matches!(entry, Entry::ModelReply(_))).count();
        Some(Exchange { reply, after: &rest[..length] })
    }

    /// Each call is followed by its result, whatever arrived in between.
    pub fn messages(&self) -> Vec<ChatMessage> {
        let mut messages = Vec::new();
        for (place, entry) in self.entries.iter().enumerate() {
            match (entry, self.step_at(place)) {
                (Entry::ModelInput { text, .. }, _) => messages.push(ChatMessage::user(text)),
                (_, Some(step)) => step.render(&mut messages),
                _ => {}
            }
        }
        messages
    }
}

pub(super) struct Exchange<'a> {
    pub reply: &'a ModelReply,
    pub after: &'a [Entry],
}

impl Exchange<'_> {
    pub fn result(&self, of: usize) -> Option<&str> {
        self.after.iter().find_map(|entry| match entry {
            Entry::ToolResult { call, text } if *call == of => Some(text.as_str()),
            _ => None,
        })
    }

    /// `None` if nobody was asked about the call, and `Some(None)` if there is no answer yet.
    pub fn approval(&self, of: usize) -> Option<Option<bool>> {
        let asked = self.after.iter().find_map(|entry| match entry {
            Entry::ToolAsked { call, ask } if *call == of => Some(ask),
            _ => None,
        })?;
        Some(self.after.iter().find_map(|entry| match entry {
            Entry::ToolAnswered { ask, allowed, .. } if ask == asked => Some(*allowed),
            _ => None,
        }))
    }

    fn render(&self, messages: &mut Vec<ChatMessage>) {
        let ModelReply { text, calls, .. } = self.reply;
        let signatures = calls.first().and_then(|call| call.signatures.clone()).unwrap_or_default();
        let mut parts: Vec<ContentPart> = signatures.into_iter().map(ContentPart::ThoughtSignature).collect();
        if !text.trim().is_empty() {
            parts.push(ContentPart::Text(text.clone()));
        }
        parts.extend(calls.iter().map(|call| {
            // Servers refuse a history with malformed arguments. The call's result says what was wrong with them.
            let arguments = serde_json::from_str(&call.arguments).ok().filter(Value::is_object);
            ContentPart::ToolCall(ToolCall {
                call_id: call.id.clone(),
                fn_name: call.name.clone(),
                fn_arguments: arguments.unwrap_or_else(|| json!({})),
                thought_signatures: call.signatures.clone(),
            })
        }));
        if !parts.is_empty() {
            messages.push(ChatMessage::assistant(MessageContent::from_parts(parts)));
        }
        for (place, call) in calls.iter().enumerate() {
            let result = self.result(place).unwrap_or(r#"{"error":"the turn ended before this call returned"}"#);
            messages.push(ToolResponse::new(&call.id, result).with_fn_name(&call.name).into());
        }
    }
}
