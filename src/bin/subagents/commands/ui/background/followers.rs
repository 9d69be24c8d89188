//! Keeping something that is slow to read up to date, once for all the pages that show it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use subagents::{AgentId, observe::Observer, store::RootEntry};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use crate::Failure;

/// After a reading, a follower pauses this many times as long as that took.
const PAUSE_FACTOR: u32 = 3;
/// A follower outlasts its last page by this long, so that the next page of the same tree finds it.
const LINGER: Duration = Duration::from_secs(10);

/// Something that can be read of an agent, and that may change even when the store does not.
pub trait Source: Send + Sync + 'static {
    type Value: PartialEq + Send + Sync;

    /// The least time between two readings.
    const PAUSE: Duration;
    /// How long a page waits for the first reading, before it is shown without.
    const FIRST_WAIT: Duration;

    /// How long a reading holds while the tree does not change.
    fn lifetime(root: &RootEntry) -> Duration;

    fn read(&self, observer: &Observer, id: AgentId) -> impl Future<Output = Result<Self::Value, Failure>> + Send;
}

#[derive(PartialEq)]
pub enum Reading<T> {
    NotYet,
    Failed(String),
    Read(Arc<T>),
}

impl<T> Reading<T> {
    pub fn value(&self) -> Option<&T> {
        if let Self::Read(value) = self { Some(value) } else { None }
    }
}

impl<T> Clone for Reading<T> {
    fn clone(&self) -> Self {
        match self {
            Self::NotYet => Self::NotYet,
            Self::Failed(why) => Self::Failed(why.clone()),
            Self::Read(value) => Self::Read(value.clone()),
        }
    }
}

/// A task for each agent of which some page shows the source.
pub struct Followers<S: Source> {
    observer: Observer,
    source: S,
    by_agent: Mutex<HashMap<AgentId, Arc<Follower<S::Value>>>>,
}

struct Follower<T> {
    latest: watch::Sender<Reading<T>>,
    /// It is held during a reading, so that an older reading never replaces a newer one.
    turn_to_read: tokio::sync::Mutex<()>,
}

impl<S: Source> Followers<S> {
    pub fn new(observer: &Observer, source: S) -> Arc<Self> {
        Arc::new(Self { observer: observer.clone(), source, by_agent: Mutex::default() })
    }

    fn subscribe(self: &Arc<Self>, id: AgentId) -> watch::Receiver<Reading<S::Value>> {
        let mut by_agent = self.by_agent.lock();
        if let Some(follower) = by_agent.get(&id) {
            return follower.latest.subscribe();
        }
        let (latest, receiver) = watch::channel(Reading::NotYet);
        let follower = Arc::new(Follower { latest, turn_to_read: tokio::sync::Mutex::default() });
        by_agent.insert(id, follower.clone());
        tokio::spawn(self.clone().follow(id, follower));
        receiver
    }

    async fn follow(self: Arc<Self>, id: AgentId, follower: Arc<Follower<S::Value>>) {
        let mut root: Option<RootEntry> = None;
        let mut read_at = Instant::now();
        let mut wanted_at = Instant::now();
        while self.is_wanted(id, &follower, &mut wanted_at) {
            let started = Instant::now();
            // A root is found faster than an agent below it.
            let root_now = self.observer.root_of(root.as_ref().map_or(id, |root| root.id)).await.ok();
            let is_old = root_now.as_ref().is_none_or(|root| read_at.elapsed() >= S::lifetime(root));
            if is_old || root_now != root {
                self.read_now(id).await;
                root = root_now;
                read_at = Instant::now();
            }
            sleep(S::PAUSE.max(started.elapsed() * PAUSE_FACTOR)).await;
        }
    }

    /// Brings the agent's reading up to date, if any page shows it.
    pub async fn read_now(&self, id: AgentId) {
        let Some(follower) = self.by_agent.lock().get(&id).cloned() else { return };
        let _turn = follower.turn_to_read.lock().await;
        let reading = match self.source.read(&self.observer, id).await {
            Ok(value) => Reading::Read(Arc::new(value)),
            Err(error) => Reading::Failed(error.to_string()),
        };
        if *follower.latest.borrow() != reading {
            follower.latest.send_replace(reading);
        }
    }

    /// A follower that is not wanted is taken off the list, under the same lock that a new subscriber takes.
    fn is_wanted(&self, id: AgentId, follower: &Follower<S::Value>, wanted_at: &mut Instant) -> bool {
        let mut by_agent = self.by_agent.lock();
        if !follower.latest.is_closed() {
            *wanted_at = Instant::now();
        } else if wanted_at.elapsed() >= LINGER {
            by_agent.remove(&id);
            return false;
        }
        true
    }
}

/// What one view has asked of a source.
pub struct Subscriptions<S: Source> {
    followers: Arc<Followers<S>>,
    by_agent: HashMap<AgentId, watch::Receiver<Reading<S::Value>>>,
}

impl<S: Source> Subscriptions<S> {
    pub fn to(followers: &Arc<Followers<S>>) -> Self {
        Self { followers: followers.clone(), by_agent: HashMap::new() }
    }

    pub async fn latest(&mut self, id: AgentId) -> Reading<S::Value> {
        let is_new = !self.by_agent.contains_key(&id);
        let receiver = self.by_agent.entry(id).or_insert_with(|| self.followers.subscribe(id));
        if is_new {
            let _ = timeout(S::FIRST_WAIT, receiver.wait_for(|reading| *reading != Reading::NotYet)).await;
        }
        receiver.borrow_and_update().clone()
    }

    /// Reads the source now, however long that takes.
    pub async fn fresh(&mut self, id: AgentId) -> Reading<S::Value> {
        self.latest(id).await;
        self.followers.read_now(id).await;
        self.latest(id).await
    }

    /// Whether anything has changed since it was last asked for.
    pub fn has_news(&self) -> bool {
        self.by_agent.values().any(|receiver| receiver.has_changed().unwrap_or(false))
    }
}
