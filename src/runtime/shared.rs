//! What all the parts of one Runtime share.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;
use ractor::ActorCell;
use tokio::{runtime::Handle, sync::watch};
use tokio_util::sync::CancellationToken;

use super::{commit::Committer, courier::Courier, registry::Registry, shutdown, slots::Slots, tree::Tree};
use crate::{AgentId, Error, Limit, Limits, Result, WorkerId, store::Store};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Role {
    #[default]
    Worker,
    /// Holds a tree only to record a call. It recovers nothing and starts nothing.
    Operator,
}

pub(super) struct Shared {
    pub store: Arc<dyn Store>,
    pub registry: Registry,
    pub limits: Option<Limits>,
    pub role: Role,
    pub actor: OnceLock<ActorCell>,
    pub slots: Arc<Slots>,
    pub committer: Committer,
    pub courier: Courier,
    /// The turns that have started here and whose exit is not yet recorded.
    pub live_turns: watch::Sender<usize>,
    pub draining: AtomicBool,
    pub stopped: CancellationToken,
    pub shutdown: tokio::sync::OnceCell<Result<()>>,
    pub handle: Handle,
    pub worker: Mutex<WorkerId>,
    trees: Mutex<BTreeMap<AgentId, Weak<Tree>>>,
    counter: AtomicU64,
}

impl Shared {
    pub fn new(
        store: Arc<dyn Store>,
        worker: WorkerId,
        registry: Registry,
        limits: Option<Limits>,
        capacity: Option<usize>,
        role: Role,
        handle: Handle,
    ) -> Self {
        Self {
            store,
            registry,
            limits,
            role,
            actor: OnceLock::new(),
            slots: Arc::new(Slots::new(capacity)),
            committer: Committer::default(),
            courier: Courier::default(),
            live_turns: watch::Sender::new(0),
            draining: AtomicBool::new(false),
            stopped: CancellationToken::new(),
            shutdown: tokio::sync::OnceCell::new(),
            handle,
            worker: Mutex::new(worker),
            trees: Mutex::default(),
            counter: AtomicU64::new(0),
        }
    }

    pub fn worker(&self) -> WorkerId {
        *self.worker.lock()
    }

    /// A number that is higher than any given before.
    pub fn next(&self) -> u64 {
        self.counter.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub fn default_limit(&self, limit: Limit) -> u64 {
        self.limits.clone().unwrap_or_default().get(limit)
    }

    /// Whether workers share their trees' turns.
    pub fn is_clustered(&self) -> bool {
        self.store.lease().is_some()
    }

    pub fn starts_turns(&self) -> bool {
        self.role == Role::Worker && !self.draining.load(Ordering::SeqCst)
    }

    pub fn check_running(&self) -> Result<()> {
        if self.stopped.is_cancelled() { Err(Error::Stopped) } else { Ok(()) }
    }

    /// The one handle on this tree in this runtime.
    pub fn tree(self: &Arc<Self>, root: AgentId) -> Arc<Tree> {
        let mut trees = self.trees.lock();
        trees.get(&root).and_then(Weak::upgrade).unwrap_or_else(|| {
            let tree = Arc::new(Tree::new(root, self.clone()));
            trees.insert(root, Arc::downgrade(&tree));
            tree
        })
    }

    pub fn trees(&self) -> Vec<Arc<Tree>> {
        self.trees.lock().values().filter_map(Weak::upgrade).collect()
    }

    pub fn forget_tree(&self, root: AgentId) {
        let mut trees = self.trees.lock();
        if trees.get(&root).is_some_and(|tree| tree.strong_count() == 0) {
            trees.remove(&root);
        }
    }

    /// Runs a task until it ends or the runtime stops.
    pub fn background(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.handle.spawn(self.stopped.clone().run_until_cancelled_owned(task));
    }

    /// Runs a task that must not stop halfway if its caller goes away.
    pub async fn spawn<T: Send + 'static>(&self, task: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
        self.handle.spawn(task).await.unwrap_or(Err(Error::Stopped))
    }
}

/// Held by the host's handles. It stops a runtime that nobody else supervises when the last one goes.
pub(super) struct KeepAlive(pub Option<Arc<Shared>>);

impl Drop for KeepAlive {
    fn drop(&mut self) {
        self.0.iter().for_each(shutdown::halt);
    }
}
