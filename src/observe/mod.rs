//! Looking at trees from the store alone. Nothing here writes, or wakes an agent.

pub(crate) mod diagnose;
mod diagnostics;
mod naming;
mod overview;
mod report;
mod rows;
mod status;
mod timeline;
mod workspaces;

use std::{fmt, sync::Arc, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};

use self::diagnose::{Facts, Owner};
pub use self::{
    diagnostics::{Diagnostics, Finding, FindingKind, QueueInfo, SlotInfo, TurnInfo, TurnState},
    overview::{Overview, TreePage},
    report::{Report, Totals},
    status::{AgentStatus, TreeStatus},
    timeline::{Phase, Stretch, Timeline},
};
use crate::{
    AgentId, Child, Cursor, Error, Feed, Labels, Limit, OpenAsk, Result, Timestamp,
    lifecycle::{Index, Record, TreeState},
    store::{
        RootEntry, Store,
        outputs::{Outputs, place_of},
        read, snapshot,
    },
    time::millis,
    worktree::{Worktree, after},
};

const POLL: Duration = Duration::from_millis(50);

/// Reads any tree of a store, whoever owns it. It sees only what is durable.
///
/// Its methods fail with [`Error::UnknownAgent`] for an id that the store does not have, with [`Error::Damaged`] for
/// a record that cannot be read, and with [`Error::Store`]. All are cancel safe.
#[derive(Clone)]
pub struct Observer {
    store: Arc<dyn Store>,
}

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Observer").finish_non_exhaustive()
    }
}

impl Observer {
    /// A reader of this store.
    pub fn new(store: impl Store) -> Self {
        Self::shared(Arc::new(store))
    }

    /// Like [`new`](Self::new), for a store that is chosen at run time.
    pub fn shared(store: Arc<dyn Store>) -> Self {
        Self { store }
    }

    /// The time by the store's clock.
    pub fn now(&self) -> Timestamp {
        self.store.now()
    }

    /// All roots, oldest first.
    pub async fn roots(&self) -> Result<Vec<RootEntry>> {
        Ok(self.store.roots(None).await?)
    }

