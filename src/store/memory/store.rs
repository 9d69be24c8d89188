//! [`MemoryStore`], and its side of the [`Store`] trait.

use std::{
    fmt,
    mem::take,
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use tokio::{sync::watch, time::Instant};

use super::{
    contents::{MailRoute, StoreContents},
    tree::StoredTree,
};
use crate::{
    AgentId, Timestamp, WorkerId,
    store::{Lease, Mail, Page, Poll, RootEntry, Store, StoreResult, StoredGate, Write, errors::no_such_root},
    time::millis,
};

/// A store in memory, for tests and for work that need not outlive its process.
///
/// Clones share their content, so a new Runtime on a clone recovers what an earlier one left. Its clock follows
/// tokio's, so tests can pause it.
#[derive(Clone)]
pub struct MemoryStore {
    contents: Arc<Mutex<StoreContents>>,
    /// When the store was made, by the system's clock and by tokio's.
    created: Timestamp,
    created_at: Instant,
    lease: Option<Duration>,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self { contents: Arc::default(), created: SystemTime::now().into(), created_at: Instant::now(), lease: None }
    }

    /// An empty store whose Runtimes share their trees' turns and hold leases of this length, as on PostgreSQL.
    /// It is for testing several workers on a paused clock.
    pub fn with_lease(lease: Duration) -> Self {
        Self { lease: Some(lease), ..Self::new() }
    }

    /// Locks the contents, and first removes the workers whose lease has run out.
    fn contents(&self) -> MutexGuard<'_, StoreContents> {
        let mut contents = self.contents.lock();
        if let Some(lease) = self.lease {
            contents.remove_expired_workers(lease);
        }
        contents
    }

    /// Reads a list from one tree. The list is empty if there is no such tree.
    fn read_tree<T>(&self, root: AgentId, read: impl FnOnce(&StoredTree) -> Vec<T>) -> Vec<T> {
        self.contents().trees.get(&root).map(read).unwrap_or_default()
    }

    /// Reads one value from each tree, or from `only` that tree.
    fn read_trees<T>(&self, only: Option<AgentId>, read: impl Fn(&StoredTree) -> T) -> Vec<T> {
        match only {
            Some(root) => self.read_tree(root, |tree| vec![read(tree)]),
            None => self.contents().trees.values().map(read).collect(),
        }
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}

#[async_trait]
impl Store for MemoryStore {
    fn now(&self) -> Timestamp {
        self.created.plus(millis(self.created_at.elapsed()))
    }

    fn lease(&self) -> Option<Duration> {
        self.lease
    }

    fn doorbell(&self) -> Option<watch::Receiver<()>> {
        Some(self.contents().new_doorbell())
    }

