//! The [`Observer`], with its methods that read roots, records and states. The other files of this folder add more.

use std::{fmt, sync::Arc, time::Duration};

use super::{
    diagnose::{Facts, Owner, diagnose},
    diagnostics::Diagnostics,
    timeline::Timeline,
};
use crate::{
    AgentId, Child, Cursor, Error, OpenAsk, Result, Timestamp,
    lifecycle::{Index, Record, TreeState},
    store::{
        RootEntry, Store,
        outputs::{Outputs, place_of},
        read, snapshot,
    },
    time::millis,
};

/// Reads any tree of a store, whoever owns it. It sees only what is durable.
///
/// Its methods fail with [`Error::UnknownAgent`] for an id that the store does not have, with [`Error::Damaged`] for
/// a record that cannot be read, and with [`Error::Store`]. All are cancel safe.
#[derive(Clone)]
pub struct Observer {
    pub(crate) store: Arc<dyn Store>,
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

    /// The root of the tree that has this agent.
    pub async fn root_of(&self, id: AgentId) -> Result<RootEntry> {
        if let Some(root) = self.store.roots(Some(id)).await?.pop() {
            return Ok(root);
        }
        let digits = id.to_string().replace('-', "");
        let found = self.store.search(&digits, 1).await?;
        let Some(&(root, _)) = found.first() else { return Err(unknown_agent(id)) };
        self.store.roots(Some(root)).await?.pop().ok_or_else(|| unknown_agent(id))
    }

    /// The agent's journal as it stands, after the record numbered `after`. [`Cursor::START`] gives all of it.
    pub async fn journal(&self, id: AgentId, after: Cursor) -> Result<Vec<Record>> {
        let root = self.root_of(id).await?.id;
        read::journal(&*self.store, root, id, after.get()).await
    }

    /// Every record of the tree that has this agent, in order.
    pub async fn history(&self, id: AgentId) -> Result<Vec<Record>> {
        let root = self.root_of(id).await?.id;
        let mut history = Vec::new();
        let keep = |record: Record| {
            history.push(record);
            Ok(())
        };
        read::replay(&*self.store, root, 0, keep).await?;
        Ok(history)
    }

    /// The state of the tree that has this agent, with each agent's last output. This reads the whole history.
    pub async fn state(&self, id: AgentId) -> Result<TreeState> {
        let root = self.root_of(id).await?.id;
        read::whole_state(&*self.store, root).await
    }

    /// A lean state of the agent's tree, in which this agent is loaded.
    pub(crate) async fn state_showing(&self, id: AgentId) -> Result<TreeState> {
        let root = self.root_of(id).await?.id;
        snapshot::lean_state(&*self.store, root, None, |state| state.wanted_to_show(id)).await
    }

    /// The agent as its parent would see it, with its last output.
    pub async fn agent(&self, id: AgentId) -> Result<Child> {
        let state = self.state_showing(id).await?;
        let child = state.show(state.find(id)?);
        self.with_output(state[Index::ROOT].id(), child).await
    }

    /// The direct children of `parent` in spawn order, as a [lean](crate::Session::lean) session lists them.
    pub async fn lean_children(&self, parent: AgentId) -> Result<Vec<Child>> {
        let root = self.root_of(parent).await?.id;
        let wants = |state: &TreeState| state.wanted_to_list(parent);
        let state = snapshot::lean_state(&*self.store, root, None, wants).await?;
        Ok(state.children(parent))
    }

    /// The child with the long output that a [lean](crate::Session::lean) call left out. `root` is the root of its tree.
    pub async fn with_output(&self, root: AgentId, mut child: Child) -> Result<Child> {
        if let Some(place) = place_of(&child) {
            let outputs = Outputs::read(&*self.store, root, &[place]).await?;
            outputs.fill(&mut child);
        }
        Ok(child)
    }

    /// The asks that wait for a person in the tree that has this agent, oldest first.
    pub async fn asks(&self, id: AgentId) -> Result<Vec<OpenAsk>> {
        Ok(self.state_showing(id).await?.asks())
    }

    /// When each agent of the tree that has this agent was queued, running and suspended.
    pub async fn timeline(&self, id: AgentId) -> Result<Timeline> {
        let root = self.root_of(id).await?.id;
        let mut timeline = Timeline::default();
        let add = |record: Record| {
            timeline.add(&record);
            Ok(())
        };
        read::replay(&*self.store, root, 0, add).await?;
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
        let facts = Facts::from_outside(self.now(), millis(silence), owner);
        diagnose(&state, parent, &facts)
    }
}

pub(super) fn unknown_agent(id: AgentId) -> Error {
    Error::UnknownAgent { id: id.to_string(), candidates: Vec::new() }
}
