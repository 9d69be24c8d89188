//! How an operator removes whole trees for good.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::operator::Operator;
use crate::{
    AgentId, Error, Limit, Limits, Result, StoreErrorKind,
    store::RootEntry,
    worktree::{after, remove_local_folder},
};

/// How long an owner has to release a tree that is to be deleted. An idle worker does so well within it.
const DELETE_TIMEOUT: Duration = Duration::from_secs(1);
/// The pause between tries to delete a tree that is in use.
const RETRY_PAUSE: Duration = Duration::from_millis(50);

enum Removal {
    Done,
    /// The tree stays, since it has an owner or has changed.
    InUse,
}

impl Operator {
    /// Removes the [prunable](crate::observe::Observer::prunable) trees for good, gives their space back, and says
    /// which they were. A tree that is used meanwhile is kept. Their workspaces go first, as for
    /// [`delete`](Self::delete).
    ///
    /// # Errors
    /// The store failed.
    pub async fn prune(&self, age: Duration) -> Result<Vec<RootEntry>> {
        let mut removed = Vec::new();
        for root in self.observer().prunable(age).await? {
            match self.remove(&root).await {
                Ok(Removal::Done) => removed.push(root),
                Ok(Removal::InUse) | Err(Error::UnknownAgent { .. }) => {}
                Err(error @ Error::Setup { .. }) => tracing::warn!("{error}"),
                Err(Error::Store(error)) if error.kind() == StoreErrorKind::Corrupt => {
                    tracing::warn!(root = %root.id, "a tree could not be removed: {error}");
                }
                Err(error) => return Err(error),
            }
        }
        if !removed.is_empty() {
            self.store.compact().await?;
        }
        Ok(removed)
    }

    /// Removes one tree for good. The store uses its space again.
    ///
    /// Its [workspaces](crate::Workspace) go first, so a call that is cut short can be repeated. A folder that has
    /// something which is nowhere else stays, with a warning.
    ///
    /// A tree that has work owed must be cancelled first, unless it cannot be: its history is damaged, or the store's
    /// disk has hardly any room left.
    ///
    /// # Errors
    /// [`Error::NotAllowed`] if the id is not a root's or the tree has work owed, [`Error::Owned`] if a process
    /// has it open, and [`Error::Setup`] if a workspace cannot be saved or removed.
    pub async fn delete(&self, root: AgentId) -> Result<RootEntry> {
        let started = Instant::now();
        loop {
            let entry = self.observer().root_of(root).await?;
            if entry.id != root {
                return Err(Error::not_allowed(format!("only a whole tree can be deleted; its root is {}", entry.id)));
            }
            if !entry.at_rest {
                self.check_cannot_be_cancelled(&entry).await?;
            }
            if let Removal::Done = self.remove(&entry).await? {
                return Ok(entry);
            }
            if started.elapsed() >= DELETE_TIMEOUT {
                return Err(Error::Owned { root: entry.name });
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Fails unless a tree with work owed may be deleted as it is.
    async fn check_cannot_be_cancelled(&self, root: &RootEntry) -> Result<()> {
        let remedy = match root.owner {
            None if self.is_damaged(root).await || self.lacks_room_to_cancel(root).await => return Ok(()),
            Some(_) if self.lacks_room_to_cancel(root).await => {
                "the disk is too full to record a cancel, so stop the process that runs it, and delete it then"
            }
            _ => "cancel it first",
        };
        Err(Error::not_allowed(format!("the tree {} has work owed; {remedy}", root.id)))
    }

    async fn is_damaged(&self, root: &RootEntry) -> bool {
        match self.observer().lean_children(root.id).await {
            Err(Error::Damaged { .. }) => true,
            Err(Error::Store(error)) => error.kind() == StoreErrorKind::Corrupt,
            _ => false,
        }
    }

    /// Removes the tree's workspaces first, since only the tree knows of them, and then the tree.
    async fn remove(&self, root: &RootEntry) -> Result<Removal> {
        let observer = self.observer();
        let limit = Duration::from_millis(Limits::new().get(Limit::WorkspaceTimeoutMs));
        let mut first_failure = None;
        for worktree in observer.worktrees(root.id).await? {
            let current = observer.root_of(root.id).await?;
            if current.owner.is_some() || current.position != root.position {
                return Ok(Removal::InUse);
            }
            let path = worktree.workspace.path.clone();
            if let Err(error) = worktree.remove(DELETE_TIMEOUT, after(limit)).await {
                first_failure.get_or_insert(Error::setup(format!(
                    "the tree {} stays, since its workspace {path} cannot be removed: {error}. Mend that, or delete \
                     the folder yourself, and try again",
                    root.id
                )));
            }
        }
        if let Some(error) = first_failure {
            return Err(error);
        }
        let was_removed = self.store.remove(root.id, root.position).await?;
        if !was_removed {
            return Ok(Removal::InUse);
        }
        let root = root.id;
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || remove_local_folder(root)).await {
            tracing::warn!("what the tree kept on this machine cannot be removed: {error}");
        }
        Ok(Removal::Done)
    }
}
