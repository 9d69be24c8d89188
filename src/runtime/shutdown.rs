//! The two ways in which a Runtime ends, and what ties them to ractor's stop and kill and to its last handle.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use futures_util::future::try_join_all;
use ractor::{ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::time::timeout;

use super::context::Context;
use crate::{
    Limit, Result, StoreError, StoreErrorKind,
    lifecycle::Command,
    session::{TreeHandle, TreeMessage},
};

/// How long a shutdown waits for a store that does not answer.
const STORE_PATIENCE: Duration = Duration::from_secs(10);

/// The Runtime's actor.
pub(super) struct Supervisor {
    pub context: Arc<Context>,
}

#[ractor::actor(message = ())]
impl Supervisor {
    /// A Manager's death is its tree's to deal with.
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

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.context.halt();
    }
}

/// Shared by the host's handles on a Runtime that nobody else supervises.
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

/// Only the first call does anything. The others wait for it.
pub(super) async fn gracefully(context: Arc<Context>, drain: Duration) -> Result<()> {
    let shut_down = async {
        if context.stopped.is_cancelled() {
            return Ok(());
        }
        let drained = context.stopped.run_until_cancelled(drain_turns(&context, drain)).await.unwrap_or(Ok(()));
        context.stop_tasks();
        let left = patiently(async { Ok(context.store().leave(context.worker()).await?) }).await;
        drained.and(left)
    };
    context.shutdown.get_or_init(|| shut_down).await.clone()
}

async fn drain_turns(context: &Context, drain: Duration) -> Result<()> {
    context.is_draining.store(true, SeqCst);
    // Starts that were decided before are still on their way.
    let _ = patiently(all_committed(context)).await;
    let _ = timeout(drain, context.idle()).await;

    let mut cut_short: Vec<TreeHandle> = Vec::new();
    // The second pass is for turns that an offer brought in during the first.
    for _ in 0..2 {
        let earlier = cut_short.len();
        for tree in context.living_trees() {
            if tree.ask(TreeMessage::Shutdown).await? {
                cut_short.push(tree);
            }
        }
        if earlier == 0 || cut_short.len() > earlier {
            let _ = timeout(grace(context).saturating_add(Duration::from_secs(1)), context.idle()).await;
        }
    }

    let recover = Command::Recover { dead: vec![context.worker()], crashed: false, detach_queued: false };
    patiently(try_join_all(cut_short.iter().map(|tree| tree.call(recover.clone())))).await?;
    patiently(all_committed(context)).await
}

async fn all_committed(context: &Context) -> Result<()> {
    try_join_all(context.living_trees().iter().map(|tree| tree.ask(TreeMessage::WhenCommitted))).await.map(drop)
}

async fn patiently<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = || StoreError::new(StoreErrorKind::Unavailable, "it did not answer during the shutdown");
    timeout(STORE_PATIENCE, work).await.unwrap_or_else(|_| Err(late().into()))
}
