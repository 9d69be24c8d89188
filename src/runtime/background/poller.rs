//! Reads the store's mail, and hands each piece to the tree that it is about.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::watch, time::sleep};

use super::{adoption, remote_work::RemoteWork};
use crate::{
    StoreErrorKind,
    lifecycle::CallId,
    ownership::{
        Incoming,
        wire::{Directive, PostedCall},
    },
    runtime::{shared::Context, tree::handle_of},
    session::TreeMessage,
    store::{Letter, Mail, Poll},
};

const PERIOD_WITHOUT_BELL: Duration = Duration::from_millis(50);
/// A store's doorbell announces new mail, so polls by the clock can be rarer.
const PERIOD_WITH_BELL: Duration = Duration::from_millis(500);
const LONGEST_PERIOD: Duration = Duration::from_secs(365 * 86_400);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(500);

struct Poller {
    context: Arc<Context>,
    remote_work: Arc<RemoteWork>,
    /// The letters of the last poll that succeeded. The next one deletes them, so each is acted on once.
    read_letters: Vec<u64>,
    /// The letters of the calls that a tree has taken, and has not yet answered durably. Polls leave them out.
    in_hand: Arc<Mutex<BTreeSet<u64>>>,
    is_failing: bool,
}

/// Keeps one call's letter out of polls until this guard is dropped.
struct InHand {
    letter: u64,
    in_hand: Arc<Mutex<BTreeSet<u64>>>,
}

impl Drop for InHand {
    fn drop(&mut self) {
        self.in_hand.lock().remove(&self.letter);
    }
}

pub(super) async fn run(context: Arc<Context>, remote_work: Arc<RemoteWork>) {
    let mut bell = context.store().doorbell();
    let usual_period = if bell.is_some() { PERIOD_WITH_BELL } else { PERIOD_WITHOUT_BELL };
    // Only a lease's end comes without a ring in such a store, so while all is quiet its polls can become ever rarer.
    let may_slow_down = context.store().is_in_process() && context.store().lease().is_none();
    let mut period = usual_period;
    let mut poller =
        Poller { context, remote_work, read_letters: Vec::new(), in_hand: Arc::default(), is_failing: false };
    loop {
        poller.poll().await;
        if poller.is_failing {
            sleep(PAUSE_AFTER_FAILURE).await;
            continue;
        }
        tokio::select! {
            biased;
            () = bell_rings(&mut bell) => period = usual_period,
            () = poller.context.poll_now.notified() => period = usual_period,
            () = sleep(period) => {
                if may_slow_down {
                    period = (period * 2).min(LONGEST_PERIOD);
                }
            }
        }
    }
}

/// Never completes if the store has no doorbell, or has dropped it.
async fn bell_rings(bell: &mut Option<watch::Receiver<()>>) {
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
        let host = self.context.common.host().map(|host| host.worker);
        let runners = self.context.runners.queue_names(host);
        let poll = Poll { worker, read: self.read_letters.clone(), in_hand, runners };
        let polled = self.context.store().poll(poll).await;
        let was_failing = std::mem::replace(&mut self.is_failing, polled.is_err());
        let mail = match polled {
            Ok(mail) => mail,
            Err(error) if error.kind() == StoreErrorKind::NotFound => {
                tracing::error!("{error}; nothing more can be recorded, so all work here stops");
                self.context.halt();
                return;
            }
            Err(error) => {
                if !was_failing {
                    tracing::warn!("{error}; no new work can be found until it is back");
                }
                return;
            }
        };

        self.read_letters = mail.letters.iter().map(|letter| letter.id).collect();
        if self.context.check_lease(worker).is_ok() {
            self.pass_on(mail, poll_number);
        }
    }

    fn pass_on(&self, mail: Mail, poll_number: u64) {
        let Mail { calls, letters: directives, trees_without_owner, trees_with_work_for_us } = mail;
        for call in calls {
            self.pass_on_call(&call, poll_number);
        }
        self.remote_work.set_trees_with_work_for_us(trees_with_work_for_us);
        for directive in directives {
            self.pass_on_directive(&directive);
        }
        adoption::adopt(&self.context, trees_without_owner);
    }

    fn pass_on_call(&self, letter: &Letter, poll_number: u64) {
        let Some(posted) = PostedCall::decode(&letter.body) else { return };
        self.in_hand.lock().insert(letter.id);
        let in_hand = Box::new(InHand { letter: letter.id, in_hand: self.in_hand.clone() });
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
