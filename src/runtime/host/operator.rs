//! Acting on a tree from outside the program that runs it.

use std::{fmt, sync::Arc, time::Duration};

use serde::Serialize;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::{builder::RuntimeBuilder, handle::Runtime};
use crate::{
    AgentId, Ask, AskId, Error, Gate, Input, Result, SendSignal, Status, StoreError, StoreErrorKind, Text,
    lifecycle::{Caller, Command, Reply, Verb},
    observe::{Diagnostics, Observer, diagnose::DEFAULT_SILENCE},
    runtime::tree::handle_of,
    session::{TreeHandle, ask_owner, in_current_trace},
    store::{RootEntry, Store, gates},
    time::millis,
};

/// How long an owner has to give its diagnostics, before the journal alone is used.
const DIAGNOSTICS_TIMEOUT: Duration = Duration::from_secs(3);

/// How long a call waits for an owner on a disk that is full, where the owner may be unable to record it.
const FULL_DISK_TIMEOUT: Duration = Duration::from_secs(5);

/// Ample bytes to record a cancel: for the commit, and for each agent that it ends.
const ROOM_FOR_A_COMMIT: u64 = 1 << 20;
const ROOM_FOR_AN_ENDING: u64 = 2 << 10;

/// Acts on any agent of any tree in a store, from any process.
///
/// A call goes through the store, and the tree's owner answers it. With no owner, that one call is recorded: the
/// tree is not recovered, and no turn starts. A call whose future is dropped happens whole or not at all.
pub struct Operator {
    pub(super) store: Arc<dyn Store>,
    /// Joining a store writes to it, so the runtime is started only when a call needs it.
    runtime: OnceCell<Runtime>,
    silence: Duration,
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operator").finish_non_exhaustive()
    }
}

impl Operator {
    /// An operator of this store.
    pub fn new(store: impl Store) -> Self {
        Self::shared(Arc::new(store))
    }

    /// Like [`new`](Self::new), for a store that is chosen at run time.
    pub fn shared(store: Arc<dyn Store>) -> Self {
        Self { store, runtime: OnceCell::new(), silence: DEFAULT_SILENCE }
    }

    /// How long a turn may be silent, or a queue stand still, before diagnostics name it. Default: a minute.
    #[must_use]
    pub fn silent_after(self, silence: Duration) -> Self {
        Self { silence, ..self }
    }

    /// A reader of the same store.
    pub fn observer(&self) -> Observer {
        Observer::shared(self.store.clone())
    }

    /// Sends input to a child as if from its parent, or to a root from a person. Gives its status afterwards.
    ///
    /// # Errors
    /// As for [`Session::send_input`](crate::Session::send_input).
    pub async fn send_input(&self, to: AgentId, input: impl Into<Input>) -> Result<Status> {
        self.act(to, Verb::Send { to, input: input.into() }).await?.status()
    }

    /// Cancels the agent's work and all work below it. Gives its status afterwards.
    ///
    /// # Errors
    /// The id is unknown, or the store failed.
    pub async fn cancel(&self, id: AgentId) -> Result<Status> {
        self.act(id, Verb::Cancel(id)).await?.status()
    }

    /// Carries on what did not complete, as [`Session::retry`](crate::Session::retry) does for a host. With no owner,
    /// the turns start when the root is next opened.
    ///
    /// # Errors
    /// As for `Session::retry`.
    pub async fn retry(&self, id: AgentId) -> Result<Vec<AgentId>> {
        let root = self.observer().root_of(id).await?.id;
        crate::session::retry(&*self.store, root, id, |verb| self.act(root, verb)).await
    }

    /// Cancels a running agent, and closes any other. Gives its status afterwards.
    ///
    /// # Errors
    /// The id is unknown, or the store failed.
    pub async fn close(&self, id: AgentId) -> Result<Status> {
        let status = self.act(id, Verb::Close(id)).await?.status();
        // If the tree had no owner, this operator's runtime is removing the worktrees, and must get to finish.
        if let Some(runtime) = self.runtime.get() {
            runtime.idle().await;
        }
        status
    }

    /// The root's open asks. This only reads.
    ///
    /// # Errors
    /// The id is unknown, or the store failed.
    pub async fn asks(&self, root: AgentId) -> Result<Vec<(AskId, Ask)>> {
        Ok(self.observer().state_showing(root).await?.open_asks())
    }

