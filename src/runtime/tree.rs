//! One tree as this runtime sees it, and the path of a call into the core.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Deref,
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, oneshot},
    time::Instant,
};

use super::{
    courier::{self, Forwarded, Request},
    crew::{Crew, LiveTurn},
    shared::Shared,
    slots::Slot,
};
use crate::{
    AgentId, Error, Result, Timestamp,
    lifecycle::{
        TreeState,
        command::{CallId, Command, Decision, Effect, Env, Exit, Order, Reply},
        decide::decide,
        waiters::Waiters,
    },
    store::Lease,
};

pub(super) struct Tree {
    pub root: AgentId,
    pub shared: Arc<Shared>,
    pub inner: Mutex<Inner>,
    /// Taken after `inner` when both are needed.
    pub crew: Mutex<Crew>,
    /// Wakes the task that keeps the tree's timers.
    pub stirred: Notify,
    /// Held while the tree is being claimed or released.
    pub changing_hands: tokio::sync::Mutex<()>,
}

#[derive(Default)]
pub(super) struct Inner {
    pub owned: Option<Box<Owned>>,
    /// The state as it was when the tree was last released, which saves reading it all again.
    pub parked: Option<TreeState>,
    /// Turns whose start was in a commit that failed. It may have landed all the same.
    pub unsure: Vec<Order>,
    /// Until then, calls are forwarded without first trying to claim the tree.
    pub elsewhere_until: Option<Instant>,
    /// Why the tree was last lost.
    pub trouble: Option<Error>,
    pub holds: usize,
    pub openings: usize,
    /// The calls that are claiming the tree. It must not be released before they have been decided.
    pub claimants: usize,
}

/// A tree that this runtime owns. `state` runs ahead of the store by `open` and the commit in flight.
pub(super) struct Owned {
    pub lease: Lease,
    /// Tells this spell of ownership from earlier ones.
    pub epoch: u64,
    pub state: TreeState,
    pub waiters: Waiters,
    pub callers: BTreeMap<CallId, Asker>,
    pub open: Batch,
    /// When the oldest decision was made of each commit whose effects are still to come.
    pub in_flight: VecDeque<Timestamp>,
    /// The position up to which the store has confirmed.
    pub durable: u64,
    /// Why, and since when, the tree is on its second try: it was reloaded, and no commit has landed since.
    pub setback: Option<(Error, Instant)>,
    /// When the timer task will next wake by itself.
    pub alarm: Option<Timestamp>,
    pub is_hungry: bool,
}

/// Decisions that wait for the next commit.
#[derive(Default)]
pub(super) struct Batch {
    pub decision: Decision,
    /// One for each turn that will start here.
    pub slots: Vec<Slot>,
    /// Set once the committer knows of the batch.
    pub since: Option<Timestamp>,
}

pub(super) enum Asker {
    Local(oneshot::Sender<Result<Reply>>),
    Remote(Forwarded),
    /// A turn that ran here, and that is dismissed once its exit is recorded.
    Exiting(Arc<LiveTurn>, Exit),
}

impl Owned {
    pub fn next_timer(&self) -> Option<Timestamp> {
        self.state.next_timer().into_iter().chain(self.waiters.next_timeout()).min()
    }

    pub fn is_committed(&self) -> bool {
        self.open.since.is_none() && self.in_flight.is_empty()
    }

    /// Whether no turn, caller or commit depends on this runtime keeping the tree.
    pub fn is_idle(&self) -> bool {
        self.is_committed() && self.callers.is_empty() && self.state.runs.is_empty()
    }
}

impl Tree {
    pub fn new(root: AgentId, shared: Arc<Shared>) -> Self {
        let changing_hands = tokio::sync::Mutex::new(());
        Self { root, shared, inner: Mutex::default(), crew: Mutex::default(), stirred: Notify::new(), changing_hands }
    }

    pub async fn call(self: &Arc<Self>, command: Command) -> Result<Reply> {
        self.call_freeing(command, None).await
    }

    /// Has the tree's owner decide `command`, and becomes the owner if there is none.
    ///
    /// `slot` is freed at the moment when the same decision, or the same letter, can use it again.
    pub async fn call_freeing(self: &Arc<Self>, mut command: Command, mut slot: Option<Slot>) -> Result<Reply> {
        let mut claimant: Option<Claimant<'_>> = None;
        loop {
            let elsewhere_until = self.inner.lock().elsewhere_until;
            if elsewhere_until.is_some_and(|until| Instant::now() < until) {
                drop(claimant);
                return courier::forward(self, Request::Command(command), slot).await;
            }
            if let Some(slot) = slot.take() {
                slot.hand_over();
            }
            let may_block = matches!(&command, Command::Act(_, verb) if verb.patience().is_some());
            let (answer, answered) = oneshot::channel();
            command = match self.submit(command, Some(Asker::Local(answer))) {
                Ok(call) => {
                    drop(claimant);
                    let mut abandon = Abandon(may_block.then_some((self, call)));
                    let reply = answered.await.unwrap_or(Err(Error::Stopped));
                    abandon.0 = None;
                    return reply;
                }
                Err(command) => *command,
            };
            claimant = Some(Claimant::new(self));
            self.acquire(false).await?;
        }
    }

    /// Decides the command now. It comes back if this runtime does not own the tree.
    pub fn submit(self: &Arc<Self>, command: Command, asker: Option<Asker>) -> Result<CallId, Box<Command>> {
        self.submit_locked(&mut self.inner.lock(), command, asker)
    }

