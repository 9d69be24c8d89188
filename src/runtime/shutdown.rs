//! The two ways in which a Runtime ends, and the actor that ties them to ractor's stop and kill.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use futures_util::future::try_join_all;
use ractor::{ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::time::timeout;

use super::{shared::Shared, tree::Tree};
use crate::{Error, Limit, Result, StoreError, StoreErrorKind, lifecycle::command::Command};

/// How long a shutdown waits for a store that does not answer.
const STORE_PATIENCE: Duration = Duration::from_secs(10);

/// The Runtime's actor.
pub(super) struct Supervisor(pub Arc<Shared>);

#[ractor::actor(message = ())]
impl Supervisor {
    /// A Manager's own drop sees to its turns, and the next turn starts its successor.
    async fn handle_supervisor_evt(
        &self,
        _myself: ActorRef<()>,
        _event: SupervisionEvent,
        _state: &mut (),
    ) -> Result<(), ActorProcessingErr> {
        Ok(())
    }

    async fn post_stop(&self, _myself: ActorRef<()>, _state: &mut ()) -> Result<(), ActorProcessingErr> {
        let _ = gracefully(self.0.clone(), Duration::from_millis(self.0.default_limit(Limit::GraceMs))).await;
        Ok(())
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        halt(&self.0);
    }
}

pub(super) async fn gracefully(shared: Arc<Shared>, drain: Duration) -> Result<()> {
    let shut_down = async {
        if shared.stopped.is_cancelled() {
            return Ok(());
        }
        let drained = shared.stopped.run_until_cancelled(drain_turns(&shared, drain)).await.unwrap_or(Ok(()));
        stop_tasks(&shared);
        drained.and(patiently(async { Ok(shared.store.leave(shared.worker()).await?) }).await)
    };
    shared.shutdown.get_or_init(|| shut_down).await.clone()
}

async fn patiently<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = || StoreError::new(StoreErrorKind::Unavailable, "it did not answer during the shutdown");
    timeout(STORE_PATIENCE, work).await.unwrap_or_else(|_| Err(late().into()))
}

async fn drain_turns(shared: &Arc<Shared>, drain: Duration) -> Result<()> {
    shared.draining.store(true, SeqCst);
    let mut live = shared.live_turns.subscribe();
    // Starts that were decided, or claimed from other workers, are still on their way.
    let _ = patiently(flush(shared)).await;
    let drained = async {
        while shared.slots.used() > 0 || *live.borrow() > 0 {
            let _ = live.wait_for(|&turns| turns == 0).await;
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let _ = timeout(drain, drained).await;

    let cut_short: Vec<Arc<Tree>> = shared.trees().into_iter().filter(|tree| tree.disown_turns(false)).collect();
    let grace = Duration::from_millis(shared.default_limit(Limit::GraceMs));
    let _ = timeout(grace + Duration::from_secs(1), live.wait_for(|&turns| turns == 0)).await;
    let recover = Command::Recover { dead: vec![shared.worker()], crashed: false, detach_queued: false };
    patiently(try_join_all(cut_short.iter().map(|tree| tree.call(recover.clone())))).await?;
    patiently(flush(shared)).await
}

/// Waits until all that has been decided is durable.
async fn flush(shared: &Shared) -> Result<()> {
    let trees = shared.trees();
    let busy = trees.iter().filter(|tree| tree.inner.lock().owned.as_ref().is_some_and(|owned| !owned.is_committed()));
    // No call has this id, so the command decides nothing, and is answered after the commits before it.
    try_join_all(busy.map(|tree| tree.call(Command::Abandon(0)))).await.map(drop)
}

/// Stops at once, as a crash would, except that the trees are freed without the process having to end.
pub(super) fn halt(shared: &Arc<Shared>) {
    if stop_tasks(shared) {
        let (store, worker) = (shared.store.clone(), shared.worker());
        shared.handle.spawn(async move { store.leave(worker).await });
        shared.actor.get().inspect(|actor| actor.kill());
    }
}

/// False if they had stopped already.
fn stop_tasks(shared: &Shared) -> bool {
    let was_running = !shared.stopped.is_cancelled();
    shared.draining.store(true, SeqCst);
    shared.stopped.cancel();
    shared.courier.fail_all(&Error::Stopped);
    for tree in shared.trees() {
        drop(tree.inner.lock().owned.take());
        tree.disown_turns(true);
        drop(std::mem::take(&mut *tree.crew.lock()));
    }
    drop(shared.committer.take());
    was_running
}
