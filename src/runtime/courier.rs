//! Calls that cross processes, through the store.
//!
//! A call is a letter to a tree. Its owner decides it like any other, and deletes it in the transaction that records
//! the decision and posts the answer. So a call takes effect once, however often the tree changes hands.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{Notify, oneshot},
    time::{Instant, sleep, timeout},
};

use super::{
    shared::Shared,
    slots::Slot,
    tree::{Asker, Tree},
};
use crate::{
    AgentId, Error, Limit, Result, StoreError, StoreErrorKind, WorkerId,
    id::RunId,
    lifecycle::{
        command::{CallId, Command, Effect, Order, Reply},
        request::Patience,
    },
    store::{Letter, Mail, Poll},
};

const POLL_WITHOUT_BELL: Duration = Duration::from_millis(50);
const POLL_WITH_BELL: Duration = Duration::from_millis(500);
/// How often a caller checks that the tree still has an owner.
const OWNER_CHECK: Duration = Duration::from_millis(500);
/// How long an answer may take, beyond its own timeout and the lease of an owner that died.
const ANSWER_MARGIN: Duration = Duration::from_secs(15);
/// How long a tree that could not be taken over is left alone.
const ADOPTION_PAUSE: Duration = Duration::from_secs(2);

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Request {
    Command(Command),
    Diagnose {
        parent: AgentId,
        silent_ms: u64,
    },
    /// The caller no longer awaits the call with this token.
    Withdraw(u64),
}

#[derive(Serialize, Deserialize)]
struct Call<R> {
    from: WorkerId,
    token: u64,
    request: R,
}

/// A letter from a tree's owner to a worker.
#[derive(Serialize, Deserialize)]
pub(super) enum Notice {
    Answer(u64, Result<Reply>),
    Start(Box<Order>),
    Stop(RunId),
}

impl Notice {
    pub fn encode(&self) -> Vec<u8> {
        // Every map in a letter has string keys, so this cannot fail.
        serde_json::to_vec(self).unwrap_or_default()
    }
}

/// Another process's call, while we have it in hand.
pub(super) struct Forwarded {
    pub letter: u64,
    pub from: WorkerId,
    pub token: u64,
    in_hand: Arc<Mutex<BTreeSet<u64>>>,
}

impl Drop for Forwarded {
    fn drop(&mut self) {
        self.in_hand.lock().remove(&self.letter);
    }
}

#[derive(Default)]
pub(super) struct Courier {
    outbox: Mutex<Vec<(AgentId, u64, Vec<u8>)>>,
    outgoing: Notify,
    awaited: Mutex<BTreeMap<u64, oneshot::Sender<Result<Reply>>>>,
    in_hand: Arc<Mutex<BTreeSet<u64>>>,
    incoming: Notify,
}

impl Courier {
    pub fn look_for_mail(&self) {
        self.incoming.notify_one();
    }

    pub fn fail_all(&self, error: &Error) {
        self.outbox.lock().clear();
        for caller in std::mem::take(&mut *self.awaited.lock()).into_values() {
            let _ = caller.send(Err(error.clone()));
        }
    }

    fn answer(&self, token: u64, answer: Result<Reply>) {
        if let Some(caller) = self.awaited.lock().remove(&token) {
            let _ = caller.send(answer);
        }
    }
}

fn post(tree: &Tree, token: u64, request: &Request) {
    let body = serde_json::to_vec(&Call { from: tree.shared.worker(), token, request }).unwrap_or_default();
    tree.shared.courier.outbox.lock().push((tree.root, token, body));
    tree.shared.courier.outgoing.notify_one();
}

/// Leaves a call for the tree's owner, and awaits the answer.
pub(super) async fn forward(tree: &Arc<Tree>, request: Request, slot: Option<Slot>) -> Result<Reply> {
    let shared = &tree.shared;
    let patience = match &request {
        Request::Command(Command::Act(_, verb)) => verb.patience(),
        _ => None,
    };
    let own_time = match patience {
        None => Duration::ZERO,
        Some(Patience::Default) => Duration::from_millis(shared.default_limit(Limit::WaitTimeoutMs)),
        Some(Patience::Millis(millis)) => Duration::from_millis(millis),
        Some(Patience::Forever) => Duration::MAX,
    };
    let limit = own_time.saturating_add(shared.store.lease().unwrap_or_default() + ANSWER_MARGIN);
    let adopts = !matches!(request, Request::Diagnose { .. });

    let (answer, mut answered) = oneshot::channel();
    let awaited = Awaited { tree, token: shared.next(), blocks: patience.is_some() };
    shared.courier.awaited.lock().insert(awaited.token, answer);
    shared.check_running()?;
    post(tree, awaited.token, &request);
    drop((request, slot));

    let started = Instant::now();
    while started.elapsed() < limit {
        match timeout(OWNER_CHECK, &mut answered).await {
            Ok(answer) => return answer.unwrap_or(Err(Error::Stopped)),
            // The letter stays, so if the owner has gone we will find it in our own mail.
            Err(_) if adopts && tree.inner.lock().needs_owner_check() => {
                let tree = tree.clone();
                shared.background(async move { drop(tree.acquire(false).await) });
            }
            Err(_) => {}
        }
    }
    Err(StoreError::new(StoreErrorKind::Unavailable, "the tree's owner did not answer; the call may still take effect")
        .into())
}

impl super::tree::Inner {
    /// True at most once in each period, however many callers ask.
    fn needs_owner_check(&mut self) -> bool {
        let is_due = self.owned.is_none() && self.elsewhere_until.is_none_or(|until| until <= Instant::now());
        if is_due {
            self.elsewhere_until = Some(Instant::now() + OWNER_CHECK);
        }
        is_due
    }
}

