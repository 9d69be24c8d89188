//! A call that the machine has taken and not yet answered.

use super::wire::{Request, Token};
use crate::{
    Timestamp, WorkerId,
    lifecycle::{Blocking, Command, WaitTimeout},
};

/// A call from this process.
pub(super) struct LocalCall {
    /// The request is kept for as long as it may have to be made again. A host's request is gone once it is decided.
    pub request: Option<Request>,
    /// A turn's call outlasts a failing store. Any other call gets the error.
    pub is_from_a_turn: bool,
    /// The call's timeout counts from this time.
    pub made_at: Timestamp,
    pub stage: CallStage,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum CallStage {
    /// The call waits for a claim or a release to end, or for snapshot parts to be loaded.
    Waiting,
    /// The call was decided in this process. Its answer waits for a commit, or it is blocked in the core.
    Decided,
    /// The call was posted to the tree's owner. A host's call is given up at `until`.
    Posted { token: Token, until: Option<Timestamp> },
}

/// Another process's call. It stays in the store's mail until the commit that answers it.
pub(super) struct RemoteCall {
    /// The id of the call's letter in the store.
    pub letter: u64,
    pub from: WorkerId,
    pub token: Token,
    /// This is false once the call is withdrawn or void. Its letter is then deleted without an answer.
    pub wants_answer: bool,
}

impl Request {
    pub fn is_from_a_turn(&self) -> bool {
        matches!(self, Self::Command(command) if command.rules().is_from_a_turn)
    }

    pub fn ends_a_turn(&self) -> bool {
        matches!(self, Self::Command(command) if command.rules().blocking == Blocking::EndsTurn)
    }

    pub fn is_open(&self) -> bool {
        matches!(self, Self::Command(Command::Open(_)))
    }

    /// How long the request may block, if it blocks at all.
    pub fn timeout(&self) -> Option<WaitTimeout> {
        let Self::Command(command) = self else { return None };
        command.rules().blocking.timeout()
    }
}
