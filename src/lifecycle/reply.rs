//! Reading a [`Reply`] as what its call expects.

use std::ops::Range;

use super::{
    command::{Reply, Selection},
    lead::Saved,
};
use crate::{Ask, AskId, Child, Error, Message, Result, Status};

impl Reply {
    pub fn mismatch() -> Error {
        Error::setup("the tree's owner gave an answer that does not fit the call; do all workers run the same release?")
    }

    /// Whether it gives what is recorded under the call's receipt.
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

    pub fn ask(self) -> Result<AskId> {
        self.asks()?.pop().map(|(id, _)| id).ok_or_else(Self::mismatch)
    }

    pub fn saved(self) -> Result<Saved> {
        if let Self::Saved(saved) = self { Ok(saved) } else { Err(Self::mismatch()) }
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
