//! The address of a tree in this process, and the messages that it takes.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use ractor::ActorCell;
use tokio::sync::{mpsc, oneshot};

use super::emitted::Subscribers;
use crate::{
    AgentId, Error, Limits, Result, Text,
    gate::GateMessage,
    id::RunId,
    lifecycle::{CallId, Command, Exit, Reply, RunClock, WorkerInfo},
    observe::{Diagnostics, diagnose::Facts},
    ownership::{
        Incoming, Input,
        wire::{Directive, Request},
    },
    spec::Pinned,
    store::Store,
};

/// What all the trees of one Runtime have in common.
pub(crate) struct Common {
    pub store: Arc<dyn Store>,
    /// The registered agent types, by name.
    pub types: BTreeMap<Text, Pinned>,
    /// The limits that the Runtime was given.
    pub limits: Limits,
    /// `None` on a store without leases, all of whose processes are on one machine.
    pub machine: Option<Text>,
    /// Set if this Runtime runs the turns of the agents that it spawns or sends to.
    pub host: Option<Mutex<Arc<WorkerInfo>>>,
    pub counter: AtomicU64,
    pub gatekeeper: mpsc::UnboundedSender<GateMessage>,
}

impl Common {
    /// A number that is higher than any given before, and never zero.
    pub fn next_number(&self) -> u64 {
        self.counter.fetch_add(1, Relaxed) + 1
    }

    pub fn host(&self) -> Option<Arc<WorkerInfo>> {
        self.host.as_ref().map(|host| host.lock().clone())
    }

    pub fn unknown_type(&self, name: &str) -> Error {
        Error::UnknownAgentType { name: name.into(), known: self.types.keys().map(Text::to_string).collect() }
    }
}

/// Held only for what its drop does.
pub(crate) type Guard = Box<dyn Send + Sync>;

pub(crate) enum TreeMessage {
    Call {
        call: CallId,
        request: Box<Request>,
        reply: oneshot::Sender<Result<Reply>>,
    },
    /// For the ownership machine, as it is.
    Input(Box<Input>),
    /// `in_hand` keeps polls from bringing the call again.
    RemoteCall {
        incoming: Box<Incoming>,
        in_hand: Guard,
    },
    Directive(Box<Directive>),
    TurnExited {
        run: RunId,
        exit: Exit,
        clock: RunClock,
    },
    /// A killed actor, which may still be stuck in blocking code.
    TurnKilled {
        agent: AgentId,
        actor: ActorCell,
    },
    ManagerGone {
        manager: u64,
    },
    /// A share of the Runtime's capacity is free, and this tree is next in line.
    SlotFreed,
    Diagnose {
        parent: AgentId,
        silent_ms: u64,
        reply: oneshot::Sender<Diagnosis>,
    },
    /// Reply once all that has been decided is durable.
    WhenCommitted(oneshot::Sender<()>),
    /// Stop every turn here without recording anything, and reply whether there were any.
    Shutdown(oneshot::Sender<bool>),
}

pub(crate) enum Diagnosis {
    AsOwner(Result<Diagnostics>),
    /// All that this process knows. The state is in the store.
    NotOwned(Facts),
}

/// A message carries a handle, so that a tree cannot end with one unread.
pub(crate) struct Envelope {
    pub tree: TreeHandle,
    pub message: TreeMessage,
}

/// The tree's task lives for as long as one of these does. It keeps one itself while it has anything to do.
#[derive(Clone)]
pub(crate) struct TreeHandle(Arc<Address>);

pub(crate) struct WeakTreeHandle(Weak<Address>);

struct Address {
    root: AgentId,
    common: Arc<Common>,
    mailbox: mpsc::UnboundedSender<Envelope>,
    /// The tree's limits, as they were when a host here last opened it.
    limits: Mutex<Arc<Limits>>,
    subscribers: Subscribers,
}

impl TreeHandle {
    pub fn new(root: AgentId, common: Arc<Common>) -> (Self, mpsc::UnboundedReceiver<Envelope>) {
        let (mailbox, inbox) = mpsc::unbounded_channel();
        (
            Self(Arc::new(Address {
                root,
                common,
                mailbox,
                limits: Mutex::default(),
                subscribers: Subscribers::default(),
            })),
            inbox,
        )
    }

    pub fn root(&self) -> AgentId {
        self.0.root
    }

    pub fn common(&self) -> &Common {
        &self.0.common
    }

    pub fn limits(&self) -> Arc<Limits> {
        self.0.limits.lock().clone()
    }

    pub fn set_limits(&self, limits: Arc<Limits>) {
        *self.0.limits.lock() = limits;
    }

    /// Completes when the Runtime has stopped.
    pub async fn stopped(&self) {
        self.0.mailbox.closed().await;
    }

    pub fn subscribers(&self) -> &Subscribers {
        &self.0.subscribers
    }

    pub fn downgrade(&self) -> WeakTreeHandle {
        WeakTreeHandle(Arc::downgrade(&self.0))
    }

    /// The message is dropped if the Runtime has stopped.
    pub fn send(&self, message: TreeMessage) {
        let _ = self.0.mailbox.send(Envelope { tree: self.clone(), message });
    }

    pub fn input(&self, input: Input) {
        self.send(TreeMessage::Input(Box::new(input)));
    }

    /// Sends a message that has a reply, and awaits that.
    pub async fn ask<T>(&self, message: impl FnOnce(oneshot::Sender<T>) -> TreeMessage) -> Result<T> {
        let (reply, replied) = oneshot::channel();
        self.send(message(reply));
        replied.await.map_err(|_| Error::Stopped)
    }

    /// Has the tree's owner decide `command`, wherever that is.
    pub async fn call(&self, command: Command) -> Result<Reply> {
        self.request(Request::Command(command)).await
    }

    /// Like [`call`](Self::call), with nobody to await the answer.
    pub fn cast(&self, command: Command) {
        let call = CallId(self.common().next_number());
        let request = Box::new(Request::Command(command));
        self.send(TreeMessage::Call { call, request, reply: oneshot::channel().0 });
    }

    pub async fn request(&self, request: Request) -> Result<Reply> {
        let call = CallId(self.common().next_number());
        let mut abandon = AbandonOnDrop { tree: self, call, is_armed: request.timeout().is_some() };
        let answer = self.ask(|reply| TreeMessage::Call { call, request: Box::new(request), reply }).await;
        abandon.is_armed = false;
        answer?
    }
}

impl WeakTreeHandle {
    pub fn upgrade(&self) -> Option<TreeHandle> {
        self.0.upgrade().map(TreeHandle)
    }
}

/// Withdraws a blocking call whose future was dropped.
struct AbandonOnDrop<'a> {
    tree: &'a TreeHandle,
    call: CallId,
    is_armed: bool,
}

impl Drop for AbandonOnDrop<'_> {
    fn drop(&mut self) {
        if self.is_armed {
            self.tree.input(Input::Abandon(self.call));
        }
    }
}
