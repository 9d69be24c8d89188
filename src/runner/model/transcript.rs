//! A model agent's conversation. The journal has all of it, and memory has what the model is still shown.
//!
//! The serde names here are the stored format.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{
    dialect::RequestMessage,
    reply::{ModelCall, ModelReply},
};
use crate::{AskId, Result, Turn, TurnId, text::head};

/// About this much is taken by a role, an id and the punctuation around a message.
const OVERHEAD_BYTES: usize = 48;
const NO_RESULT: &str = r#"{"error":"the turn ended before this call returned"}"#;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ModelEntry {
    /// The inbox message `id`, as the model sees it.
    ModelInput {
        id: u64,
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        turn: Option<TurnId>,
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
        #[serde(default, skip_serializing_if = "Option::is_none")]
        why: Option<String>,
    },
    /// What the model is told of a result that does not fit its schema.
    Correction {
        text: String,
    },
    /// The model refused a request of this size.
    Overflowed {
        model: String,
        bytes: usize,
    },
    /// From now on, each result in the first `items` is shown in at most `bytes`.
    Shortened {
        items: usize,
        bytes: usize,
    },
    /// From now on, `text` is shown in place of the first `items`.
    Summarised {
        items: usize,
        text: String,
    },
    /// The replies so far go back as their text and calls alone.
    ReasoningDropped,
    /// The turn was retried, and has been so `times` times. `text` is what the model is told of that.
    Retried {
        turn: TurnId,
        times: u32,
        text: Option<String>,
    },
}

/// A part of the conversation: a text for the model, or a reply of the model with its results.
pub(super) enum ConversationItem {
    Input(String),
    Exchange(Exchange),
}

/// A reply, and what became of each of its calls.
pub(super) struct Exchange {
    pub reply: ModelReply,
    pub states: Vec<CallState>,
}

#[derive(Clone, PartialEq)]
pub(super) enum CallState {
    /// The call has not run, and nobody has been asked about it.
    Open,
    /// A person has been asked to approve the call.
    Asked(AskId),
    Allowed,
    Refused {
        why: Option<String>,
    },
    /// The call has this result.
    Done(String),
}

/// The counts of the latest turn that has an entry.
#[derive(Default)]
pub(super) struct TurnSoFar {
    id: Option<TurnId>,
    /// The turn's first input, which no summary may lose.
    pub task: Option<String>,
    pub steps: usize,
    /// The steps that the turn had when it was last retried.
    pub steps_before_retry: usize,
    pub times_retried: u32,
    pub corrections: usize,
}

/// A transcript changes only by [`apply`](Self::apply), so a resumed attempt has just what the first attempt had.
#[derive(Default)]
pub(super) struct Transcript {
    pub items: Vec<ConversationItem>,
    pub turn: TurnSoFar,
    /// The ids of the inbox messages that have an entry.
    heard: HashSet<u64>,
    /// The smallest request that each model has refused.
    overflows: BTreeMap<String, usize>,
}

impl Transcript {
    pub async fn load(turn: &Turn) -> Result<Self> {
        let mut transcript = Self::default();
        for entry in turn.transcript().await? {
            transcript.apply(entry);
        }
        transcript.enter(turn.id());
        Ok(transcript)
    }

    pub async fn add(&mut self, turn: &Turn, entry: ModelEntry) -> Result<()> {
        turn.transcribe(&entry).await?;
        self.apply(entry);
        Ok(())
    }

    /// Takes in an entry that is in the journal already.
    pub fn apply(&mut self, entry: ModelEntry) {
        match entry {
            ModelEntry::ModelInput { id, text, turn } => {
                if let Some(turn) = turn {
                    self.enter(turn);
                    self.turn.task.get_or_insert_with(|| text.clone());
                }
                self.heard.insert(id);
                self.items.push(ConversationItem::Input(text));
            }
            ModelEntry::ModelReply(reply) => {
                self.enter(reply.turn);
                self.turn.steps += 1;
                self.items.push(ConversationItem::Exchange(Exchange {
                    states: vec![CallState::Open; reply.calls.len()],
                    reply,
                }));
            }
            ModelEntry::ToolResult { call, text } => self.set_state(call, CallState::Done(text)),
            ModelEntry::ToolAsked { call, ask } => self.set_state(call, CallState::Asked(ask)),
            ModelEntry::ToolAnswered { id, ask, allowed, why } => {
                self.heard.insert(id);
                if let Some(call) = self.call_of(ask) {
                    self.set_state(call, if allowed { CallState::Allowed } else { CallState::Refused { why } });
                }
            }
            ModelEntry::Correction { text } => {
                self.turn.corrections += 1;
                self.items.push(ConversationItem::Input(text));
            }
            ModelEntry::Overflowed { model, bytes } => {
                let smallest = self.overflows.entry(model).or_insert(bytes);
                *smallest = bytes.min(*smallest);
            }
            ModelEntry::Shortened { items, bytes } => {
                for exchange in self.items.iter_mut().take(items).filter_map(ConversationItem::exchange_mut) {
                    exchange.shorten_results(bytes);
                }
            }
            ModelEntry::Summarised { items, text } => {
                let replaced = items.min(self.items.len());
                self.items.splice(..replaced, [ConversationItem::Input(text)]);
            }
            ModelEntry::Retried { turn, times, text } => {
                self.enter(turn);
                self.turn.times_retried = times;
                self.turn.steps_before_retry = self.turn.steps;
                self.turn.corrections = 0;
                // The server may have been given a larger context.
                self.overflows.clear();
                // The turn's ending closed its asks.
                if let Some(latest) = self.latest_mut() {
                    latest.forget_asks();
                }
                if let Some(text) = text {
                    self.items.push(ConversationItem::Input(text));
                }
            }
            ModelEntry::ReasoningDropped => {
                for exchange in self.items.iter_mut().filter_map(ConversationItem::exchange_mut) {
                    exchange.reply.native = None;
                }
            }
        }
    }

