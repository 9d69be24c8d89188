//! Reading status rows. They only repeat what the history says, so the history stands in for rows that are damaged.

use super::{AgentStatus, Observer, Totals, TreeStatus, status::nest};
use crate::{
    AgentId, Error, Result, Status, StoreErrorKind,
    store::{RootEntry, row::Row, snapshot, summary::Summary},
};

/// Encoded rows, each under its agent's id.
type Rows = Vec<(AgentId, Vec<u8>)>;

/// Some of a tree's agents, as [`nest`] orders them.
pub(super) struct SomeAgents {
    pub agents: Vec<AgentStatus>,
    /// The id that follows theirs.
    pub next: Option<AgentId>,
}

impl Observer {
    /// The agent `top` and all below it.
    pub(super) async fn checked_tree(&self, root: &RootEntry, top: AgentId) -> Result<TreeStatus> {
        let summary = self.store.summaries(Some(root.id)).await?.pop();
        let summary = summary.and_then(|(_, body)| Summary::decode(&body));
        if summary.as_ref().is_some_and(|summary| summary.is_old && summary.statuses.contains_key(&Status::Closed)) {
            return TreeStatus::from_rows(root, top, self.folded_rows(root.id).await?);
        }
        let rows = self.store.rows_from(root.id, AgentId::LOWEST, usize::MAX).await?;
        let for_branch = if top == root.id { None } else { Some(rows.clone()) };
        let is_empty = rows.is_empty() && root.position == 0;

        let fault = match TreeStatus::from_rows(root, root.id, rows) {
            Ok(whole) if self.contradicts(root, summary, &whole).await? => "the counts of statuses are off".into(),
            Ok(whole) => return for_branch.map_or(Ok(whole), |rows| TreeStatus::from_rows(root, top, rows)),
            Err(error) if is_empty => return Err(error),
            // A tree that has been pruned meanwhile has no rows either.
            Err(Error::UnknownAgent { .. }) if self.root_of(root.id).await.is_ok() => "the root has no row".into(),
            Err(error) if is_corrupt(&error) => error.to_string(),
            Err(error) => return Err(error),
        };
        TreeStatus::from_rows(root, top, self.rows_from_history(root.id, &fault).await?)
    }

    /// The first `most` agents from the id `from` on.
    pub(super) async fn checked_agents(&self, root: AgentId, from: AgentId, most: usize) -> Result<SomeAgents> {
        match first_of(self.store.rows_from(root, from, most + 1).await?, most) {
            Err(error) if is_corrupt(&error) => {
                let mut rows = self.rows_from_history(root, &error.to_string()).await?;
                rows.retain(|&(id, _)| id >= from);
                rows.sort_unstable_by_key(|&(id, _)| id);
                first_of(rows, most)
            }
            agents => agents,
        }
    }

    /// A row that is lost, or is older than it should be, has a sound checksum. Only the summary's counts show it.
    async fn contradicts(&self, root: &RootEntry, summary: Option<Summary>, whole: &TreeStatus) -> Result<bool> {
        let Some(summary) = summary else { return Ok(false) };
        if summary.statuses == Totals::of(&whole.agents()[1..]).statuses {
            return Ok(false);
        }
        // A commit may have come between the reads.
        Ok(self.root_of(root.id).await?.position == root.position)
    }

    async fn rows_from_history(&self, root: AgentId, fault: &str) -> Result<Rows> {
        tracing::warn!(%root, "a tree's status rows are damaged, so its whole history is read instead: {fault}");
        self.folded_rows(root).await
    }

    async fn folded_rows(&self, root: AgentId) -> Result<Rows> {
        let state = snapshot::fold(&*self.store, root).await?;
        let rows = state.indexes().map(|agent| Row::of(&state, agent));
        Ok(rows.map(|row| (row.id, row.encode())).collect())
    }
}

fn first_of(mut rows: Rows, most: usize) -> Result<SomeAgents> {
    let next = rows.get(most).map(|&(id, _)| id);
    rows.truncate(most);
    Ok(SomeAgents { agents: nest(rows)?, next })
}

fn is_corrupt(error: &Error) -> bool {
    matches!(error, Error::Store(error) if error.kind() == StoreErrorKind::Corrupt)
}
