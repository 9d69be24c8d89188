//! The store that lives and dies with its process.

use std::{
    collections::BTreeMap,
    fmt,
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};
use tokio::{sync::watch, time::Instant};

use super::{
    Demand, Lease, Letter, Mail, Page, Poll, RootEntry, Store, StoreResult, StoredGate, Write, async_trait,
    no_such_root, row::Row, summary::Summary,
};
use crate::{AgentId, Timestamp, WorkerId, time::millis};

/// A store in memory, for tests and for work that need not outlive its process.
///
/// Clones share their content, so a new Runtime on a clone recovers what an earlier one left. Its clock follows
/// tokio's, so tests can pause it.
#[derive(Clone)]
pub struct MemoryStore {
    data: Arc<Mutex<Data>>,
    created: Timestamp,
    created_at: Instant,
    lease: Option<Duration>,
}

#[derive(Default)]
struct Data {
    /// With when each last renewed.
    workers: BTreeMap<WorkerId, Instant>,
    names: HashMap<String, AgentId>,
    trees: BTreeMap<AgentId, Tree>,
    mail: BTreeMap<u64, (Route, Letter)>,
    last_letter: u64,
    gates: HashMap<String, StoredGate>,
    /// One each, since a shared one wakes its listeners in a random order, and a seeded test could not be replayed.
    bells: Vec<watch::Sender<()>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Route {
    From(WorkerId),
    To(WorkerId),
}

struct Tree {
    entry: RootEntry,
    generation: u64,
    demand: Demand,
    summary: Summary,
    pages: BTreeMap<u64, Vec<u8>>,
    snapshot: HashMap<u64, Vec<u8>>,
    /// Ids grow with time, so the agents that one commit touches lie together.
    agents: BTreeMap<AgentId, Agent>,
}

#[derive(Default)]
struct Agent {
    /// Encoded when it is read, since most rows are replaced unread.
    row: Option<Row>,
    /// For each page with records of its journal: the last number there, and the page.
    marks: Vec<(u64, u64)>,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self { data: Arc::default(), created: SystemTime::now().into(), created_at: Instant::now(), lease: None }
    }

    /// An empty store whose Runtimes share their trees' turns and hold leases of this length, as on PostgreSQL.
    /// It is for testing several workers on a paused clock.
    pub fn with_lease(lease: Duration) -> Self {
        Self { lease: Some(lease), ..Self::new() }
    }

    /// The content, without the workers whose lease has run out.
    fn data(&self) -> MutexGuard<'_, Data> {
        let mut data = self.data.lock();
        if let Some(lease) = self.lease {
            let expired = data.workers.iter().filter(|(_, renewed)| renewed.elapsed() >= lease);
            for worker in expired.map(|(&worker, _)| worker).collect::<Vec<WorkerId>>() {
                data.forget(worker);
            }
        }
        data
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

impl Data {
    fn held(&mut self, lease: Lease) -> Option<&mut Tree> {
        let tree = self.trees.get_mut(&lease.root)?;
        (tree.entry.owner == Some(lease.worker) && tree.generation == lease.generation).then_some(tree)
    }

    fn send(&mut self, route: Route, root: AgentId, body: Vec<u8>) {
        self.last_letter += 1;
        self.mail.insert(self.last_letter, (route, Letter::new(self.last_letter, root, body)));
        self.ring();
    }

    fn ring(&self) {
        self.bells.iter().for_each(|bell| bell.send_replace(()));
    }

    fn forget(&mut self, worker: WorkerId) {
        self.workers.remove(&worker);
        self.mail.retain(|_, (route, _)| ![Route::From(worker), Route::To(worker)].contains(route));
        for tree in self.trees.values_mut() {
            tree.entry.owner.take_if(|owner| *owner == worker);
        }
    }

    /// Adds the trees that need this worker.
    fn find_work(&self, poll: &Poll, now: Timestamp, mail: &mut Mail) {
        for (&root, Tree { entry, demand, .. }) in &self.trees {
            let wants_us =
                demand.wanted.iter().any(|runner| poll.runners.as_ref().is_none_or(|ours| ours.contains(runner)));
            let is_due = demand.wake_at.is_some_and(|at| at <= now);
            let has_call =
                || self.mail.values().any(|(route, letter)| letter.root == root && matches!(route, Route::From(_)));
            match entry.owner {
                Some(owner) if owner != poll.worker => {
                    if wants_us {
                        mail.trees_with_work_for_us.push(root)
                    }
                }
                owner => {
                    if wants_us || is_due || (owner.is_none() && has_call()) {
                        mail.trees_without_owner.push(root)
                    }
                }
            }
        }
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
        let mut data = self.data();
        data.bells.retain(|bell| !bell.is_closed());
        Some(data.bells.push_mut(watch::Sender::new(())).subscribe())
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
        self.data().workers.insert(worker, Instant::now());
        Ok(worker)
    }

