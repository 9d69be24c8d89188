//! One process's way to a shared store, and all that can go wrong with it.

use std::{path::Path, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};

use super::World;
use crate::{
    AgentId, MemoryStore, StoreError, StoreErrorKind, Timestamp, WorkerId, async_trait,
    store::{Lease, Mail, Page, Poll, RootEntry, Store, StoreResult, StoredGate, Write},
};

pub const LEASE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug)]
pub enum Outage {
    /// Everything fails at once.
    Away,
    /// Reads work, and writes fail in this way.
    Refuses(StoreErrorKind),
    /// Half of all requests are carried out, and fail all the same.
    LosesAnswers,
    /// Writes wait for a lock, and give up after ten seconds.
    Locked,
    /// Requests time out, and some are carried out long after that.
    Silent,
    /// Nothing happens and nothing fails, as for a process that is stopped.
    Paused,
    /// Only the posting of calls fails. Scenarios use this, and the random simulation does not.
    RefusesPosts,
}

pub const OUTAGES: [Outage; 8] = [
    Outage::Away,
    Outage::Refuses(StoreErrorKind::Full),
    Outage::Refuses(StoreErrorKind::ReadOnly),
    Outage::Refuses(StoreErrorKind::Other),
    Outage::LosesAnswers,
    Outage::Locked,
    Outage::Silent,
    Outage::Paused,
];

#[derive(Clone)]
pub struct Link {
    store: MemoryStore,
    /// The source of the link's random choices. A [steady](Self::steady) link has none.
    world: Option<World>,
    last_outage: Arc<Mutex<Option<TimedOutage>>>,
    traffic: Arc<Mutex<Traffic>>,
}

#[derive(Clone, Copy)]
struct TimedOutage {
    outage: Outage,
    until: Instant,
}

/// What has been asked of a link, from which a test can tell that its situation has arisen.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub clock_reads: usize,
    pub snapshot_reads: usize,
    /// The records in the commits that began during an outage.
    pub records_sent_in_outages: usize,
}

#[derive(PartialEq)]
enum Access {
    Read,
    Write,
    /// A write that puts calls into the mail.
    Post,
}

impl Link {
    pub fn new(store: &MemoryStore, world: &World) -> Self {
        Self { world: Some(world.clone()), ..Self::steady(store) }
    }

    /// A link that leaves nothing to chance. Each request takes a millisecond.
    pub fn steady(store: &MemoryStore) -> Self {
        Self { store: store.clone(), world: None, last_outage: Arc::default(), traffic: Arc::default() }
    }

    pub fn traffic(&self) -> Traffic {
        *self.traffic.lock()
    }

    pub fn break_for(&self, outage: Outage, length: Duration) {
        *self.last_outage.lock() = Some(TimedOutage { outage, until: Instant::now() + length });
    }

    fn current_outage(&self) -> Option<TimedOutage> {
        self.last_outage.lock().filter(|last| Instant::now() < last.until)
    }

    fn below(&self, bound: usize) -> usize {
        self.world.as_ref().map_or(0, |world| world.below(bound))
    }

    async fn pass<T: Send + 'static, F>(&self, access: Access, request: impl FnOnce(MemoryStore) -> F) -> StoreResult<T>
    where
        F: Future<Output = StoreResult<T>> + Send + 'static,
    {
        let request = request(self.store.clone());
        let fail = |kind| Err(StoreError::new(kind, "the simulation says so"));
        sleep(Duration::from_millis(1 + self.below(3) as u64)).await;
        let Some(TimedOutage { outage, until }) = self.current_outage() else {
            return request.await;
        };
        match outage {
            Outage::Away => return fail(StoreErrorKind::Unavailable),
            Outage::Refuses(kind) if access != Access::Read => return fail(kind),
            Outage::LosesAnswers if self.below(2) == 0 => {
                return request.await.and(fail(StoreErrorKind::Unavailable));
            }
            Outage::Locked if access != Access::Read => {
                sleep_until(until.min(Instant::now() + Duration::from_secs(10))).await;
                if Instant::now() < until {
                    return fail(StoreErrorKind::Unavailable);
                }
            }
            Outage::Silent => {
                sleep(LEASE / 4).await;
                let late = self.world.as_ref().map_or(Duration::ZERO, World::time);
                tokio::spawn(async move {
                    sleep(late).await;
                    request.await.is_ok()
                });
                return fail(StoreErrorKind::Unavailable);
            }
            Outage::RefusesPosts if access == Access::Post => return fail(StoreErrorKind::Unavailable),
            Outage::Paused => sleep_until(until).await,
            _ => {}
        }
        request.await
    }
}

#[async_trait]
impl Store for Link {
    fn now(&self) -> Timestamp {
        self.traffic.lock().clock_reads += 1;
        self.store.now()
    }

