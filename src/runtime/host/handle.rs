//! The host's handle on a running Runtime.

use std::{fmt, sync::Arc, time::Duration};

use ractor::ActorCell;

use super::{
    root::{self, Root},
    shutdown::{self, HaltOnDrop},
};
use crate::{AgentSpec, Gate, Result, Session, WorkerId, observe::Observer, runtime::shared::Context, store::gates};

/// The supervisor of the Managers, and the registry of agent types.
///
/// Clones share one runtime. Dropping the last clone and the last root [`Session`] stops it as a crash would, unless
/// it is linked under a host's supervisor. [`shutdown`](Self::shutdown) is the graceful way.
#[derive(Clone)]
pub struct Runtime {
    pub(super) context: Arc<Context>,
    /// This is `None` under a host's supervisor, which then decides when the runtime ends.
    pub(super) halt_on_drop: Option<Arc<HaltOnDrop>>,
    pub(super) actor: ActorCell,
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime").field("worker", &self.worker()).finish_non_exhaustive()
    }
}

impl Runtime {
    /// Creates the root of this name, or recovers it with its whole tree, and gives its Session.
    ///
    /// Dropping the future does not stop the opening.
    ///
    /// # Errors
    /// [`Owned`](crate::Error::Owned) if another process has the root and the store does not share trees,
    /// [`Damaged`](crate::Error::Damaged) if its history cannot be read, or an error of the store.
    pub async fn session(&self, root: impl Into<Root>) -> Result<Session> {
        let opening = root::open(self.context.clone(), root.into(), self.halt_on_drop.clone());
        self.context.run_to_completion(opening).await
    }

    /// The registered agent types, by name.
    pub fn agent_types(&self) -> impl Iterator<Item = &AgentSpec> {
        self.context.common.types.values().map(|pinned| &*pinned.spec)
    }

    /// Defines a gate, or changes its limits, for all who use the store. Turns that wait at the gate follow the new limits
    /// at once, and the permits that are out stay out.
    ///
    /// # Errors
    /// The gate is not valid, or the store failed.
    pub async fn set_gate(&self, name: impl AsRef<str>, gate: Gate) -> Result<()> {
        gates::define(self.context.store(), name.as_ref(), &gate).await
    }

    /// A reader of this runtime's store.
    pub fn observer(&self) -> Observer {
        Observer::shared(self.context.common.store.clone())
    }

    /// The runtime's actor. Its children are the Managers, and theirs are the running turns.
    ///
    /// Stopping it is a graceful shutdown; killing it is a crash.
    pub fn actor(&self) -> ActorCell {
        self.actor.clone()
    }

    /// This runtime's id in its store. It changes if the runtime loses its lease and joins again.
    pub fn worker(&self) -> WorkerId {
        self.context.worker()
    }

    /// Completes at a moment when no turn runs here, none is about to, and every result is recorded. A
    /// [`shutdown`](Self::shutdown) then cuts nothing short. Cancel safe.
    pub async fn idle(&self) {
        self.context.stopped.run_until_cancelled(self.context.idle()).await;
    }

    /// [`shutdown_within`](Self::shutdown_within) the runtime's [grace period](crate::Limits::grace).
    ///
    /// # Errors
    /// As for `shutdown_within`.
    pub async fn shutdown(&self) -> Result<()> {
        self.shutdown_within(shutdown::grace(&self.context)).await
    }

    /// Starts nothing new, gives running turns `drain` to end, then stops the rest and applies their crash policy
    /// without spending an attempt. Queued children stay queued. The trees are then free for another process.
    ///
    /// Dropping the future does not stop the shutdown, and a second call waits for the first.
    ///
    /// # Errors
    /// The store failed. The runtime has stopped all the same, and the next owner recovers as from a crash.
    pub async fn shutdown_within(&self, drain: Duration) -> Result<()> {
        let result = self.context.run_to_completion(shutdown::gracefully(self.context.clone(), drain)).await;
        let _ = self.actor.stop_and_wait(None, None).await;
        result
    }
}

#[cfg(test)]
impl Runtime {
    /// Counts the slots and the busy guards that are still held. A runtime at rest holds none.
    pub(crate) fn held_slots_and_guards(&self) -> usize {
        self.context.capacity.used() + *self.context.busy.borrow()
    }
}
