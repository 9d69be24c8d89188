//! The messages that a tree's task takes.

use ractor::ActorCell;
use tokio::sync::oneshot;

use crate::{
    AgentId, Result,
    id::RunId,
    lifecycle::{CallId, Exit, Reply, RunClock},
    observe::{Diagnostics, diagnose::Facts},
    ownership::{
        Incoming, Input,
        wire::{Directive, Request},
    },
};

/// A value that is held only for what its drop does.
pub(crate) type Guard = Box<dyn Send + Sync>;

pub(crate) enum TreeMessage {
    /// A call that was made in this process.
    Call { call: CallId, request: Box<Request>, reply: oneshot::Sender<Result<Reply>> },
    /// An input that goes to the ownership machine unchanged.
    Input(Box<Input>),
    /// A call that another process has forwarded. While `in_hand` lives, no poll brings the call again.
    RemoteCall { incoming: Box<Incoming>, in_hand: Guard },
    /// A letter from the tree's owner to this worker.
    Directive(Box<Directive>),
    /// A run has ended in this process.
    TurnExited { run: RunId, exit: Exit, clock: RunClock },
    /// A turn's actor has been killed. It may still be stuck in blocking code.
    TurnKilled { agent: AgentId, actor: ActorCell },
    /// The Manager with this number has stopped or died.
    ManagerGone { manager: u64 },
    /// A share of the Runtime's capacity is free, and this tree is next in line.
    SlotFreed,
    /// Asks what this process knows of `parent` and the agents below it.
    Diagnose { parent: AgentId, silent_ms: u64, reply: oneshot::Sender<Diagnosis> },
    /// Asks for a reply once all that has been decided is durable.
    WhenCommitted(oneshot::Sender<()>),
    /// Stops every turn of the tree in this process, and records nothing. The reply says whether there were any.
    Shutdown(oneshot::Sender<bool>),
}

/// The reply to [`TreeMessage::Diagnose`].
pub(crate) enum Diagnosis {
    /// This process owns the tree, so it has the whole answer.
    AsOwner(Result<Diagnostics>),
    /// This process knows only these facts. The tree's state is in the store.
    NotOwned(Facts),
}
