//! Finding a tree's workspaces in order to remove them, also when its history is damaged.

use std::collections::BTreeMap;

use super::Observer;
use crate::{
    AgentId, Error, Result,
    lifecycle::{Event, Location, Record},
    store::{read, row::Row, snapshot},
    worktree::Worktree,
};

impl Observer {
    /// Those of a tree that have not been removed. Most trees have none, and their history is not read.
    pub(crate) async fn worktrees(&self, root: AgentId) -> Result<Vec<Worktree>> {
        let mut has_damaged_row = false;
        let mut in_rows = BTreeMap::new();
        for (id, body) in self.store.rows_from(root, AgentId::LOWEST, usize::MAX).await? {
            let Ok(row) = Row::decode(id, &body) else {
                has_damaged_row = true;
                continue;
            };
            if let Some(workspace) = row.extra.and_then(|extra| extra.workspace) {
                in_rows.insert(id, Location { workspace: Some(workspace), ..Location::default() });
            }
        }
        if in_rows.is_empty() && !has_damaged_row {
            return Ok(Vec::new());
        }

        let mut worktrees: Vec<Worktree> = match snapshot::fold(&*self.store, root).await {
            Ok(state) => state.indexes().filter_map(|agent| Worktree::of(state[agent].location()?)).collect(),
            Err(Error::Damaged { .. }) => self.salvage_worktrees(root, in_rows).await?,
            Err(error) => return Err(error),
        };
        worktrees.retain(|worktree| !worktree.workspace.removed);
        Ok(worktrees)
    }

    /// Completes `sites` from the records that can still be read.
    async fn salvage_worktrees(&self, root: AgentId, mut sites: BTreeMap<AgentId, Location>) -> Result<Vec<Worktree>> {
        read::replay_sound_records(&*self.store, root, |record| note_site(&mut sites, record)).await?;
        let mut worktrees = Vec::new();
        for location in sites.values() {
            match (Worktree::of(location), &location.workspace) {
                (Some(worktree), _) => worktrees.push(worktree),
                (None, Some(workspace)) if !workspace.removed => tracing::warn!(
                    "the workspace {} stays, since the record of its repository is damaged; take what you need from \
                     it, and delete it",
                    workspace.path
                ),
                (None, _) => {}
            }
        }
        Ok(worktrees)
    }
}

fn note_site(sites: &mut BTreeMap<AgentId, Location>, record: Record) {
    let (checkout, workspace) = match record.event {
        Event::Spawned { details: Some(details), .. } => (details.checkout, None),
        Event::Placed { checkout, workspace, .. } => (checkout.map(|checkout| *checkout), workspace),
        Event::Left { workspace, .. } => (None, workspace),
        _ => return,
    };
    if let Some(checkout) = checkout {
        sites.entry(record.agent).or_default().checkout = Some(checkout);
    }
    if let Some(workspace) = workspace {
        sites.entry(record.agent).or_default().workspace = Some(*workspace);
    }
}
