//! How a Runtime ends. Stopping its actor shuts it down gracefully. Killing its actor, or dropping its last handle,
//! halts it as a crash would.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use futures_util::future::try_join_all;
use ractor::{ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::time::timeout;

use crate::{
    Error, Limit, Result, StoreError, StoreErrorKind,
    lifecycle::Command,
    runtime::shared::Context,
    session::{TreeHandle, TreeMessage},
};

/// How long a shutdown waits for a store that does not answer.
const STORE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long after the grace period a shutdown waits for killed turns to be reported.
const KILL_MARGIN: Duration = Duration::from_secs(1);

/// The actor under which all Managers are linked.
pub(super) struct RuntimeActor {
    pub context: Arc<Context>,
}

#[ractor::actor(message = ())]
impl RuntimeActor {
    /// Ignores the death of a Manager, since its tree deals with that.
    async fn handle_supervisor_evt(
        &self,
        _myself: ActorRef<()>,
        _event: SupervisionEvent,
        _state: &mut (),
    ) -> Result<(), ActorProcessingErr> {
        Ok(())
    }

    async fn post_stop(&self, _myself: ActorRef<()>, _state: &mut ()) -> Result<(), ActorProcessingErr> {
        let _ = gracefully(self.context.clone(), grace(&self.context)).await;
        Ok(())
    }
}

impl Drop for RuntimeActor {
    fn drop(&mut self) {
        self.context.halt();
    }
}

/// The host's handles share this guard if nobody else supervises the Runtime. Dropping the last one halts the Runtime.
pub(super) struct HaltOnDrop {
    pub context: Arc<Context>,
}

impl Drop for HaltOnDrop {
    fn drop(&mut self) {
        self.context.halt();
    }
}

pub(super) fn grace(context: &Context) -> Duration {
    Duration::from_millis(context.common.limits.get(Limit::GraceMs))
}

/// Drains the turns, ends the tasks and leaves the store. Only the first call does so, and the others wait for it.
pub(super) async fn gracefully(context: Arc<Context>, drain: Duration) -> Result<()> {
    let shut_down = async {
        if context.stopped.is_cancelled() {
            return Ok(());
        }
        let drained = context.stopped.run_until_cancelled(drain_turns(&context, drain)).await.unwrap_or(Ok(()));
        context.stop_tasks();
        let leave = async { context.store().leave(context.worker()).await.map_err(Error::from) };
        let left = with_store_timeout(leave).await;
        drained.and(left)
    };
    context.shutdown_result.get_or_init(|| shut_down).await.clone()
}

async fn drain_turns(context: &Context, drain: Duration) -> Result<()> {
    context.is_draining.store(true, SeqCst);
    // Starts that were decided before are still on their way.
    let _ = with_store_timeout(all_committed(context)).await;
    let _ = timeout(drain, context.idle()).await;

    let mut cut_short: Vec<TreeHandle> = Vec::new();
    // The second pass is for turns that an offer brought in during the first.
    for _ in 0..2 {
        let cut_short_before = cut_short.len();
        for tree in context.living_trees() {
            let had_running_turns = tree.ask(TreeMessage::Shutdown).await?;
            if had_running_turns {
                cut_short.push(tree);
            }
        }
        let has_stopped_more = cut_short.len() > cut_short_before;
        if cut_short_before == 0 || has_stopped_more {
            let _ = timeout(grace(context).saturating_add(KILL_MARGIN), context.idle()).await;
        }
    }

    let recover = Command::Recover { dead: vec![context.worker()], crashed: false, detach_queued: false };
    with_store_timeout(try_join_all(cut_short.iter().map(|tree| tree.call(recover.clone())))).await?;
    with_store_timeout(all_committed(context)).await
}

async fn all_committed(context: &Context) -> Result<()> {
    let trees = context.living_trees();
    try_join_all(trees.iter().map(|tree| tree.ask(TreeMessage::WhenCommitted))).await?;
    Ok(())
}

async fn with_store_timeout<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = || StoreError::new(StoreErrorKind::Unavailable, "it did not answer during the shutdown");
    timeout(STORE_TIMEOUT, work).await.unwrap_or_else(|_| Err(late().into()))
}
