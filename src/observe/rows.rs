//! Reading status rows. They only repeat what the history says, so the history stands in for rows that are damaged.

use super::{
    observer::{Observer, unknown_agent},
    report::{Report, Totals},
    status::{AgentStatus, EncodedRows, TreeStatus, in_tree_order},
};
use crate::{
    AgentId, Error, Labels, Result, StoreErrorKind,
    store::{RootEntry, row::Row, snapshot, summary::StoredSummary},
};

/// The agents of a tree that have consecutive ids, ordered by [`in_tree_order`].
pub(super) struct AgentRange {
    pub agents: Vec<AgentStatus>,
    /// The id that follows theirs.
    pub next: Option<AgentId>,
}

impl Observer {
    /// The agent and all below it. This reads one status row per agent, and no journal unless a row is damaged.
    pub async fn tree_status(&self, id: AgentId) -> Result<TreeStatus> {
        let root = self.root_of(id).await?;
        self.tree_below(&root, id).await
    }

    /// The direct children of `parent`, in spawn order.
    pub async fn list(&self, parent: AgentId) -> Result<Vec<AgentStatus>> {
        let tree = self.tree_status(parent).await?;
        Ok(tree.children(parent).cloned().collect())
    }

    /// What the agent and its descendants have used, with `child_depth` levels of children shown.
    pub async fn report(&self, id: AgentId, child_depth: usize) -> Result<Report> {
        let tree = self.tree_status(id).await?;
        Ok(Report::of(tree.branch(), child_depth))
    }

    /// The roots that have all of these labels, or have an agent that does, oldest first. It reads every status row.
    pub async fn roots_labelled(&self, labels: &Labels) -> Result<Vec<RootEntry>> {
        let mut found = Vec::new();
        for root in self.roots().await? {
            let tree = match self.tree_below(&root, root.id).await {
                Ok(tree) => tree,
                Err(Error::UnknownAgent { .. } | Error::Damaged { .. }) => continue,
                Err(error) => return Err(error),
            };
            if tree.agents().iter().any(|agent| agent.labels.includes(labels)) {
                found.push(root);
            }
        }
        Ok(found)
    }

    /// The agent `top` and all below it.
    async fn tree_below(&self, root: &RootEntry, top: AgentId) -> Result<TreeStatus> {
        let whole_tree = self.whole_tree(root).await?;
        whole_tree.narrowed_to(top).ok_or_else(|| unknown_agent(top))
    }

    async fn whole_tree(&self, root: &RootEntry) -> Result<TreeStatus> {
        let from_rows = |rows: EncodedRows| TreeStatus::from_rows(root, rows)?.ok_or_else(|| unknown_agent(root.id));
        let summary = self.stored_summary(root.id).await?;
        if summary.as_ref().is_some_and(StoredSummary::rows_lack_outcomes) {
            return from_rows(self.rows_from_history(root.id).await?);
        }

        let rows = self.all_rows(root.id).await?;
        if rows.is_empty() && root.position == 0 {
            return Err(unknown_agent(root.id));
        }
        let damage = match TreeStatus::from_rows(root, rows) {
            Ok(Some(tree)) => {
                if !self.summary_contradicts(root, summary, &tree).await? {
                    return Ok(tree);
                }
                "the counts of statuses are off".into()
            }
            Ok(None) => {
                // A tree that has been pruned meanwhile has no rows either.
                if self.root_of(root.id).await.is_err() {
                    return Err(unknown_agent(root.id));
                }
                "the root has no row".into()
            }
            Err(error) if is_corrupt(&error) => error.to_string(),
            Err(error) => return Err(error),
        };
        from_rows(self.replace_damaged_rows(root.id, &damage).await?)
    }

    /// A row that is lost, or is older than it should be, breaks no checksum. Only the summary's counts show it.
    async fn summary_contradicts(
        &self,
        root: &RootEntry,
        stored: Option<StoredSummary>,
        tree: &TreeStatus,
    ) -> Result<bool> {
        let Some(stored) = stored else { return Ok(false) };
        if stored.summary.statuses == Totals::of(tree.descendants()).statuses {
            return Ok(false);
        }
        // The difference is no damage if a commit came between the reads.
        let position_now = self.root_of(root.id).await?.position;
        Ok(position_now == root.position)
    }

    /// One agent as its own row shows it.
    pub(super) async fn agent_from_row(&self, root: AgentId, id: AgentId) -> Result<Option<AgentStatus>> {
        let mut range = self.agents_from(root, id, 1).await?;
        Ok(range.agents.pop().filter(|agent| agent.id == id))
    }

    /// The first `limit` agents from the id `from` on.
    pub(super) async fn agents_from(&self, root: AgentId, from: AgentId, limit: usize) -> Result<AgentRange> {
        // One more row is read, to learn the id that comes next.
        let rows = self.store.rows_from(root, from, limit + 1).await?;
        let damage = match first_agents(rows, limit) {
            Err(error) if is_corrupt(&error) => error.to_string(),
            result => return result,
        };
        let mut rows = self.replace_damaged_rows(root, &damage).await?;
        rows.retain(|&(id, _)| id >= from);
        rows.sort_unstable_by_key(|&(id, _)| id);
        first_agents(rows, limit)
    }

    pub(super) async fn all_rows(&self, root: AgentId) -> Result<EncodedRows> {
        const NO_LIMIT: usize = usize::MAX;
        Ok(self.store.rows_from(root, AgentId::LOWEST, NO_LIMIT).await?)
    }

    /// The tree's summary, or `None` if it is missing or damaged.
    pub(super) async fn stored_summary(&self, root: AgentId) -> Result<Option<StoredSummary>> {
        let mut summaries = self.store.summaries(Some(root)).await?;
        Ok(summaries.pop().and_then(|(_, body)| StoredSummary::decode(&body)))
    }

    async fn replace_damaged_rows(&self, root: AgentId, damage: &str) -> Result<EncodedRows> {
        tracing::warn!(%root, "a tree's status rows are damaged, so its whole history is read instead: {damage}");
        self.rows_from_history(root).await
    }

    async fn rows_from_history(&self, root: AgentId) -> Result<EncodedRows> {
        let state = snapshot::fold(&*self.store, root).await?;
        let rows = state.indexes().map(|agent| Row::of(&state, agent));
        Ok(rows.map(|row| (row.id, row.encode())).collect())
    }
}

/// `rows` must be in the order of their ids.
fn first_agents(mut rows: EncodedRows, limit: usize) -> Result<AgentRange> {
    let next = rows.get(limit).map(|&(id, _)| id);
    rows.truncate(limit);
    Ok(AgentRange { agents: in_tree_order(rows)?, next })
}

fn is_corrupt(error: &Error) -> bool {
    matches!(error, Error::Store(error) if error.kind() == StoreErrorKind::Corrupt)
}