    fn is_in_process(&self) -> bool {
        true
    }

    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }

    fn file(&self) -> Option<&Path> {
        None
    }

    fn room(&self) -> Option<u64> {
        None
    }

    async fn join(&self) -> StoreResult<WorkerId> {
        let worker = WorkerId::generate();
        self.contents().workers.insert(worker, Instant::now());
        Ok(worker)
    }

    async fn renew(&self, worker: WorkerId) -> StoreResult<bool> {
        let mut contents = self.contents();
        let Some(renewed) = contents.workers.get_mut(&worker) else { return Ok(false) };
        *renewed = Instant::now();
        Ok(true)
    }

    async fn leave(&self, worker: WorkerId) -> StoreResult<()> {
        self.contents().remove_worker(worker);
        Ok(())
    }

    async fn dead(&self, mut workers: Vec<WorkerId>) -> StoreResult<Vec<WorkerId>> {
        let contents = self.contents();
        workers.retain(|worker| !contents.workers.contains_key(worker));
        Ok(workers)
    }

    async fn create_root(&self, name: &str) -> StoreResult<AgentId> {
        let mut contents = self.contents();
        let id = *contents.roots_by_name.entry(name.into()).or_insert_with(AgentId::generate);
        let entry = RootEntry::new(id, name, self.now());
        contents.trees.entry(id).or_insert_with(|| StoredTree::new(entry));
        Ok(id)
    }

    async fn roots(&self, only: Option<AgentId>) -> StoreResult<Vec<RootEntry>> {
        Ok(self.read_trees(only, |tree| tree.entry.clone()))
    }

    async fn claim(&self, root: AgentId, worker: WorkerId) -> StoreResult<Option<Lease>> {
        let mut contents = self.contents();
        let is_alive = contents.workers.contains_key(&worker);
        let tree = contents.trees.get_mut(&root).ok_or_else(|| no_such_root(root))?;
        if !is_alive || tree.entry.owner.is_some_and(|owner| owner != worker) {
            return Ok(None);
        }
        tree.entry.owner = Some(worker);
        tree.generation += 1;
        Ok(Some(Lease::new(root, worker, tree.generation)))
    }

    async fn release(&self, lease: Lease) -> StoreResult<()> {
        if let Some(tree) = self.contents().tree_held_by(lease) {
            tree.entry.owner = None;
        }
        Ok(())
    }

    async fn commit(&self, writes: Vec<Write>) -> StoreResult<Vec<AgentId>> {
        let mut contents = self.contents();
        let mut refused = Vec::new();
        for mut write in writes {
            let root = write.lease.root;
            let Some(tree) = contents.tree_held_by(write.lease) else {
                refused.push(root);
                continue;
            };
            let wants_another_runner = write.demand.wanted.iter().any(|runner| !tree.demand.wanted.contains(runner));
            let answered = take(&mut write.answered);
            let messages = take(&mut write.letters);
            tree.apply(write);

            if wants_another_runner && self.lease.is_some() {
                contents.ring_doorbells();
            }
            contents.delete_messages(&answered);
            for (worker, body) in messages {
                contents.send(MailRoute::To(worker), root, body);
            }
        }
        Ok(refused)
    }

    async fn pages(&self, root: AgentId, after: u64, limit: usize) -> StoreResult<Vec<Page>> {
        Ok(self.read_tree(root, |tree| tree.pages(after, limit)))
    }

    async fn journal(&self, root: AgentId, agent: AgentId, after: u64, limit: usize) -> StoreResult<Vec<Page>> {
        Ok(self.read_tree(root, |tree| tree.journal(agent, after, limit)))
    }

    async fn rows_from(&self, root: AgentId, from: AgentId, limit: usize) -> StoreResult<Vec<(AgentId, Vec<u8>)>> {
        Ok(self.read_tree(root, |tree| tree.rows_from(from, limit)))
    }

    async fn summaries(&self, only: Option<AgentId>) -> StoreResult<Vec<(AgentId, Vec<u8>)>> {
        Ok(self.read_trees(only, |tree| (tree.entry.id, tree.summary.encode())))
    }

    async fn snapshot(&self, root: AgentId, parts: Vec<u64>) -> StoreResult<Vec<(u64, Vec<u8>)>> {
        Ok(self.read_tree(root, |tree| tree.snapshot(parts)))
    }

    async fn search(&self, digits: &str, limit: usize) -> StoreResult<Vec<(AgentId, AgentId)>> {
        Ok(self.contents().search(digits, limit))
    }

    async fn post(&self, from: WorkerId, calls: Vec<(AgentId, Vec<u8>)>) -> StoreResult<()> {
        let mut contents = self.contents();
        if contents.workers.contains_key(&from) {
            for (root, body) in calls {
                contents.send(MailRoute::CallFrom(from), root, body);
            }
        }
        Ok(())
    }

    async fn poll(&self, poll: Poll) -> StoreResult<Mail> {
        let mut contents = self.contents();
        contents.delete_messages(&poll.read);
        let mut mail = contents.mail_for(&poll);
        if self.lease.is_some() {
            contents.add_trees_in_need(&poll, self.now(), &mut mail);
        }
        Ok(mail)
    }

    async fn remove(&self, root: AgentId, position: u64) -> StoreResult<bool> {
        Ok(self.contents().remove_tree(root, position))
    }

    async fn compact(&self) -> StoreResult<()> {
        Ok(())
    }

    async fn gate(&self, name: &str) -> StoreResult<Option<StoredGate>> {
        Ok(self.contents().gates.get(name).cloned())
    }

    async fn swap_gate(&self, name: &str, version: u64, body: Vec<u8>) -> StoreResult<bool> {
        let gates = &mut self.contents().gates;
        let is_current = gates.get(name).map_or(0, |gate| gate.version) == version;
        if is_current {
            gates.insert(name.into(), StoredGate::new(version + 1, body));
        }
        Ok(is_current)
    }
}