    async fn renew(&self, worker: WorkerId) -> StoreResult<bool> {
        Ok(self.data().workers.get_mut(&worker).map(|renewed| *renewed = Instant::now()).is_some())
    }

    async fn leave(&self, worker: WorkerId) -> StoreResult<()> {
        self.data().forget(worker);
        Ok(())
    }

    async fn dead(&self, mut workers: Vec<WorkerId>) -> StoreResult<Vec<WorkerId>> {
        let data = self.data();
        workers.retain(|worker| !data.workers.contains_key(worker));
        Ok(workers)
    }

    async fn create_root(&self, name: &str) -> StoreResult<AgentId> {
        let mut data = self.data();
        let id = *data.names.entry(name.into()).or_insert_with(AgentId::generate);
        let entry = RootEntry::new(id, name, self.now());
        data.trees.entry(id).or_insert(Tree {
            entry,
            generation: 0,
            demand: Demand::default(),
            summary: Summary::default(),
            pages: BTreeMap::new(),
            snapshot: HashMap::default(),
            agents: BTreeMap::new(),
        });
        Ok(id)
    }

    async fn roots(&self, only: Option<AgentId>) -> StoreResult<Vec<RootEntry>> {
        let data = self.data();
        let trees = only.map_or_else(|| data.trees.range(..), |id| data.trees.range(id..=id));
        Ok(trees.map(|(_, tree)| tree.entry.clone()).collect())
    }

    async fn claim(&self, root: AgentId, worker: WorkerId) -> StoreResult<Option<Lease>> {
        let mut data = self.data();
        let is_alive = data.workers.contains_key(&worker);
        let tree = data.trees.get_mut(&root).ok_or_else(|| no_such_root(root))?;
        if !is_alive || tree.entry.owner.is_some_and(|owner| owner != worker) {
            return Ok(None);
        }
        tree.entry.owner = Some(worker);
        tree.generation += 1;
        Ok(Some(Lease::new(root, worker, tree.generation)))
    }

    async fn release(&self, lease: Lease) -> StoreResult<()> {
        if let Some(tree) = self.data().held(lease) {
            tree.entry.owner = None;
        }
        Ok(())
    }

    async fn commit(&self, writes: Vec<Write>) -> StoreResult<Vec<AgentId>> {
        let mut data = self.data();
        let mut refused = Vec::new();
        for write in writes {
            let Some(tree) = data.held(write.lease) else {
                refused.push(write.lease.root);
                continue;
            };
            (tree.entry.position, tree.entry.updated) = (write.demand.position, write.demand.updated);
            tree.entry.at_rest = write.demand.at_rest;
            for (page, journals) in write.pages() {
                for (agent, last) in journals {
                    tree.agents.entry(agent).or_default().marks.push((last, page.first));
                }
                tree.pages.insert(page.first, page.body);
            }
            tree.snapshot.extend(write.snapshot.into_iter().map(|stored| (stored.part.number(), stored.body)));
            for row in write.rows {
                tree.agents.entry(row.id).or_default().row.replace(row);
            }
            let wants_more = write.demand.wanted.iter().any(|runner| !tree.demand.wanted.contains(runner));
            (tree.demand, tree.summary) = (write.demand, write.summary);
            if wants_more && self.lease.is_some() {
                data.ring();
            }
            for id in &write.answered {
                data.mail.remove(id);
            }
            for (worker, body) in write.letters {
                data.send(Route::To(worker), write.lease.root, body);
            }
        }
        Ok(refused)
    }

    async fn pages(&self, root: AgentId, after: u64, limit: usize) -> StoreResult<Vec<Page>> {
        let data = self.data();
        let pages = data.trees.get(&root).into_iter().flat_map(|tree| tree.pages.range(after.saturating_add(1)..));
        Ok(pages.take(limit).map(|(&first, body)| Page::new(first, body.clone())).collect())
    }

