//! The handle through which everything in this process reaches one tree's task.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::{common::Common, message::TreeMessage};
use crate::{
    AgentId, Error, Limits, Result,
    lifecycle::{CallId, Command, Reply},
    ownership::{Input, wire::Request},
    session::emitted::Subscribers,
};

/// A message on its way. It carries a handle, so that the tree's task cannot end while the message is unread.
pub(crate) struct Envelope {
    pub tree: TreeHandle,
    pub message: TreeMessage,
}

/// The tree's task lives for as long as any such handle does. The task keeps a handle itself while it has anything to do.
#[derive(Clone)]
pub(crate) struct TreeHandle(Arc<Address>);

/// A handle that does not keep the tree's task alive.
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
    /// Gives the first handle, and the inbox that the tree's task is to read.
    pub fn new(root: AgentId, common: Arc<Common>) -> (Self, mpsc::UnboundedReceiver<Envelope>) {
        let (mailbox, inbox) = mpsc::unbounded_channel();
        let address = Address { root, common, mailbox, limits: Mutex::default(), subscribers: Subscribers::default() };
        (Self(Arc::new(address)), inbox)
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

    /// Sends a message that has a reply, and awaits the reply.
    pub async fn ask<T>(&self, message: impl FnOnce(oneshot::Sender<T>) -> TreeMessage) -> Result<T> {
        let (reply, replied) = oneshot::channel();
        self.send(message(reply));
        replied.await.map_err(|_| Error::Stopped)
    }

    /// Has the tree's owner decide `command`, in whichever process the owner is.
    pub async fn call(&self, command: Command) -> Result<Reply> {
        self.request(Request::Command(command)).await
    }

    /// Like [`call`](Self::call), with nobody to await the answer.
    pub fn cast(&self, command: Command) {
        let call = CallId(self.common().next_number());
        let request = Box::new(Request::Command(command));
        let (reply, _) = oneshot::channel();
        self.send(TreeMessage::Call { call, request, reply });
    }

    /// Has the tree's owner answer `request`. If the request can block, dropping the future withdraws it.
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
