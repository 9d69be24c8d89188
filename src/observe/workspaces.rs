//! Finding agents' workspaces, to show their changes or to remove them.

use std::{collections::BTreeMap, time::Duration};

use super::observer::Observer;
use crate::{
    AgentId, Error, Limit, Result,
    lifecycle::{Event, Index, Location, Record},
    store::{read, row::Row, snapshot},
    worktree::{FileChange, Worktree, after},
};

impl Observer {
    /// The change that the agent has made in its worktree, as a patch for `git apply`. It has what is not yet
    /// committed too, and still works once the folder is removed. It needs the repository to be on this machine.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the agent has no worktree, and [`Error::Setup`] if git fails.
    pub async fn diff(&self, id: AgentId) -> Result<Vec<u8>> {
        let (worktree, time_limit) = self.worktree_of(id).await?;
        worktree.diff(after(time_limit)).await.map_err(|error| Error::setup(error.to_string()))
    }

    /// The same change as [`diff`](Self::diff) gives, file by file, for a person to read.
    ///
    /// # Errors
    /// As for `diff`.
    pub async fn changed_files(&self, id: AgentId) -> Result<Vec<FileChange>> {
        let (worktree, time_limit) = self.worktree_of(id).await?;
        worktree.diff_by_file(after(time_limit)).await.map_err(|error| Error::setup(error.to_string()))
    }

    /// The agent's worktree, and how long git may take in it.
    async fn worktree_of(&self, id: AgentId) -> Result<(Worktree, Duration)> {
        let state = self.state_showing(id).await?;
        let no_worktree = || {
            Error::invalid(format!(
                "agent {id} has no worktree; name a child that has one, or give one with `isolation` or `--worktree`"
            ))
        };
        let worktree = state[state.find(id)?].location().and_then(Worktree::of).ok_or_else(no_worktree)?;
        Ok((worktree, Duration::from_millis(state.limit(Index::ROOT, Limit::WorkspaceTimeoutMs))))
    }

    /// The tree's worktrees that have not been removed, also if its history is damaged. Most trees have none, and then
    /// the history is not read.
    pub(crate) async fn worktrees(&self, root: AgentId) -> Result<Vec<Worktree>> {
        let mut has_damaged_row = false;
        let mut locations = BTreeMap::new();
        for (id, body) in self.all_rows(root).await? {
            let Ok(row) = Row::decode(id, &body) else {
                has_damaged_row = true;
                continue;
            };
            if let Some(workspace) = row.extra.and_then(|extra| extra.workspace) {
                locations.insert(id, Location { workspace: Some(workspace), ..Location::default() });
            }
        }
        if locations.is_empty() && !has_damaged_row {
            return Ok(Vec::new());
        }

        let mut worktrees: Vec<Worktree> = match snapshot::fold(&*self.store, root).await {
            Ok(state) => state.indexes().filter_map(|agent| Worktree::of(state[agent].location()?)).collect(),
            Err(Error::Damaged { .. }) => self.salvage_worktrees(root, locations).await?,
            Err(error) => return Err(error),
        };
        worktrees.retain(|worktree| !worktree.workspace.removed);
        Ok(worktrees)
    }

    /// Completes the `locations` that the rows gave, from the records that can still be read.
    async fn salvage_worktrees(
        &self,
        root: AgentId,
        mut locations: BTreeMap<AgentId, Location>,
    ) -> Result<Vec<Worktree>> {
        read::replay_sound_records(&*self.store, root, |record| update_location(&mut locations, record)).await?;
        let mut worktrees = Vec::new();
        for location in locations.values() {
            if let Some(worktree) = Worktree::of(location) {
                worktrees.push(worktree);
            } else if let Some(workspace) = &location.workspace
                && !workspace.removed
            {
                tracing::warn!(
                    "the workspace {} stays, since the record of its repository is damaged; take what you need from \
                     it, and delete it",
                    workspace.path
                );
            }
        }
        Ok(worktrees)
    }
}

/// Adds what the record says about its agent's location.
fn update_location(locations: &mut BTreeMap<AgentId, Location>, record: Record) {
    let (checkout, workspace) = match record.event {
        Event::Spawned { details: Some(details), .. } => (details.checkout, None),
        Event::Placed { checkout, workspace, .. } => (checkout.map(|checkout| *checkout), workspace),
        Event::Left { workspace, .. } => (None, workspace),
        _ => return,
    };
    if let Some(checkout) = checkout {
        locations.entry(record.agent).or_default().checkout = Some(checkout);
    }
    if let Some(workspace) = workspace {
        locations.entry(record.agent).or_default().workspace = Some(*workspace);
    }
}
