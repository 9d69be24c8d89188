//! Taking a tree, keeping its timers, letting it go, and getting it back after a failed commit.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep};

use super::{
    shared::Role,
    tree::{Asker, Batch, Inner, Owned, Tree},
};
use crate::{
    Error, Result, Status, StoreErrorKind, WorkerId,
    lifecycle::{
        TreeState,
        command::{Command, Effect, Exit},
        waiters::Waiters,
    },
    store::{Lease, read},
};

/// How long to believe that another worker has a tree, before trying to claim it again.
const ELSEWHERE: Duration = Duration::from_millis(500);
/// How long a worker keeps an idle tree of a shared store, in case its caller has more to say.
const LINGER: Duration = Duration::from_millis(200);
/// How often an owner checks on the other workers that it depends on.
const ROLL_CALL: Duration = Duration::from_millis(500);
/// The wall clock can jump, so a long sleep is taken in parts.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

/// The pauses between tries of something that the store keeps refusing.
pub(super) fn backoff() -> impl Iterator<Item = Duration> {
    std::iter::successors(Some(Duration::from_millis(10)), |pause| Some(Duration::from_secs(1).min(*pause * 2)))
}

impl Tree {
    /// Becomes the tree's owner, and recovers it. False if another live worker has it.
    pub async fn acquire(self: &Arc<Self>, detach_queued: bool) -> Result<bool> {
        self.shared.spawn(self.clone().take_over(detach_queued)).await
    }

