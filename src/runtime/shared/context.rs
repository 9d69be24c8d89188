//! What all the tasks and actors of one Runtime share. No lock here is held across an await, or while taking another.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use parking_lot::Mutex;
use ractor::{ActorCell, ActorStatus};
use tokio::{
    runtime::Handle,
    sync::{Notify, OnceCell, mpsc, watch},
};
use tokio_util::sync::CancellationToken;

use super::{capacity::Capacity, runners::Runners};
use crate::{
    AgentId, Error, Result, WorkerId,
    ownership::{Input, Role, wire::Token},
    session::{Common, TreeHandle, WeakTreeHandle},
    store::{Store, Write, lease_lost},
};

/// The limit with which `recv_many` takes every message that is waiting.
pub(crate) const ALL_WAITING: usize = usize::MAX;

pub(crate) struct Context {
    pub common: Arc<Common>,
    pub runners: Runners,
    pub role: Role,
    pub capacity: Arc<Capacity>,
    /// The roots that were opened here. This is set only if the Runtime takes no work from any other root.
    pub own_roots: Option<Mutex<BTreeSet<AgentId>>>,
    pub membership: Mutex<Membership>,
    /// The handles of the tree tasks. Each root has at most one living task.
    pub trees: Mutex<BTreeMap<AgentId, WeakTreeHandle>>,
    pub commits: mpsc::UnboundedSender<Commit>,
    pub posts: mpsc::UnboundedSender<Post>,
    /// Has the poller read the mail at once.
    pub poll_now: Notify,
    /// How many [`Busy`] guards exist.
    pub busy: watch::Sender<usize>,
    /// This is set when a shutdown begins. No turn is started after that.
    pub is_draining: AtomicBool,
    pub stopped: CancellationToken,
    /// The result of the one graceful shutdown.
    pub shutdown_result: OnceCell<Result<()>>,
    pub actor: OnceLock<ActorCell>,
    pub tokio: Handle,
}

#[derive(Clone, Copy)]
pub(crate) struct Membership {
    pub worker: WorkerId,
    /// This is false from the loss of the lease until the Runtime has joined again.
    pub is_valid: bool,
}

/// A tree's batch on its way to the committer.
pub(crate) struct Commit {
    pub tree: TreeHandle,
    pub batch: u64,
    pub write: Box<Write>,
}

/// A call on its way into the store's mail.
pub(crate) struct Post {
    pub tree: TreeHandle,
    pub from: WorkerId,
    pub token: Token,
    pub body: Vec<u8>,
}

/// A guard that keeps the Runtime from counting as idle. It stands for turns that are here or on their way, and whose
/// exits are not yet recorded.
pub(crate) struct Busy {
    count: watch::Sender<usize>,
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.count.send_modify(|count| *count -= 1);
    }
}

impl Context {
    pub fn store(&self) -> &dyn Store {
        &*self.common.store
    }

    pub fn worker(&self) -> WorkerId {
        self.membership.lock().worker
    }

    /// Fails unless this Runtime still is `worker`.
    pub fn check_lease(&self, worker: WorkerId) -> Result<()> {
        let membership = *self.membership.lock();
        if membership.is_valid && membership.worker == worker { Ok(()) } else { Err(lease_lost()) }
    }

    pub fn starts_turns(&self) -> bool {
        self.role != Role::Operator && !self.is_draining.load(SeqCst)
    }

    pub fn add_own_root(&self, root: AgentId) {
        if let Some(own) = &self.own_roots {
            own.lock().insert(root);
        }
    }

    pub fn takes_work_of(&self, root: AgentId) -> bool {
        self.starts_turns() && self.own_roots.as_ref().is_none_or(|own| own.lock().contains(&root))
    }

    /// Whether a new Manager could be linked under the Runtime's actor.
    pub fn is_supervising(&self) -> bool {
        self.actor.get().is_some_and(|actor| actor.get_status() <= ActorStatus::Running)
    }

    pub fn living_trees(&self) -> Vec<TreeHandle> {
        self.trees.lock().values().filter_map(WeakTreeHandle::upgrade).collect()
    }

    pub fn tell_all_trees(&self, input: impl Fn() -> Input) {
        for tree in self.living_trees() {
            tree.input(input());
        }
    }

    pub fn busy(&self) -> Busy {
        self.busy.send_modify(|count| *count += 1);
        Busy { count: self.busy.clone() }
    }

    /// Completes when nothing is [`Busy`].
    pub async fn idle(&self) {
        let _ = self.busy.subscribe().wait_for(|&count| count == 0).await;
    }

    pub fn check_running(&self) -> Result<()> {
        if self.stopped.is_cancelled() { Err(Error::Stopped) } else { Ok(()) }
    }

    /// Runs a task until it ends or the Runtime stops. It is not polled again once the Runtime has stopped.
    pub fn spawn_until_stopped(&self, task: impl Future<Output = ()> + Send + 'static) {
        let stopped = self.stopped.clone();
        self.tokio.spawn(async move {
            tokio::select! {
                biased;
                () = stopped.cancelled() => {}
                () = task => {}
            }
        });
    }

    /// Runs a task that must not stop halfway if its caller goes away.
    pub async fn run_to_completion<T: Send + 'static>(
        &self,
        task: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.tokio.spawn(task).await.unwrap_or(Err(Error::Stopped))
    }

    /// Ends every background task.
    pub fn stop_tasks(&self) {
        self.is_draining.store(true, SeqCst);
        self.stopped.cancel();
    }

    /// Stops at once, like a crash. But the worker leaves the store, so others can claim its trees while this process lives.
    pub fn halt(&self) {
        if self.stopped.is_cancelled() {
            return;
        }
        self.stop_tasks();
        let store = self.common.store.clone();
        let worker = self.worker();
        self.tokio.spawn(async move { store.leave(worker).await });
        if let Some(actor) = self.actor.get() {
            actor.kill();
        }
    }
}