    /// The roots that have all of these labels, or have an agent that does, oldest first. It reads every status row.
    pub async fn roots_labelled(&self, labels: &Labels) -> Result<Vec<RootEntry>> {
        let mut found = Vec::new();
        for root in self.roots().await? {
            match self.checked_tree(&root, root.id).await {
                Ok(tree) if tree.agents().iter().any(|agent| agent.labels.includes(labels)) => found.push(root),
                Ok(_) | Err(Error::UnknownAgent { .. } | Error::Damaged { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(found)
    }

    /// The root of the tree that has this agent.
    pub async fn root_of(&self, id: AgentId) -> Result<RootEntry> {
        let mut root = self.store.roots(Some(id)).await?.pop();
        if root.is_none()
            && let Some(&(found, _)) = self.store.search(&id.to_string().replace('-', ""), 1).await?.first()
        {
            root = self.store.roots(Some(found)).await?.pop();
        }
        root.ok_or_else(|| Error::UnknownAgent { id: id.to_string(), candidates: Vec::new() })
    }

    /// The agent and all below it. This reads one status row per agent, and no journal unless a row is damaged.
    pub async fn tree_status(&self, id: AgentId) -> Result<TreeStatus> {
        self.checked_tree(&self.root_of(id).await?, id).await
    }

    /// The direct children of `parent`, in spawn order.
    pub async fn list(&self, parent: AgentId) -> Result<Vec<AgentStatus>> {
        Ok(self.tree_status(parent).await?.children(parent).cloned().collect())
    }

    /// The tree now, and again whenever it has changed. A slow reader skips to the newest snapshot.
    /// The feed ends only after an error.
    pub fn watch_tree(&self, id: AgentId) -> Feed<TreeStatus> {
        Feed::new(stream::try_unfold(
            (self.clone(), None),
            move |(observer, seen): (Self, Option<RootEntry>)| async move {
                loop {
                    let root = observer.root_of(seen.as_ref().map_or(id, |root| root.id)).await?;
                    if seen.as_ref() != Some(&root) {
                        return Ok(Some((observer.tree_status(id).await?, (observer, Some(root)))));
                    }
                    tokio::time::sleep(POLL).await;
                }
            },
        ))
    }

    /// The agent's journal as it stands, after the record numbered `after`. [`Cursor::START`] gives all of it.
    pub async fn journal(&self, id: AgentId, after: Cursor) -> Result<Vec<Record>> {
        read::journal(&*self.store, self.root_of(id).await?.id, id, after.get()).await
    }

    /// The agent's journal after the record numbered `after`, and then each new record, with no gap or repeat.
    /// The feed ends only after an error.
    pub fn events(&self, id: AgentId, after: Cursor) -> Feed<Record> {
        let parts =
            stream::try_unfold((self.clone(), id, after.get()), move |(observer, mut root, after)| async move {
                loop {
                    // Asking each time also notices a tree that has been pruned.
                    root = observer.root_of(root).await?.id;
                    let part = read::journal_part(&*observer.store, root, id, after).await?;
                    if !part.is_empty() {
                        let after = after + part.len() as u64;
                        return Ok::<_, Error>(Some((stream::iter(part).map(Ok), (observer, root, after))));
                    }
                    tokio::time::sleep(POLL).await;
                }
            });
        Feed::new(parts.try_flatten())
    }

    /// Every record of the tree that has this agent, after the [position](Record::position) `after`, and then each new
    /// one, with no gap or repeat. 0 gives all. The feed ends only after an error.
    pub fn tree_events(&self, id: AgentId, after: u64) -> Feed<Record> {
        let parts =
            stream::try_unfold((self.clone(), id, after), async |(observer, mut root, after): (Self, AgentId, u64)| {
                loop {
                    let entry = observer.root_of(root).await?;
                    root = entry.id;
                    if entry.position > after {
                        let part = read::history_part(&*observer.store, root, after).await?;
                        let after = after + part.len() as u64;
                        return Ok::<_, Error>(Some((stream::iter(part).map(Ok), (observer, root, after))));
                    }
                    tokio::time::sleep(POLL).await;
                }
            });
        Feed::new(parts.try_flatten())
    }

    /// Every record of the tree that has this agent, in order.
    pub async fn history(&self, id: AgentId) -> Result<Vec<Record>> {
        let mut history = Vec::new();
        let keep = |record: Record| {
            history.push(record);
            Ok(())
        };
        read::replay(&*self.store, self.root_of(id).await?.id, 0, keep).await?;
        Ok(history)
    }

    /// The state of the tree that has this agent, with each agent's last output. This reads the whole history.
    pub async fn state(&self, id: AgentId) -> Result<TreeState> {
        read::whole_state(&*self.store, self.root_of(id).await?.id).await
    }

    /// A lean state, in which this agent is here.
    pub(crate) async fn state_showing(&self, id: AgentId) -> Result<TreeState> {
        snapshot::lean_state(&*self.store, self.root_of(id).await?.id, None, |state| state.wanted_to_show(id)).await
    }

    /// The agent as its parent would see it, with its last output.
    pub async fn agent(&self, id: AgentId) -> Result<Child> {
        let state = self.state_showing(id).await?;
        let child = state.detail(state.find(id)?);
        self.with_output(state[Index::ROOT].id(), child).await
    }

    /// The direct children of `parent` in spawn order, as a [lean](crate::Session::lean) session lists them.
    pub async fn lean_children(&self, parent: AgentId) -> Result<Vec<Child>> {
        let root = self.root_of(parent).await?.id;
        let wants = |state: &TreeState| state.wanted_to_list(parent);
        Ok(snapshot::lean_state(&*self.store, root, None, wants).await?.children(parent))
    }

    /// The child with the long output that a [lean](crate::Session::lean) call left out. `root` is that of its tree.
    pub async fn with_output(&self, root: AgentId, mut child: Child) -> Result<Child> {
        Outputs::read(&*self.store, root, place_of(&child).as_slice()).await?.fill(&mut child);
        Ok(child)
    }

    /// The change that the agent has made in its worktree, as a patch for `git apply`. It has what is not yet
    /// committed too, and still works once the folder is removed. It needs the repository to be on this machine.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the agent has no worktree, and [`Error::Setup`] if git fails.
    pub async fn diff(&self, id: AgentId) -> Result<Vec<u8>> {
        let state = self.state_showing(id).await?;
        let none = || Error::invalid(format!("agent {id} has no worktree; give one with `isolation` or `--worktree`"));
        let worktree = state[state.find(id)?].location().and_then(Worktree::of).ok_or_else(none)?;
        let limit = Duration::from_millis(state.limit(Index::ROOT, Limit::WorkspaceTimeoutMs));
        worktree.diff(after(limit)).await.map_err(|error| Error::setup(error.to_string()))
    }

    /// The asks that wait for a person in the tree that has this agent, oldest first.
    pub async fn asks(&self, id: AgentId) -> Result<Vec<OpenAsk>> {
        Ok(self.state_showing(id).await?.asks())
    }

    /// What the agent and its descendants have used, with `child_depth` levels of children shown.
    pub async fn report(&self, id: AgentId, child_depth: usize) -> Result<Report> {
        Ok(Report::of(&self.tree_status(id).await?, child_depth))
    }

    /// When each agent of the tree that has this agent was queued, running and suspended.
    pub async fn timeline(&self, id: AgentId) -> Result<Timeline> {
        let mut timeline = Timeline::default();
        let add = |record: Record| {
            timeline.add(&record);
            Ok(())
        };
        read::replay(&*self.store, self.root_of(id).await?.id, 0, add).await?;
        Ok(timeline)
    }

    /// The trees that [`Operator::prune`](crate::Operator::prune) would remove: at rest, with no owner, and unchanged for `age`.
    pub async fn prunable(&self, age: Duration) -> Result<Vec<RootEntry>> {
        let mut roots = self.roots().await?;
        roots.retain(|root| root.at_rest && root.owner.is_none() && self.now().since(root.updated) >= age);
        Ok(roots)
    }

    /// Diagnostics from the journal alone, for a tree whose owner is gone or does not answer.
    pub(crate) async fn diagnostics(&self, parent: AgentId, silence: Duration) -> Result<Diagnostics> {
        let state = self.state_showing(parent).await?;
        let owner = match self.root_of(parent).await?.owner {
            Some(owner) => Owner::Silent(owner),
            None => Owner::Nobody { dead: self.store.dead(state.workers().collect()).await? },
        };
        diagnose::diagnose(&state, parent, &Facts::from_outside(self.now(), millis(silence), owner))
    }
}