    /// Boxed, since the tasks that it starts may come back here.
    fn take_over(self: Arc<Self>, detach_queued: bool) -> BoxFuture<'static, Result<bool>> {
        Box::pin(async move {
            let _changing = self.changing_hands.lock().await;
            self.shared.check_running()?;
            if self.inner.lock().owned.is_some() {
                return Ok(true);
            }
            let store = &*self.shared.store;
            let Some(lease) = store.claim(self.root, self.shared.worker()).await? else {
                self.note_elsewhere();
                return Ok(false);
            };
            let parked = self.inner.lock().parked.take();
            let load = async {
                let state = read::catch_up(store, self.root, parked.unwrap_or_default()).await?;
                let others: Vec<WorkerId> = workers_of(&state).filter(|&worker| worker != lease.worker).collect();
                let dead = if others.is_empty() { others } else { store.dead(others).await? };
                self.install(lease, state, Command::Recover { dead, crashed: true, detach_queued })
            };
            let loaded = load.await;
            if loaded.is_err() {
                let _ = store.release(lease).await;
            }
            loaded.map(|()| true)
        })
    }

    pub fn note_elsewhere(&self) {
        let mut inner = self.inner.lock();
        inner.elsewhere_until = inner.owned.is_none().then(|| Instant::now() + ELSEWHERE);
    }

    fn install(self: &Arc<Self>, lease: Lease, state: TreeState, recover: Command) -> Result<()> {
        let mut inner = self.inner.lock();
        self.shared.check_running()?;
        if lease.worker != self.shared.worker() {
            return Err(super::lease::lost());
        }
        for order in std::mem::take(&mut inner.unsure) {
            match state.holder(order.run).map(|agent| &state[agent]) {
                Some(agent) if agent.run.as_ref().is_none_or(|run| run.worker != lease.worker) => {}
                Some(agent) if agent.status == Status::Running => self.start_turn(order, None),
                Some(_) => self.shared.background(self.clone().report(order.run, Exit::Lost, None)),
                None => {}
            }
        }
        let stopping = state.runs.iter().filter(|&&agent| state[agent].status != Status::Running);
        stopping.filter_map(|&agent| state.run_id(agent)).for_each(|run| self.stop_turn(run));

        let epoch = self.shared.next();
        inner.elsewhere_until = None;
        let setback = inner.trouble.take().map(|error| (error, Instant::now()));
        inner.owned = Some(Box::new(Owned {
            lease,
            epoch,
            durable: state.position,
            state,
            waiters: Waiters::default(),
            callers: Default::default(),
            open: Batch::default(),
            in_flight: Default::default(),
            setback,
            alarm: None,
            is_hungry: false,
        }));
        if self.shared.role == Role::Worker {
            let _ = self.submit_locked(&mut inner, recover, None);
        }
        self.shared.background(self.clone().keep(epoch));
        self.shared.courier.look_for_mail();
        Ok(())
    }

    /// Drops all that was decided and is not known to be durable, and fails its callers. The tree is then reloaded.
    pub fn lose(self: &Arc<Self>, inner: &mut Inner, error: Error) {
        let Some(owned) = inner.owned.take() else { return };
        tracing::warn!(root = %self.root, %error, "reloading a tree");
        for asker in owned.callers.into_values() {
            match asker {
                Asker::Local(caller) => drop(caller.send(Err(error.clone()))),
                Asker::Exiting(turn, exit) => self.report_and_dismiss(turn, exit, None),
                Asker::Remote(_) => {}
            }
        }
        inner.trouble = Some(error);
        self.stirred.notify_waiters();
        self.shared.background(self.clone().retake());
    }

    /// Remembers the turns that a failed commit would have started here.
    pub fn doubt(inner: &mut Inner, effects: Vec<Effect>) {
        inner.unsure.extend(effects.into_iter().filter_map(|effect| match effect {
            Effect::Start(_, order) => Some(*order),
            _ => None,
        }));
    }

    async fn retake(self: Arc<Self>) {
        for pause in backoff() {
            sleep(pause).await;
            match self.acquire(false).await {
                Err(Error::Store(error)) if error.kind() != StoreErrorKind::NotFound => {}
                _ => return,
            }
        }
    }

    /// Fires the tree's timers and checks on other workers, until the tree is lost or can be released.
    async fn keep(self: Arc<Self>, epoch: u64) {
        let mut idle_since: Option<Instant> = None;
        let mut roll_call = Instant::now() + ROLL_CALL;
        loop {
            let stirred = self.stirred.notified();
            let Some(watch) = self.tick(epoch) else { return };
            idle_since = watch.may_release.then(|| idle_since.unwrap_or_else(Instant::now));
            let lingers = self.shared.is_clustered() && self.shared.role == Role::Worker;
            let linger =
                idle_since.map(|since| if lingers { LINGER.saturating_sub(since.elapsed()) } else { Duration::ZERO });
            if linger == Some(Duration::ZERO) && self.release(epoch).await {
                return;
            }
            let depends_on_others = self.shared.is_clustered() || !watch.others.is_empty();
            if Instant::now() >= roll_call {
                roll_call = Instant::now() + ROLL_CALL;
                self.shared.background(self.clone().call_roll(watch.others));
            }
            let pauses = [watch.next_timer, linger, depends_on_others.then_some(ROLL_CALL)];
            tokio::select! {
                biased;
                () = stirred => {}
                () = sleep(pauses.into_iter().flatten().fold(LONGEST_SLEEP, Duration::min)) => {}
            }
        }
    }

    fn tick(self: &Arc<Self>, epoch: u64) -> Option<Watch> {
        let mut inner = self.inner.lock();
        let now = self.shared.store.now();
        let is_worker = self.shared.role == Role::Worker;
        if is_worker && inner.owned_in(epoch)?.next_timer().is_some_and(|next| next <= now) {
            let _ = self.submit_locked(&mut inner, Command::Tick, None);
        }
        let may_release = self.may_release(&inner);
        let owned = inner.owned_in(epoch)?;
        owned.alarm = owned.next_timer().filter(|_| is_worker);
        let callers = owned.callers.values().filter_map(Asker::worker);
        let others =
            workers_of(&owned.state).chain(callers).filter(|&worker| is_worker && worker != owned.lease.worker);
        Some(Watch { next_timer: owned.alarm.map(|next| next.since(now)), may_release, others: others.collect() })
    }

    fn may_release(&self, inner: &Inner) -> bool {
        inner.owned.as_ref().filter(|_| inner.claimants == 0).is_some_and(|owned| match self.shared.role {
            Role::Operator => owned.is_committed() && owned.callers.is_empty(),
            Role::Worker if self.shared.is_clustered() => owned.is_idle() && inner.openings == 0,
            // Nobody else would come for its timers or its queue.
            Role::Worker => owned.is_idle() && inner.holds == 0 && owned.next_timer().is_none() && !owned.is_hungry,
        })
    }

    async fn release(self: &Arc<Self>, epoch: u64) -> bool {
        let _changing = self.changing_hands.lock().await;
        let lease = {
            let mut inner = self.inner.lock();
            let may_release = self.may_release(&inner);
            let Some(owned) = inner.owned.take_if(|owned| may_release && owned.epoch == epoch) else { return false };
            inner.parked = Some(owned.state);
            owned.lease
        };
        if self.shared.store.release(lease).await.is_err() {
            // The store may still name us as the owner, so we must go on being it.
            self.shared.background(self.clone().retake());
        }
        true
    }

    /// Deals with the turns and the calls of those of `others` that have died.
    async fn call_roll(self: Arc<Self>, others: BTreeSet<WorkerId>) {
        if others.is_empty() {
            return;
        }
        let dead = self.shared.store.dead(others.into_iter().collect()).await.unwrap_or_default();
        let mut inner = self.inner.lock();
        let Some(owned) = inner.owned.as_ref().filter(|_| !dead.is_empty()) else { return };
        let unheard =
            owned.callers.iter().filter(|(_, asker)| asker.worker().is_some_and(|worker| dead.contains(&worker)));
        let mut commands: Vec<Command> = unheard.map(|(call, _)| Command::Abandon(call.0)).collect();
        commands.push(Command::Recover { dead, crashed: true, detach_queued: false });
        for command in commands {
            let _ = self.submit_locked(&mut inner, command, None);
        }
    }
}

/// What the timer task needs to know before it sleeps.
struct Watch {
    next_timer: Option<Duration>,
    may_release: bool,
    others: BTreeSet<WorkerId>,
}

impl Inner {
    pub fn owned_in(&mut self, epoch: u64) -> Option<&mut Owned> {
        self.owned.as_deref_mut().filter(|owned| owned.epoch == epoch)
    }
}

impl Asker {
    fn worker(&self) -> Option<WorkerId> {
        match self {
            Self::Local(_) | Self::Exiting(..) => None,
            Self::Remote(call) => Some(call.from),
        }
    }
}

fn workers_of(state: &TreeState) -> impl Iterator<Item = WorkerId> {
    state.runs.iter().filter_map(|&agent| Some(state[agent].run.as_ref()?.worker))
}