    /// Answers one of the root's open asks.
    ///
    /// # Errors
    /// As for [`Session::answer`](crate::Session::answer).
    pub async fn answer(&self, root: AgentId, ask: AskId, answer: Value) -> Result<()> {
        crate::json::check_depth("the answer", &answer)?;
        self.act(root, Verb::Answer(ask, answer)).await?;
        Ok(())
    }

    /// Answers one of the root's open asks with `false` and a reason.
    ///
    /// # Errors
    /// As for [`Session::answer`](crate::Session::answer).
    pub async fn refuse(&self, root: AgentId, ask: AskId, why: impl AsRef<str>) -> Result<()> {
        self.act(root, Verb::Refuse(ask, Text::new(why))).await?;
        Ok(())
    }

    /// Grants one of the root's open asks and its like, as [`Session::grant_always`](crate::Session::grant_always) does.
    ///
    /// # Errors
    /// As for that method.
    pub async fn grant_always(&self, root: AgentId, ask: AskId) -> Result<()> {
        self.act(root, Verb::GrantAlways(ask)).await?;
        Ok(())
    }

    /// Sends any agent a signal. With no owner, a lead that waits for it goes on when its root is next opened.
    ///
    /// # Errors
    /// As for [`Session::signal`](crate::Session::signal).
    pub fn signal(&self, to: AgentId, name: impl AsRef<str>, value: impl Serialize) -> SendSignal<'_> {
        SendSignal::new(to, name.as_ref(), value, Box::new(move |verb| Box::pin(self.act(to, verb))))
    }

    /// Defines a gate or changes its limits, as [`Runtime::set_gate`] does.
    ///
    /// # Errors
    /// The gate is not valid, or the store failed.
    pub async fn set_gate(&self, name: impl AsRef<str>, gate: Gate) -> Result<()> {
        gates::define(&*self.store, name.as_ref(), &gate).await
    }

    /// The owner's snapshot of `parent` and all below it. If there is no owner, or it does not answer within three
    /// seconds, the snapshot is made from the journal and says so.
    ///
    /// # Errors
    /// The id is unknown, or the store cannot be read.
    pub async fn diagnostics(&self, parent: AgentId) -> Result<Diagnostics> {
        let observer = self.observer();
        let root = observer.root_of(parent).await?;
        if root.owner.is_some() {
            let ask = async { ask_owner(&self.tree(root.id).await?, parent, millis(self.silence)).await };
            if let Ok(Ok(snapshot)) = tokio::time::timeout(DIAGNOSTICS_TIMEOUT, ask).await {
                return Ok(snapshot);
            }
        }
        observer.diagnostics(parent, self.silence).await
    }

    /// Leaves the store at once. Dropping does the same in the background, which an exiting process may cut short.
    ///
    /// # Errors
    /// The store failed.
    pub async fn leave(self) -> Result<()> {
        match self.runtime.get() {
            Some(runtime) => runtime.shutdown_within(Duration::ZERO).await,
            None => Ok(()),
        }
    }

    pub(super) async fn lacks_room_to_cancel(&self, root: &RootEntry) -> bool {
        let Some(room) = self.store.room() else { return false };
        let statuses = self.observer().overview(root.id).await.map(|tree| tree.statuses).unwrap_or_default();
        let at_work: usize = statuses.iter().filter(|(status, _)| !status.is_terminal()).map(|(_, count)| count).sum();
        room < ROOM_FOR_A_COMMIT + ROOM_FOR_AN_ENDING * at_work as u64
    }

    /// Completes once a call has waited long on a disk that is full. The owner would try to record it for ever.
    async fn held_up_by_full_disk(&self, root: &RootEntry) -> Error {
        loop {
            tokio::time::sleep(FULL_DISK_TIMEOUT).await;
            if self.lacks_room_to_cancel(root).await {
                let remedy =
                    "the tree's owner cannot record this; free some space, or stop that process and `delete` the tree";
                return StoreError::new(StoreErrorKind::Full, remedy).into();
            }
        }
    }

    async fn tree(&self, root: AgentId) -> Result<TreeHandle> {
        let runtime = self.runtime.get_or_try_init(|| RuntimeBuilder::for_operator(self.store.clone()).start()).await?;
        Ok(handle_of(&runtime.context, root))
    }

    async fn act(&self, agent: AgentId, verb: Verb) -> Result<Reply> {
        let root = self.observer().root_of(agent).await?;
        let tree = self.tree(root.id).await?;
        tokio::select! {
            biased;
            reply = tree.call(Command::Act(Caller::Operator, in_current_trace(verb))) => reply,
            error = self.held_up_by_full_disk(&root), if self.store.room().is_some() => Err(error),
        }
    }
}