    pub fn submit_locked(
        self: &Arc<Self>,
        inner: &mut Inner,
        command: Command,
        asker: Option<Asker>,
    ) -> Result<CallId, Box<Command>> {
        let Some(owned) = inner.owned.as_deref_mut() else { return Err(Box::new(command)) };
        let shared = &*self.shared;
        let call = CallId(shared.next());
        owned.callers.extend(asker.map(|asker| (call, asker)));

        let may_start = shared.starts_turns() && inner.openings == 0;
        let can_run = |runner: &str| shared.registry.runner(runner).is_some();
        let taking = shared.slots.begin_taking();
        let env = Env {
            now: shared.store.now(),
            worker: owned.lease.worker,
            free_slots: if may_start { shared.slots.free() } else { 0 },
            can_run: &can_run,
            new_id: &AgentId::generate,
        };
        let out = &mut owned.open.decision;
        let before = out.effects.len();
        let decided = decide(&mut owned.state, &mut owned.waiters, call, command, &env, out);
        let starts =
            out.effects[before..].iter().filter(|effect| matches!(effect, Effect::Start(on, _) if *on == env.worker));
        owned.open.slots.extend(starts.map(|_| shared.slots.take()));
        let is_short = may_start && taking.is_some() && !owned.is_hungry;
        if is_short && owned.state.wanted().iter().any(|runner| can_run(runner)) {
            owned.is_hungry = true;
            shared.slots.wait_for_one(self);
        }
        drop(taking);

        match decided {
            Ok(()) => self.send_on(owned, env.now),
            Err(fault) => self.lose(inner, fault),
        }
        Ok(call)
    }

    /// Hands the open batch to the committer, or answers it at once if it depends on nothing that is not durable.
    pub fn send_on(self: &Arc<Self>, owned: &mut Owned, now: Timestamp) {
        let is_local = |effect: &Effect| matches!(effect, Effect::Answer(call, _) if !matches!(owned.callers.get(call), Some(Asker::Remote(_))));
        let decision = &owned.open.decision;
        if owned.is_committed() && decision.records.is_empty() && decision.effects.iter().all(is_local) {
            let effects = std::mem::take(&mut owned.open.decision.effects);
            self.carry_out(owned, effects, Vec::new());
        } else if owned.open.since.is_none() {
            owned.open.since = Some(now);
            self.shared.committer.enqueue(self);
        }
        if owned.next_timer().is_some_and(|next| owned.alarm.is_none_or(|alarm| next < alarm)) {
            owned.alarm = owned.next_timer();
            self.stirred.notify_one();
        }
    }

    /// Carries out effects whose records are durable.
    pub fn carry_out(self: &Arc<Self>, owned: &mut Owned, effects: Vec<Effect>, mut slots: Vec<Slot>) {
        let mut exited = Vec::new();
        for effect in effects {
            match effect {
                Effect::Answer(call, answer) => match owned.callers.remove(&call) {
                    Some(Asker::Local(caller)) => drop(caller.send(answer)),
                    Some(Asker::Exiting(turn, _)) => exited.push(turn),
                    _ => {}
                },
                Effect::Start(_, order) => self.start_turn(*order, slots.pop()),
                Effect::Stop(_, run) => self.stop_turn(run),
            }
        }
        // After the starts, so that a Manager with more to do is not stopped in between.
        exited.iter().for_each(|turn| self.dismiss(turn));
        if owned.is_idle() {
            self.stirred.notify_one();
        }
    }

    /// Holds back every start until the guard is dropped.
    pub fn pause_starts(self: &Arc<Self>) -> impl Drop + use<> {
        struct Opening(Arc<Tree>);
        impl Drop for Opening {
            fn drop(&mut self) {
                let mut inner = self.0.inner.lock();
                inner.openings -= 1;
                let _ = self.0.submit_locked(&mut inner, Command::Tick, None);
            }
        }
        self.inner.lock().openings += 1;
        Opening(self.clone())
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.shared.forget_tree(self.root);
    }
}

struct Claimant<'a>(&'a Tree);

impl<'a> Claimant<'a> {
    fn new(tree: &'a Tree) -> Self {
        tree.inner.lock().claimants += 1;
        Self(tree)
    }
}

impl Drop for Claimant<'_> {
    fn drop(&mut self) {
        self.0.inner.lock().claimants -= 1;
        self.0.stirred.notify_one();
    }
}

/// Withdraws a blocked call whose future was dropped.
struct Abandon<'a>(Option<(&'a Arc<Tree>, CallId)>);

impl Drop for Abandon<'_> {
    fn drop(&mut self) {
        if let Some((tree, call)) = self.0 {
            let _ = tree.submit(Command::Abandon(call.0), None);
        }
    }
}

/// A host's interest in a tree. On a store that does not share trees, it keeps the tree owned.
pub(super) struct Hold(Arc<Tree>);

impl Hold {
    pub fn new(tree: Arc<Tree>) -> Self {
        tree.inner.lock().holds += 1;
        Self(tree)
    }
}

impl Deref for Hold {
    type Target = Arc<Tree>;

    fn deref(&self) -> &Arc<Tree> {
        &self.0
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.inner.lock().holds -= 1;
        self.0.stirred.notify_one();
    }
}