    /// Starts the counts anew if this is another turn than the latest.
    fn enter(&mut self, turn: TurnId) {
        if self.turn.id != Some(turn) {
            self.turn = TurnSoFar { id: Some(turn), ..TurnSoFar::default() };
        }
    }

    fn set_state(&mut self, call: usize, new_state: CallState) {
        if let Some(latest) = self.latest_mut()
            && let Some(state) = latest.states.get_mut(call)
        {
            *state = new_state;
        }
    }

    fn latest_mut(&mut self) -> Option<&mut Exchange> {
        self.items.iter_mut().rev().find_map(ConversationItem::exchange_mut)
    }

    pub fn has_heard(&self, message: u64) -> bool {
        self.heard.contains(&message)
    }

    pub fn latest(&self) -> Option<&Exchange> {
        self.items.iter().rev().find_map(ConversationItem::exchange)
    }

    /// The reply that has the last word, if it calls no tool.
    pub fn last_word(&self) -> Option<&ModelReply> {
        let reply = &self.items.last()?.exchange()?.reply;
        reply.calls.is_empty().then_some(reply)
    }

    /// The call of the latest reply that waits for this approval.
    pub fn call_of(&self, ask: AskId) -> Option<usize> {
        self.latest()?.states.iter().position(|state| *state == CallState::Asked(ask))
    }

    pub fn overflow_of(&self, model: &str) -> Option<usize> {
        self.overflows.get(model).copied()
    }

    pub fn bytes(&self) -> usize {
        self.items.iter().map(ConversationItem::bytes).sum()
    }

    /// The conversation as the messages of a request. Each call is followed by its result, whatever arrived in between.
    /// `reader` names the model that will read them, as `Native::from` does.
    pub fn messages(&self, reader: &str) -> Vec<RequestMessage<'_>> {
        let mut messages = Vec::new();
        for item in &self.items {
            match item {
                ConversationItem::Input(text) => {
                    if let Some(RequestMessage::User(before)) = messages.last_mut() {
                        before.push_str("\n\n");
                        before.push_str(text);
                    } else if text.trim().is_empty() {
                        messages.push(RequestMessage::User("(no text)".into()));
                    } else {
                        messages.push(RequestMessage::User(text.clone()));
                    }
                }
                ConversationItem::Exchange(exchange) if exchange.reply.is_empty() => {}
                ConversationItem::Exchange(exchange) => {
                    let reply = &exchange.reply;
                    let results = exchange.results().collect();
                    messages.push(RequestMessage::Model { reply, native: reply.native_for(reader), results });
                }
            }
        }
        messages
    }
}

impl ConversationItem {
    pub fn exchange(&self) -> Option<&Exchange> {
        if let Self::Exchange(exchange) = self { Some(exchange) } else { None }
    }

    fn exchange_mut(&mut self) -> Option<&mut Exchange> {
        if let Self::Exchange(exchange) = self { Some(exchange) } else { None }
    }

    /// Roughly how many bytes the item takes in a request.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Input(text) => OVERHEAD_BYTES + text.len(),
            Self::Exchange(exchange) => {
                let reply = &exchange.reply;
                let call_bytes = |call: &ModelCall| 3 * OVERHEAD_BYTES + call.name.len() + call.arguments.len();
                let calls: usize = reply.calls.iter().map(call_bytes).sum();
                let results: usize = exchange.results().map(str::len).sum();
                let native = reply.native.as_ref().map_or(0, |native| native.json.len());
                OVERHEAD_BYTES + reply.text.len() + native + calls + results
            }
        }
    }
}

impl Exchange {
    pub fn waits_for_approval(&self) -> bool {
        self.states.iter().any(|state| matches!(state, CallState::Asked(_)))
    }

    fn forget_asks(&mut self) {
        for state in &mut self.states {
            if matches!(state, CallState::Asked(_)) {
                *state = CallState::Open;
            }
        }
    }

    fn shorten_results(&mut self, bytes: usize) {
        for state in &mut self.states {
            if let CallState::Done(text) = state {
                *text = shortened(text, bytes);
            }
        }
    }

    /// What the model is shown as the result of each call.
    pub fn results(&self) -> impl Iterator<Item = &str> {
        self.states.iter().map(|state| if let CallState::Done(text) = state { text } else { NO_RESULT })
    }
}

/// Cuts the text to `bytes`, or to the note alone if the note is longer. The text never grows.
pub(super) fn shortened(text: &str, bytes: usize) -> String {
    const NOTE: &str = "[cut to fit the context]";
    if text.len() <= bytes.max(NOTE.len()) {
        text.into()
    } else {
        format!("{}{NOTE}", head(text, bytes.saturating_sub(NOTE.len())))
    }
}
