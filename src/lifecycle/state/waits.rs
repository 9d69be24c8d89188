//! Durable waits, and the signals that are kept for them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Text, Timestamp,
    json::is_default,
    lifecycle::{
        events::{SignalCase, WaitCases},
        values::{Ask, AskId, Message},
    },
};

/// One wait of a turn, for any of an answer, a time, some signals and a message. The first of them ends the wait.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DurableWait {
    /// The position of the record that began the wait. It is also the id of the wait's ask.
    pub id: u64,
    /// How the wait ends is saved under this name. Without a name, the answer is a message.
    pub name: Option<Text>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ask: Option<Box<Ask>>,
    /// The wait ends with the run that began it, and not only with the turn.
    #[serde(default, skip_serializing_if = "is_default")]
    pub in_place: bool,
    /// The lead's own deadline, or else for an ask the end of `ask_timeout`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub until: Option<Timestamp>,
    pub cases: WaitCases,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedWait {
    /// `None` if the wait was dropped before it had begun.
    pub wait: Option<Arc<DurableWait>>,
    /// `None` while the wait is open.
    pub end: Option<WaitEnd>,
    /// That of the record which ended the wait. `None` while the wait is open, and once it is dropped.
    pub position: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum WaitEnd {
    Time,
    Answer {
        json: Text,
        why: Option<Text>,
    },
    Signal(Signal),
    WrongSignal {
        signal: Signal,
        why: Text,
    },
    Message(Message),
    /// The runner went on without the wait, so in a later run the wait never ends.
    Dropped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Signal {
    /// The position of the record that brought the signal.
    pub id: u64,
    pub name: Text,
    pub json: Text,
    /// A wait has been told that the signal does not fit. Later waits that it does not fit pass it over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_wrong: bool,
}

impl SavedWait {
    pub fn has_taken_input(&self) -> bool {
        matches!(self.end, Some(WaitEnd::Message(_) | WaitEnd::Signal(_)))
    }
}

impl DurableWait {
    pub fn without_ask(id: u64, name: &Text, cases: WaitCases) -> Self {
        Self { id, name: Some(name.clone()), ask: None, in_place: false, until: cases.until, cases }
    }

    pub fn ask_id(&self) -> Option<AskId> {
        if self.ask.is_some() { Some(AskId(self.id)) } else { None }
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        self.until.is_some_and(|until| until <= now)
    }

    pub fn is_only_a_timer(&self) -> bool {
        self.ask.is_none() && !self.takes_signals_or_messages()
    }

    pub fn takes_signals_or_messages(&self) -> bool {
        !self.cases.signals.is_empty() || self.cases.message
    }

    pub fn signal_case(&self, name: &str) -> Option<&SignalCase> {
        self.cases.signals.iter().find(|case| case.name == name)
    }
}
