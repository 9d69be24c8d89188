//! A store that fails on cue.

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::sync::watch;

use crate::{
    AgentId, StoreError, StoreErrorKind, Timestamp, WorkerId,
    store::{Lease, Mail, Page, Poll, RootEntry, Store, StoreResult, StoredGate, Write},
};

/// What a [`FaultyStore`] does to a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Writes nothing, and fails with this kind of error.
    Refuse(StoreErrorKind),
    /// Writes everything, and fails all the same, as when a connection drops.
    LoseAnswer,
    /// Takes this much longer.
    Delay(Duration),
    /// Waits, before it writes, for [`mend`](FaultyStore::mend). Kill the runtime then, for a crash at this commit.
    Stall,
    /// Like `Stall`, but after it has written: the crash comes between a commit and its effects.
    StallAnswer,
}

#[derive(Debug, Default)]
struct FaultPlan {
    commits: u64,
    journal_reads: u64,
    /// The fault for a commit, by the number of commits before it.
    cues: BTreeMap<u64, Fault>,
    always: Option<Fault>,
    is_stalled: bool,
}

/// Wraps a store, counts what is asked of it, and spoils the commits that a test chooses. Clones share one plan.
#[derive(Clone)]
pub struct FaultyStore {
    inner: Arc<dyn Store>,
    plan: watch::Sender<FaultPlan>,
}

impl fmt::Debug for FaultyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FaultyStore").field("plan", &*self.plan.borrow()).finish_non_exhaustive()
    }
}

impl FaultyStore {
    /// A store that so far behaves like `inner`.
    pub fn new(inner: impl Store) -> Self {
        Self { inner: Arc::new(inner), plan: watch::Sender::default() }
    }

    /// Lets `skip` more commits pass, and spoils the one after them.
    pub fn cue(&self, skip: u64, fault: Fault) {
        self.plan.send_modify(|plan| {
            let commits_before = plan.commits.saturating_add(skip);
            plan.cues.insert(commits_before, fault);
        });
    }

    /// Spoils every commit until [`mend`](Self::mend).
    pub fn always(&self, fault: Fault) {
        self.plan.send_modify(|plan| plan.always = Some(fault));
    }

    /// Drops every cue, and lets a stalled commit go on.
    pub fn mend(&self) {
        self.plan.send_modify(|plan| {
            plan.cues.clear();
            plan.always = None;
            plan.is_stalled = false;
        });
    }

    /// Completes once a commit has stalled. Cancel safe.
    pub async fn stalled(&self) {
        let _ = self.plan.subscribe().wait_for(|plan| plan.is_stalled).await;
    }

    /// How many commits have been tried.
    pub fn commits(&self) -> u64 {
        self.plan.borrow().commits
    }

    /// How many times a history or a journal has been read.
    pub fn journal_reads(&self) -> u64 {
        self.plan.borrow().journal_reads
    }

    /// Counts a commit, and gives the fault that is planned for it.
    fn begin_commit(&self) -> Option<Fault> {
        let mut fault = None;
        self.plan.send_modify(|plan| {
            fault = plan.cues.remove(&plan.commits).or(plan.always);
            plan.commits += 1;
            if matches!(fault, Some(Fault::Stall | Fault::StallAnswer)) {
                plan.is_stalled = true;
            }
        });
        fault
    }

    async fn wait_until_mended(&self) {
        // This fails only once the sender is dropped, and `self` holds the sender.
        let _ = self.plan.subscribe().wait_for(|plan| !plan.is_stalled).await;
    }
}

#[async_trait]
impl Store for FaultyStore {
    async fn commit(&self, writes: Vec<Write>) -> StoreResult<Vec<AgentId>> {
        match self.begin_commit() {
            None => self.inner.commit(writes).await,
            Some(Fault::Refuse(kind)) => Err(StoreError::new(kind, "the test refused this commit")),
            Some(Fault::LoseAnswer) => {
                self.inner.commit(writes).await?;
                Err(StoreError::new(StoreErrorKind::Unavailable, "the test lost this commit's answer"))
            }
            Some(Fault::Delay(time)) => {
                tokio::time::sleep(time).await;
                self.inner.commit(writes).await
            }
            Some(Fault::Stall) => {
                self.wait_until_mended().await;
                self.inner.commit(writes).await
            }
            Some(Fault::StallAnswer) => {
                let answer = self.inner.commit(writes).await;
                self.wait_until_mended().await;
                answer
            }
        }
    }

