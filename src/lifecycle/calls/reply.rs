//! The answer to a call, and reading it as what the call expects.

use std::{ops::Range, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    AgentId, Ask, AskId, Child, Error, Limits, Message, OpenAsk, Outcome, Result, Status, Text,
    lifecycle::{
        questions::SeenEndings,
        state::{Saved, SavedWait},
    },
    summarize,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Reply {
    Done,
    /// `seen` is the cursor that a host starts from, if the root has a runner.
    Opened {
        limits: Arc<Limits>,
        seen: Option<SeenEndings>,
    },
    Ids(Vec<AgentId>),
    Status(Status),
    Children(Selection),
    Messages(Vec<Message>),
    Asks(Vec<(AskId, Ask)>),
    /// How many turns an offer was given.
    Started(usize),
    /// What is left of the budget, if it has a limit in dollars.
    NanodollarsLeft(Option<u64>),
    Saved(Saved),
    /// That of the record which the call made.
    Position(u64),
    /// Ranges of numbers in the caller's journal.
    Stretches(Vec<Range<u64>>),
    RetryPlan {
        /// The tasks of these agents are only in their journals.
        to_replace: Vec<AgentId>,
        /// The gates whose limits the retried agents would wait for.
        gates: Vec<Text>,
    },
    /// JSON that the runtime made, and the core only carries.
    Json(String),
}

/// The children that a call selected.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Selection {
    pub children: Vec<Child>,
    /// A message cut the wait short.
    pub interrupted: bool,
    /// How many more endings the caller has not seen.
    pub more_endings: usize,
    /// An onlooker's cursor, with the endings among `children` added.
    pub seen: Option<SeenEndings>,
    /// The open asks below the caller.
    pub asks: Vec<OpenAsk>,
    /// Set only for a wait that asks for it.
    pub novelty: Option<Box<Novelty>>,
    /// Whether `children` has what is recorded under the call's receipt.
    pub used_receipt: bool,
    /// For a group, the position of the record that read each of `children`.
    pub read_at: Vec<u64>,
}

/// What is news in a wait's answer, for a caller that has room for only a part of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Novelty {
    /// The selected children whose endings were delivered before, or are another host's, each with its ending's id.
    pub old: Vec<(AgentId, u64)>,
    /// If a wait for any has nothing new, the children whose endings were delivered last, newest first.
    pub last_delivered: Vec<Child>,
}

impl From<Selection> for Outcome {
    fn from(selection: Selection) -> Self {
        let mut outcome = summarize(selection.children);
        outcome.interrupted = selection.interrupted;
        outcome.more_endings = selection.more_endings;
        outcome.asks = selection.asks;
        outcome
    }
}

impl Reply {
    pub fn of_children(children: Vec<Child>) -> Self {
        Self::Children(Selection { children, ..Selection::default() })
    }

    pub fn mismatch() -> Error {
        Error::setup("the tree's owner gave an answer that does not fit the call; do all workers run the same release?")
    }

    /// Whether the reply gives what is recorded under the call's receipt.
    pub fn used_receipt(&self) -> bool {
        match self {
            Self::Messages(messages) => !messages.is_empty(),
            Self::Children(selection) => selection.used_receipt,
            _ => false,
        }
    }

    pub fn status(self) -> Result<Status> {
        if let Self::Status(status) = self { Ok(status) } else { Err(Self::mismatch()) }
    }

    pub fn messages(self) -> Result<Vec<Message>> {
        if let Self::Messages(messages) = self { Ok(messages) } else { Err(Self::mismatch()) }
    }

    pub fn asks(self) -> Result<Vec<(AskId, Ask)>> {
        if let Self::Asks(asks) = self { Ok(asks) } else { Err(Self::mismatch()) }
    }

    pub fn saved(self) -> Result<Saved> {
        if let Self::Saved(saved) = self { Ok(saved) } else { Err(Self::mismatch()) }
    }

    pub fn position(self) -> Result<u64> {
        if let Self::Position(position) = self { Ok(position) } else { Err(Self::mismatch()) }
    }

    pub fn wait(self) -> Result<Arc<SavedWait>> {
        if let Self::Saved(Saved::Wait(wait)) = self { Ok(wait) } else { Err(Self::mismatch()) }
    }

    pub fn stretches(self) -> Result<Vec<Range<u64>>> {
        if let Self::Stretches(stretches) = self { Ok(stretches) } else { Err(Self::mismatch()) }
    }

    pub fn selection(self) -> Result<Selection> {
        if let Self::Children(selection) = self { Ok(selection) } else { Err(Self::mismatch()) }
    }

    pub fn child(self) -> Result<Child> {
        self.selection()?.children.pop().ok_or_else(Self::mismatch)
    }
}
