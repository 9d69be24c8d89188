//! A model agent's conversation. The journal has all of it, and memory what the model is still shown.
//!
//! The serde names here are the stored format.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::dialect::Said;
use crate::{AskId, Result, Turn, TurnId, text::head};

/// A role, an id and the punctuation around a message.
const OVERHEAD_BYTES: usize = 48;
const NO_RESULT: &str = r#"{"error":"the turn ended before this call returned"}"#;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Entry {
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ModelReply {
    pub turn: TurnId,
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Call>,
    /// It stopped at the token limit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cut: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native: Option<Native>,
}

/// What a provider wants back with a reply: reasoning, signatures, and whatever else it put there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Native {
    /// The wire format and the model. No other can read it.
    pub from: String,
    /// As text, since it may be nested deeper than a record.
    pub json: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Call {
    pub id: String,
    pub name: String,
    /// As the model wrote them, which may not be JSON.
    pub arguments: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signatures: Option<Vec<String>>,
}

pub(super) enum Item {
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
    Open,
    Asked(AskId),
    Allowed,
    Refused,
    Done(String),
}

/// The counts of the latest turn that has an entry.
#[derive(Default)]
pub(super) struct TurnSoFar {
    id: Option<TurnId>,
    /// Its first input, which no summary may lose.
    pub task: Option<String>,
    pub steps: usize,
    /// The steps that it had when it was last retried.
    pub steps_before_retry: usize,
    pub times_retried: u32,
    pub corrections: usize,
}

/// It changes only by [`apply`](Self::apply), so a resumed attempt has just what the first had.
#[derive(Default)]
pub(super) struct Transcript {
    pub items: Vec<Item>,
    pub turn: TurnSoFar,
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

    pub async fn add(&mut self, turn: &Turn, entry: Entry) -> Result<()> {
        turn.transcribe(&entry).await.map(|()| self.apply(entry))
    }

    /// For an entry that is in the journal already.
    pub fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::ModelInput { id, text, turn } => {
                if let Some(turn) = turn {
                    self.enter(turn);
                    self.turn.task.get_or_insert_with(|| text.clone());
                }
                self.heard.insert(id);
                self.items.push(Item::Input(text));
            }
            Entry::ModelReply(reply) => {
                self.enter(reply.turn);
                self.turn.steps += 1;
                self.items.push(Item::Exchange(Exchange { states: vec![CallState::Open; reply.calls.len()], reply }));
            }
            Entry::ToolResult { call, text } => self.set_state(Some(call), CallState::Done(text)),
            Entry::ToolAsked { call, ask } => self.set_state(Some(call), CallState::Asked(ask)),
            Entry::ToolAnswered { id, ask, allowed } => {
                self.heard.insert(id);
                self.set_state(self.call_of(ask), if allowed { CallState::Allowed } else { CallState::Refused });
            }
            Entry::Correction { text } => {
                self.turn.corrections += 1;
                self.items.push(Item::Input(text));
            }
            Entry::Overflowed { model, bytes } => {
                self.overflows.entry(model).and_modify(|least| *least = bytes.min(*least)).or_insert(bytes);
            }
            Entry::Shortened { items, bytes } => {
                for state in self
                    .items
                    .iter_mut()
                    .take(items)
                    .filter_map(Item::exchange_mut)
                    .flat_map(|exchange| &mut exchange.states)
                {
                    if let CallState::Done(text) = state {
                        *text = shortened(text, bytes);
                    }
                }
            }
            Entry::Summarised { items, text } => {
                drop(self.items.splice(..items.min(self.items.len()), [Item::Input(text)]))
            }
            Entry::Retried { turn, times, text } => {
                self.enter(turn);
                self.turn.times_retried = times;
                self.turn.steps_before_retry = self.turn.steps;
                self.turn.corrections = 0;
                // The server may have been given a larger context.
                self.overflows.clear();
                // The turn's ending closed its asks.
                let latest = self.items.iter_mut().rev().find_map(Item::exchange_mut);
                for state in latest.into_iter().flat_map(|exchange| &mut exchange.states) {
                    if matches!(state, CallState::Asked(_)) {
                        *state = CallState::Open;
                    }
                }
                self.items.extend(text.map(Item::Input));
            }
            Entry::ReasoningDropped => {
                self.items.iter_mut().filter_map(Item::exchange_mut).for_each(|exchange| exchange.reply.native = None);
            }
        }
    }

    fn enter(&mut self, turn: TurnId) {
        if self.turn.id != Some(turn) {
            self.turn = TurnSoFar { id: Some(turn), ..TurnSoFar::default() };
        }
    }

    fn set_state(&mut self, call: Option<usize>, state: CallState) {
        let latest = self.items.iter_mut().rev().find_map(Item::exchange_mut);
        if let Some(place) = latest.zip(call).and_then(|(exchange, call)| exchange.states.get_mut(call)) {
            *place = state;
        }
    }

    pub fn has_heard(&self, message: u64) -> bool {
        self.heard.contains(&message)
    }

    pub fn latest(&self) -> Option<&Exchange> {
        self.items.iter().rev().find_map(Item::exchange)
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
        self.items.iter().map(Item::bytes).sum()
    }

    /// Each call is followed by its result, whatever arrived in between. `reader` is as [`Native::from`].
    pub fn said(&self, reader: &str) -> Vec<Said<'_>> {
        let mut said = Vec::new();
        for item in &self.items {
            match (item, said.last_mut()) {
                (Item::Input(text), Some(Said::User(before))) => before.extend(["\n\n", text]),
                (Item::Input(text), _) => {
                    said.push(Said::User(if text.trim().is_empty() { "(no text)".into() } else { text.clone() }))
                }
                (Item::Exchange(Exchange { reply, .. }), _)
                    if reply.text.trim().is_empty() && reply.calls.is_empty() => {}
                (Item::Exchange(exchange), _) => {
                    let native = exchange.reply.native.as_ref().filter(|native| native.from == reader);
                    let native = native.and_then(|native| serde_json::from_str(&native.json).ok());
                    said.push(Said::Model { reply: &exchange.reply, native, results: exchange.results().collect() });
                }
            }
        }
        said
    }
}

impl Item {
    pub fn exchange(&self) -> Option<&Exchange> {
        if let Self::Exchange(exchange) = self { Some(exchange) } else { None }
    }

    fn exchange_mut(&mut self) -> Option<&mut Exchange> {
        if let Self::Exchange(exchange) = self { Some(exchange) } else { None }
    }

    /// Roughly, in a request.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Input(text) => OVERHEAD_BYTES + text.len(),
            Self::Exchange(exchange) => {
                let reply = &exchange.reply;
                let calls = reply.calls.iter().map(|call| 3 * OVERHEAD_BYTES + call.name.len() + call.arguments.len());
                let native = reply.native.as_ref().map_or(0, |native| native.json.len());
                OVERHEAD_BYTES
                    + reply.text.len()
                    + native
                    + calls.chain(exchange.results().map(str::len)).sum::<usize>()
            }
        }
    }
}

impl Exchange {
    pub fn results(&self) -> impl Iterator<Item = &str> {
        self.states.iter().map(|state| if let CallState::Done(text) = state { text } else { NO_RESULT })
    }
}

/// The text in at most `bytes`, or in the note alone if that needs more. It never grows.
pub(super) fn shortened(text: &str, bytes: usize) -> String {
    const NOTE: &str = "[cut to fit the context]";
    if text.len() <= bytes.max(NOTE.len()) {
        text.into()
    } else {
        format!("{}{NOTE}", head(text, bytes.saturating_sub(NOTE.len())))
    }
}
