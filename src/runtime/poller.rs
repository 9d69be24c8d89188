//! Reads the store's mail, and hands each piece to the tree that it is about.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::watch, time::sleep};

use super::{adoption, context::Context, remote_work::RemoteWork, tree_task::handle_of};
use crate::{
    StoreErrorKind,
    lifecycle::CallId,
    ownership::{
        Incoming,
        wire::{Directive, PostedCall},
    },
    session::TreeMessage,
    store::{Letter, Mail, Poll},
};

const PERIOD_WITHOUT_BELL: Duration = Duration::from_millis(50);
const PERIOD_WITH_BELL: Duration = Duration::from_millis(500);

struct Poller {
    context: Arc<Context>,
    remote_work: Arc<RemoteWork>,
    /// The letters of the last poll that succeeded. The next one deletes them, so each is acted on once.
    read: Vec<u64>,
    /// The calls that a tree has, and has not yet answered durably.
    in_hand: Arc<Mutex<BTreeSet<u64>>>,
    is_failing: bool,
}

struct InHand {
    letter: u64,
    all: Arc<Mutex<BTreeSet<u64>>>,
}

impl Drop for InHand {
    fn drop(&mut self) {
        self.all.lock().remove(&self.letter);
    }
}

pub(super) async fn run(context: Arc<Context>, remote_work: Arc<RemoteWork>) {
    let mut bell = context.store().doorbell();
    let period = if bell.is_some() { PERIOD_WITH_BELL } else { PERIOD_WITHOUT_BELL };
    let mut poller = Poller { context, remote_work, read: Vec::new(), in_hand: Arc::default(), is_failing: false };
    loop {
        poller.poll().await;
        if poller.is_failing {
            sleep(PERIOD_WITH_BELL).await;
            continue;
        }
        tokio::select! {
            biased;
            () = rung(&mut bell) => {}
            () = poller.context.poll_now.notified() => {}
            () = sleep(period) => {}
        }
    }
}

async fn rung(bell: &mut Option<watch::Receiver<()>>) {
    if let Some(bell) = bell
        && bell.changed().await.is_ok()
    {
        return;
    }
    std::future::pending().await
}

impl Poller {
    async fn poll(&mut self) {
        let poll_number = self.context.common.next_number();
        let worker = self.context.worker();
        let in_hand = self.in_hand.lock().iter().copied().collect();
        let runners = self.context.runners.lanes(self.context.common.host().map(|host| host.worker));
        let poll = Poll { worker, read: self.read.clone(), in_hand, runners };
        let polled = self.context.store().poll(poll).await;
        let was_failing = std::mem::replace(&mut self.is_failing, polled.is_err());
        let Mail { calls, letters: directives, trees_without_owner, trees_with_work_for_us } = match polled {
            Ok(mail) => mail,
            Err(error) if error.kind() == StoreErrorKind::NotFound => {
                tracing::error!("{error}; nothing more can be recorded, so all work here stops");
                return self.context.halt();
            }
            Err(_) if was_failing => return,
            Err(error) => return tracing::warn!("{error}; no new work can be found until it is back"),
        };

        self.read = directives.iter().map(|letter| letter.id).collect();
        if self.context.check_lease(worker).is_ok() {
            calls.into_iter().for_each(|call| self.pass_on_call(&call, poll_number));
            self.remote_work.set_hiring(trees_with_work_for_us);
            directives.into_iter().for_each(|letter| self.pass_on_directive(&letter));
            adoption::adopt(&self.context, trees_without_owner);
        }
    }

    fn pass_on_call(&self, letter: &Letter, poll_number: u64) {
        let Some(posted) = PostedCall::decode(&letter.body) else { return };
        self.in_hand.lock().insert(letter.id);
        let in_hand = Box::new(InHand { letter: letter.id, all: self.in_hand.clone() });
        let call = CallId(self.context.common.next_number());
        let incoming = Box::new(Incoming { call, letter: letter.id, poll_number, posted });
        handle_of(&self.context, letter.root).send(TreeMessage::RemoteCall { incoming, in_hand });
    }

    fn pass_on_directive(&self, letter: &Letter) {
        match Directive::decode(&letter.body) {
            Ok(directive) => {
                if let Directive::Start(_) = directive {
                    self.remote_work.suggest(letter.root);
                }
                handle_of(&self.context, letter.root).send(TreeMessage::Directive(Box::new(directive)));
            }
            Err(error) => tracing::error!(root = %letter.root, %error, "cannot read a letter from a tree's owner"),
        }
    }
}