    async fn pages(&self, root: AgentId, after: u64, limit: usize) -> StoreResult<Vec<Page>> {
        self.plan.send_modify(|plan| plan.journal_reads += 1);
        self.inner.pages(root, after, limit).await
    }

    async fn journal(&self, root: AgentId, agent: AgentId, after: u64, limit: usize) -> StoreResult<Vec<Page>> {
        self.plan.send_modify(|plan| plan.journal_reads += 1);
        self.inner.journal(root, agent, after, limit).await
    }

    fn now(&self) -> Timestamp {
        self.inner.now()
    }

    fn lease(&self) -> Option<Duration> {
        self.inner.lease()
    }

    fn file(&self) -> Option<&std::path::Path> {
        self.inner.file()
    }

    fn room(&self) -> Option<u64> {
        self.inner.room()
    }

    fn is_in_process(&self) -> bool {
        self.inner.is_in_process()
    }

    fn secrets(&self) -> Vec<String> {
        self.inner.secrets()
    }

    fn doorbell(&self) -> Option<watch::Receiver<()>> {
        self.inner.doorbell()
    }

    async fn join(&self) -> StoreResult<WorkerId> {
        self.inner.join().await
    }

    async fn renew(&self, worker: WorkerId) -> StoreResult<bool> {
        self.inner.renew(worker).await
    }

    async fn leave(&self, worker: WorkerId) -> StoreResult<()> {
        self.inner.leave(worker).await
    }

    async fn dead(&self, workers: Vec<WorkerId>) -> StoreResult<Vec<WorkerId>> {
        self.inner.dead(workers).await
    }

    async fn create_root(&self, name: &str) -> StoreResult<AgentId> {
        self.inner.create_root(name).await
    }

    async fn roots(&self, only: Option<AgentId>) -> StoreResult<Vec<RootEntry>> {
        self.inner.roots(only).await
    }

    async fn claim(&self, root: AgentId, worker: WorkerId) -> StoreResult<Option<Lease>> {
        self.inner.claim(root, worker).await
    }

    async fn release(&self, lease: Lease) -> StoreResult<()> {
        self.inner.release(lease).await
    }

    async fn rows_from(&self, root: AgentId, from: AgentId, limit: usize) -> StoreResult<Vec<(AgentId, Vec<u8>)>> {
        self.inner.rows_from(root, from, limit).await
    }

    async fn summaries(&self, only: Option<AgentId>) -> StoreResult<Vec<(AgentId, Vec<u8>)>> {
        self.inner.summaries(only).await
    }

    async fn snapshot(&self, root: AgentId, parts: Vec<u64>) -> StoreResult<Vec<(u64, Vec<u8>)>> {
        self.inner.snapshot(root, parts).await
    }

    async fn search(&self, digits: &str, limit: usize) -> StoreResult<Vec<(AgentId, AgentId)>> {
        self.inner.search(digits, limit).await
    }

    async fn post(&self, from: WorkerId, calls: Vec<(AgentId, Vec<u8>)>) -> StoreResult<()> {
        self.inner.post(from, calls).await
    }

    async fn poll(&self, poll: Poll) -> StoreResult<Mail> {
        self.inner.poll(poll).await
    }

    async fn remove(&self, root: AgentId, position: u64) -> StoreResult<bool> {
        self.inner.remove(root, position).await
    }

    async fn compact(&self) -> StoreResult<()> {
        self.inner.compact().await
    }

    async fn gate(&self, name: &str) -> StoreResult<Option<StoredGate>> {
        self.inner.gate(name).await
    }

    async fn swap_gate(&self, name: &str, version: u64, body: Vec<u8>) -> StoreResult<bool> {
        self.inner.swap_gate(name, version, body).await
    }
}
