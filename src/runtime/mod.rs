//! The shell around the pure core: actors, tasks, and the handles that users hold.
//!
//! A call locks its [`tree`], is decided at once, and joins the next group [`commit`]. Only when that is durable
//! are its effects carried out: answers go to callers, and turns to a [`manager`].

mod builder;
mod commit;
mod courier;
mod crew;
mod diagnose;
mod lease;
mod manager;
mod operator;
mod ownership;
mod receipts;
pub(crate) mod registry;
mod root;
mod session;
mod shared;
mod shutdown;
mod slots;
mod telemetry;
mod tree;

use std::{fmt, sync::Arc, time::Duration};

use ractor::ActorCell;

pub(crate) use self::crew::LiveTurn;
use self::shared::{KeepAlive, Shared};
pub use self::{builder::RuntimeBuilder, operator::Operator, root::Root, session::Session};
use crate::{AgentSpec, Limit, Result, WorkerId, observe::Observer};

/// The supervisor of the Managers, and the registry of agent types.
///
/// Clones share one runtime. Dropping the last clone and the last root [`Session`] stops it as a crash would, unless
/// it is linked under a host's supervisor. [`shutdown`](Self::shutdown) is the graceful way.
#[derive(Clone)]
pub struct Runtime {
    shared: Arc<Shared>,
    keep_alive: Arc<KeepAlive>,
    actor: ActorCell,
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime").field("worker", &self.worker()).finish_non_exhaustive()
    }
}

impl Runtime {
    /// A builder with no store and no agent types.
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder::default()
    }

    /// Creates the root of this name, or recovers it with its whole tree, and gives its Session.
    ///
    /// Dropping the future does not stop the opening.
    ///
    /// # Errors
    /// [`Owned`](crate::Error::Owned) if another process has the root and the store does not share trees,
    /// [`Damaged`](crate::Error::Damaged) if its history cannot be read, or an error of the store.
    pub async fn session(&self, root: impl Into<Root>) -> Result<Session> {
        let (tree, view) = self.shared.spawn(root::open(self.shared.clone(), root.into())).await?;
        Ok(Session::host(tree, view, self.keep_alive.clone()))
    }

    /// The registered agent types, by name.
    pub fn agent_types(&self) -> impl Iterator<Item = &AgentSpec> {
        self.shared.registry.specs()
    }

    /// A reader of this runtime's store.
    pub fn observer(&self) -> Observer {
        Observer::shared(self.shared.store.clone())
    }

    /// The runtime's actor. Its children are the Managers, and theirs are the running turns.
    ///
    /// Stopping it is a graceful shutdown; killing it is a crash.
    pub fn actor(&self) -> ActorCell {
        self.actor.clone()
    }

    /// This runtime's id in its store. It changes if the runtime loses its lease and joins again.
    pub fn worker(&self) -> WorkerId {
        self.shared.worker()
    }

    /// [`shutdown_within`](Self::shutdown_within) the runtime's [grace period](crate::Limits::grace).
    ///
    /// # Errors
    /// As for `shutdown_within`.
    pub async fn shutdown(&self) -> Result<()> {
        self.shutdown_within(Duration::from_millis(self.shared.default_limit(Limit::GraceMs))).await
    }

    /// Starts nothing new, gives running turns `drain` to end, then stops the rest and applies their crash policy
    /// without spending an attempt. Queued children stay queued. The trees are then free for another process.
    ///
    /// Dropping the future does not stop the shutdown, and a second call waits for the first.
    ///
    /// # Errors
    /// The store failed. The runtime has stopped all the same, and the next owner recovers as from a crash.
    pub async fn shutdown_within(&self, drain: Duration) -> Result<()> {
        let result = self.shared.spawn(shutdown::gracefully(self.shared.clone(), drain)).await;
        let _ = self.actor.stop_and_wait(None, None).await;
        result
    }
}

#[cfg(test)]
impl Runtime {
    /// The slots, turns and unanswered calls that it holds.
    pub(crate) fn leftovers(&self) -> usize {
        let calls = |tree: &Arc<tree::Tree>| tree.inner.lock().owned.as_ref().map_or(0, |owned| owned.callers.len());
        self.shared.slots.used()
            + *self.shared.live_turns.borrow()
            + self.shared.trees().iter().map(calls).sum::<usize>()
    }
}