struct Awaited<'a> {
    tree: &'a Tree,
    token: u64,
    blocks: bool,
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        let shared = &self.tree.shared;
        let is_unanswered = shared.courier.awaited.lock().remove(&self.token).is_some();
        if is_unanswered && self.blocks {
            post(self.tree, shared.next(), &Request::Withdraw(self.token));
        }
    }
}

/// Posts our calls, in order and in groups.
pub(super) async fn send(shared: Arc<Shared>) {
    let courier = &shared.courier;
    loop {
        courier.outgoing.notified().await;
        let outbox = std::mem::take(&mut *courier.outbox.lock());
        let (tokens, calls): (Vec<u64>, Vec<_>) =
            outbox.into_iter().map(|(root, token, body)| (token, (root, body))).unzip();
        if !calls.is_empty()
            && let Err(error) = shared.store.post(shared.worker(), calls).await
        {
            tokens.into_iter().for_each(|token| courier.answer(token, Err(error.clone().into())));
        }
    }
}

/// Reads the calls on our trees and the letters to us, and looks for work.
pub(super) async fn receive(shared: Arc<Shared>) {
    let mut bell = shared.store.doorbell();
    let period = if bell.is_some() { POLL_WITH_BELL } else { POLL_WITHOUT_BELL };
    let mut read: Vec<u64> = Vec::new();
    let mut adopting: BTreeMap<AgentId, Instant> = BTreeMap::new();
    loop {
        let (began, worker) = (shared.next(), shared.worker());
        let in_hand = shared.courier.in_hand.lock().iter().copied().collect();
        let poll = Poll { worker, read: read.clone(), in_hand, runners: shared.registry.runner_names() };
        if let Ok(Mail { calls, letters, orphans, hiring }) = shared.store.poll(poll).await {
            read = letters.iter().map(|letter| letter.id).collect();
            if worker == shared.worker() {
                calls.into_iter().for_each(|call| take_call(&shared, call, began));
                shared.slots.set_hiring(hiring);
                letters.into_iter().for_each(|letter| read_letter(&shared, &letter));
            }
            adopting.retain(|_, since| since.elapsed() < ADOPTION_PAUSE);
            adopt(&shared, orphans, &mut adopting);
        }
        let rung = async {
            let rang = if let Some(bell) = &mut bell { bell.changed().await.is_ok() } else { false };
            if !rang {
                std::future::pending::<()>().await;
            }
        };
        tokio::select! {
            biased;
            () = rung => {}
            () = shared.courier.incoming.notified() => {}
            () = sleep(period) => {}
        }
    }
}

fn adopt(shared: &Arc<Shared>, orphans: Vec<AgentId>, tried: &mut BTreeMap<AgentId, Instant>) {
    for root in orphans.into_iter().filter(|_| shared.starts_turns()) {
        let tree = shared.tree(root);
        let failed_lately = tree.inner.lock().trouble.is_some() && tried.contains_key(&root);
        if failed_lately || tree.changing_hands.try_lock().is_err() {
            continue;
        }
        tried.insert(root, Instant::now());
        shared.background(async move {
            if let Err(error) = tree.acquire(false).await {
                tracing::warn!(%root, %error, "cannot take over a tree");
                tree.inner.lock().trouble = Some(error);
                // The handle, and so the memory of the failure, lasts as long as the pause.
                sleep(ADOPTION_PAUSE).await;
            }
        });
    }
}

/// `began` is from before the poll. A tree taken since then may have had this call answered in between.
fn take_call(shared: &Arc<Shared>, letter: Letter, began: u64) {
    let Ok(Call { from, token, request }) = serde_json::from_slice::<Call<serde_json::Value>>(&letter.body) else {
        return;
    };
    let tree = shared.tree(letter.root);
    let mut inner = tree.inner.lock();
    let Some(owned) = inner.owned.as_deref_mut().filter(|owned| owned.epoch < began) else { return };
    shared.courier.in_hand.lock().insert(letter.id);
    let asker = Asker::Remote(Forwarded { letter: letter.id, from, token, in_hand: shared.courier.in_hand.clone() });
    let command = match serde_json::from_value(request) {
        Ok(Request::Command(command)) => Ok(command),
        Ok(Request::Withdraw(token)) => {
            let is_it =
                |asker: &Asker| matches!(asker, Asker::Remote(call) if (call.from, call.token) == (from, token));
            Ok(Command::Abandon(owned.callers.iter().find(|(_, asker)| is_it(asker)).map_or(0, |(call, _)| call.0)))
        }
        Ok(Request::Diagnose { parent, silent_ms }) => {
            let snapshot = tree.diagnose_owned(owned, parent, silent_ms);
            Err(snapshot.map(|snapshot| Reply::Json(serde_json::to_string(&snapshot).unwrap_or_default())))
        }
        Err(error) => Err(Err(Error::setup(format!("the tree's owner cannot read this call; is it older? {error}")))),
    };
    match command {
        Ok(command) => drop(tree.submit_locked(&mut inner, command, Some(asker))),
        Err(answer) => {
            let call = CallId(shared.next());
            owned.callers.insert(call, asker);
            owned.open.decision.effects.push(Effect::Answer(call, answer));
            tree.send_on(owned, shared.store.now());
        }
    }
}

fn read_letter(shared: &Arc<Shared>, letter: &Letter) {
    match serde_json::from_slice(&letter.body) {
        Ok(Notice::Answer(token, answer)) => shared.courier.answer(token, answer),
        Ok(Notice::Start(order)) => {
            shared.slots.suggest(letter.root);
            shared.tree(letter.root).start_turn(*order, None);
        }
        Ok(Notice::Stop(run)) => shared.tree(letter.root).stop_turn(run),
        Err(error) => tracing::error!(root = %letter.root, %error, "cannot read a letter from a tree's owner"),
    }
}