    async fn journal(&self, root: AgentId, agent: AgentId, after: u64, limit: usize) -> StoreResult<Vec<Page>> {
        let data = self.data();
        let Some(tree) = data.trees.get(&root) else { return Ok(Vec::new()) };
        let marks = tree.agents.get(&agent).map_or(&[][..], |agent| &agent.marks);
        let later = marks[marks.partition_point(|&(last, _)| last <= after)..].iter().take(limit);
        Ok(later.filter_map(|(_, first)| Some(Page::new(*first, tree.pages.get(first)?.clone()))).collect())
    }

    async fn rows_from(&self, root: AgentId, from: AgentId, limit: usize) -> StoreResult<Vec<(AgentId, Vec<u8>)>> {
        let data = self.data();
        let Some(tree) = data.trees.get(&root) else { return Ok(Vec::new()) };
        let rows = tree.agents.range(from..).filter_map(|(&id, agent)| Some((id, agent.row.as_ref()?.encode())));
        Ok(rows.take(limit).collect())
    }

    async fn summaries(&self, only: Option<AgentId>) -> StoreResult<Vec<(AgentId, Vec<u8>)>> {
        let data = self.data();
        let trees = data.trees.iter().filter(|&(&root, _)| only.is_none_or(|only| only == root));
        Ok(trees.map(|(&root, tree)| (root, tree.summary.encode())).collect())
    }

    async fn snapshot(&self, root: AgentId, parts: Vec<u64>) -> StoreResult<Vec<(u64, Vec<u8>)>> {
        let data = self.data();
        Ok(parts
            .into_iter()
            .filter_map(|part| Some((part, data.trees.get(&root)?.snapshot.get(&part)?.clone())))
            .collect())
    }

    async fn search(&self, digits: &str, limit: usize) -> StoreResult<Vec<(AgentId, AgentId)>> {
        let data = self.data();
        if let Ok(id) = digits.parse::<AgentId>() {
            let holders = data.trees.iter().filter(|(_, tree)| tree.agents.contains_key(&id));
            return Ok(holders.map(|(&root, _)| (root, id)).take(limit).collect());
        }
        let all = data.trees.iter().flat_map(|(&root, tree)| tree.agents.keys().map(move |&agent| (root, agent)));
        let fits = |(_, agent): &(AgentId, AgentId)| {
            let hex = agent.to_string().replace('-', "");
            hex.starts_with(digits) || hex.ends_with(digits)
        };
        Ok(all.filter(fits).take(limit).collect())
    }

    async fn post(&self, from: WorkerId, calls: Vec<(AgentId, Vec<u8>)>) -> StoreResult<()> {
        let mut data = self.data();
        if data.workers.contains_key(&from) {
            calls.into_iter().for_each(|(root, body)| data.send(Route::From(from), root, body));
        }
        Ok(())
    }

    async fn poll(&self, poll: Poll) -> StoreResult<Mail> {
        let mut data = self.data();
        for id in &poll.read {
            data.mail.remove(id);
        }
        let mut mail = Mail::default();
        for (route, letter) in data.mail.values() {
            let is_ours = data.trees.get(&letter.root).is_some_and(|tree| tree.entry.owner == Some(poll.worker));
            match *route {
                Route::To(worker) if worker == poll.worker => mail.letters.push(letter.clone()),
                Route::From(_) if is_ours && !poll.in_hand.contains(&letter.id) => mail.calls.push(letter.clone()),
                _ => {}
            }
        }
        if self.lease.is_some() {
            data.find_work(&poll, self.now(), &mut mail);
        }
        Ok(mail)
    }

    async fn remove(&self, root: AgentId, position: u64) -> StoreResult<bool> {
        let mut data = self.data();
        let entry = data.trees.get(&root).map(|tree| tree.entry.clone());
        let Some(entry) = entry.filter(|entry| entry.owner.is_none() && entry.position == position) else {
            return Ok(false);
        };
        data.trees.remove(&root);
        data.names.remove(&entry.name);
        data.mail.retain(|_, (_, letter)| letter.root != root);
        Ok(true)
    }

    async fn compact(&self) -> StoreResult<()> {
        Ok(())
    }

    async fn gate(&self, name: &str) -> StoreResult<Option<StoredGate>> {
        Ok(self.data().gates.get(name).cloned())
    }

    async fn swap_gate(&self, name: &str, version: u64, body: Vec<u8>) -> StoreResult<bool> {
        let gates = &mut self.data().gates;
        let is_current = gates.get(name).map_or(0, |gate| gate.version) == version;
        if is_current {
            gates.insert(name.into(), StoredGate::new(version + 1, body));
        }
        Ok(is_current)
    }
}
