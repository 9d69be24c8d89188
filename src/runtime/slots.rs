//! A worker's own capacity, and how it is offered to the trees that want it.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use super::{shared::Shared, tree::Tree};
use crate::{
    AgentId,
    lifecycle::command::{Command, Reply},
};

pub(super) struct Slots {
    capacity: Option<usize>,
    used: AtomicUsize,
    /// Held from counting the free slots to taking them.
    taking: Mutex<()>,
    /// Our own trees that have a turn ready, in the order in which they are served.
    hungry: Mutex<VecDeque<Weak<Tree>>>,
    /// Other workers' trees that do.
    hiring: Mutex<VecDeque<AgentId>>,
    changed: Notify,
}

/// One unit of a worker's capacity. Dropping it frees it.
pub(super) struct Slot(Arc<Slots>);

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.used.fetch_sub(1, SeqCst);
        if self.0.capacity.is_some() {
            self.0.changed.notify_one();
        }
    }
}

impl Slot {
    /// Frees the slot and serves the waiting trees at once, so that a busy tree cannot keep it by always being first.
    pub fn hand_over(self) {
        let slots = self.0.clone();
        drop(self);
        slots.feed();
    }
}

impl Slots {
    pub fn new(capacity: Option<usize>) -> Self {
        let (hungry, hiring) = (Mutex::default(), Mutex::default());
        Self { capacity, used: AtomicUsize::new(0), taking: Mutex::new(()), hungry, hiring, changed: Notify::new() }
    }

    /// `None` if there is no limit, and so nothing to race for.
    pub fn begin_taking(&self) -> Option<MutexGuard<'_, ()>> {
        self.capacity.map(|_| self.taking.lock())
    }

    pub fn free(&self) -> usize {
        self.capacity.unwrap_or(usize::MAX).saturating_sub(self.used.load(SeqCst))
    }

    pub fn used(&self) -> usize {
        self.used.load(SeqCst)
    }

    /// Takes a slot even if none is free: a turn that is back from a wait does not queue.
    pub fn take(self: &Arc<Self>) -> Slot {
        self.used.fetch_add(1, SeqCst);
        Slot(self.clone())
    }

    pub fn wait_for_one(&self, tree: &Arc<Tree>) {
        self.hungry.lock().push_back(Arc::downgrade(tree));
        if self.free() > 0 {
            self.changed.notify_one();
        }
    }

    pub fn set_hiring(&self, roots: Vec<AgentId>) {
        let mut hiring = self.hiring.lock();
        hiring.retain(|root| roots.contains(root));
        let new: Vec<AgentId> = roots.into_iter().filter(|root| !hiring.contains(root)).collect();
        hiring.extend(new);
        self.changed.notify_one();
    }

    /// The owner of this tree just gave us a turn, so it may well have more.
    pub fn suggest(&self, root: AgentId) {
        let mut hiring = self.hiring.lock();
        if !hiring.contains(&root) {
            hiring.push_back(root);
        }
    }

    fn feed(&self) {
        while self.capacity.is_some() && self.free() > 0 {
            let Some(tree) = self.hungry.lock().pop_front() else { return };
            let Some(tree) = tree.upgrade() else { continue };
            let mut inner = tree.inner.lock();
            inner.owned.iter_mut().for_each(|owned| owned.is_hungry = false);
            let _ = tree.submit_locked(&mut inner, Command::Tick, None);
        }
    }
}

/// Offers each free slot: to our own trees first, then to those of other workers.
pub(super) async fn fill(shared: Arc<Shared>) {
    let slots = &shared.slots;
    loop {
        slots.changed.notified().await;
        slots.feed();
        let _taking = slots.begin_taking();
        let mut hiring = slots.hiring.lock();
        while slots.free() > 0 && shared.starts_turns() {
            let share = slots.free().div_ceil(hiring.len().max(1));
            let Some(root) = hiring.pop_front() else { break };
            hiring.push_back(root);
            shared.background(claim(shared.clone(), root, (0..share).map(|_| slots.take()).collect()));
        }
    }
}

/// The turns arrive in letters of their own, ahead of the answer. Until then `reserved` keeps their room.
async fn claim(shared: Arc<Shared>, root: AgentId, reserved: Vec<Slot>) {
    let tree = shared.tree(root);
    tree.note_elsewhere();
    // Our own trees take their slots as they decide.
    let is_ours = tree.inner.lock().owned.is_some();
    let claim =
        Command::Claim { worker: shared.worker(), runners: shared.registry.runner_names(), count: reserved.len() };
    if is_ours
        || super::courier::forward(&tree, super::courier::Request::Command(claim), None).await
            != Ok(Reply::Claimed(reserved.len()))
    {
        shared.slots.hiring.lock().retain(|&other| other != root);
    }
}