    fn lease(&self) -> Option<Duration> {
        self.store.lease()
    }

    fn doorbell(&self) -> Option<watch::Receiver<()>> {
        self.store.doorbell()
    }

    fn is_in_process(&self) -> bool {
        false
    }

    fn secrets(&self) -> Vec<String> {
        self.store.secrets()
    }

    fn file(&self) -> Option<&Path> {
        self.store.file()
    }

    fn room(&self) -> Option<u64> {
        self.store.room()
    }

    async fn join(&self) -> StoreResult<WorkerId> {
        self.pass(Access::Write, async move |store| store.join().await).await
    }

    async fn renew(&self, worker: WorkerId) -> StoreResult<bool> {
        self.pass(Access::Write, async move |store| store.renew(worker).await).await
    }

    async fn leave(&self, worker: WorkerId) -> StoreResult<()> {
        self.pass(Access::Write, async move |store| store.leave(worker).await).await
    }

    async fn dead(&self, workers: Vec<WorkerId>) -> StoreResult<Vec<WorkerId>> {
        self.pass(Access::Read, async move |store| store.dead(workers).await).await
    }

    async fn create_root(&self, name: &str) -> StoreResult<AgentId> {
        let name = name.to_owned();
        self.pass(Access::Write, async move |store| store.create_root(&name).await).await
    }

    async fn roots(&self, only: Option<AgentId>) -> StoreResult<Vec<RootEntry>> {
        self.pass(Access::Read, async move |store| store.roots(only).await).await
    }

    async fn claim(&self, root: AgentId, worker: WorkerId) -> StoreResult<Option<Lease>> {
        self.pass(Access::Write, async move |store| store.claim(root, worker).await).await
    }

    async fn release(&self, lease: Lease) -> StoreResult<()> {
        self.pass(Access::Write, async move |store| store.release(lease).await).await
    }

    async fn commit(&self, writes: Vec<Write>) -> StoreResult<Vec<AgentId>> {
        if self.current_outage().is_some() {
            self.traffic.lock().records_sent_in_outages += writes.iter().flat_map(Write::records).count();
        }
        self.pass(Access::Write, async move |store| store.commit(writes).await).await
    }

    async fn pages(&self, root: AgentId, after: u64, limit: usize) -> StoreResult<Vec<Page>> {
        self.pass(Access::Read, async move |store| store.pages(root, after, limit).await).await
    }

    async fn journal(&self, root: AgentId, agent: AgentId, after: u64, limit: usize) -> StoreResult<Vec<Page>> {
        self.pass(Access::Read, async move |store| store.journal(root, agent, after, limit).await).await
    }

    async fn rows_from(&self, root: AgentId, from: AgentId, limit: usize) -> StoreResult<Vec<(AgentId, Vec<u8>)>> {
        self.pass(Access::Read, async move |store| store.rows_from(root, from, limit).await).await
    }

    async fn summaries(&self, only: Option<AgentId>) -> StoreResult<Vec<(AgentId, Vec<u8>)>> {
        self.pass(Access::Read, async move |store| store.summaries(only).await).await
    }

    async fn snapshot(&self, root: AgentId, parts: Vec<u64>) -> StoreResult<Vec<(u64, Vec<u8>)>> {
        self.traffic.lock().snapshot_reads += 1;
        self.pass(Access::Read, async move |store| store.snapshot(root, parts).await).await
    }

    async fn search(&self, digits: &str, limit: usize) -> StoreResult<Vec<(AgentId, AgentId)>> {
        let digits = digits.to_owned();
        self.pass(Access::Read, async move |store| store.search(&digits, limit).await).await
    }

    async fn post(&self, from: WorkerId, calls: Vec<(AgentId, Vec<u8>)>) -> StoreResult<()> {
        self.pass(Access::Post, async move |store| store.post(from, calls).await).await
    }

    async fn poll(&self, poll: Poll) -> StoreResult<Mail> {
        self.pass(Access::Write, async move |store| store.poll(poll).await).await
    }

    async fn remove(&self, root: AgentId, position: u64) -> StoreResult<bool> {
        self.pass(Access::Write, async move |store| store.remove(root, position).await).await
    }

    async fn compact(&self) -> StoreResult<()> {
        self.pass(Access::Write, async move |store| store.compact().await).await
    }

    async fn gate(&self, name: &str) -> StoreResult<Option<StoredGate>> {
        let name = name.to_owned();
        self.pass(Access::Read, async move |store| store.gate(&name).await).await
    }

    async fn swap_gate(&self, name: &str, version: u64, body: Vec<u8>) -> StoreResult<bool> {
        let name = name.to_owned();
        self.pass(Access::Write, async move |store| store.swap_gate(&name, version, body).await).await
    }
}
