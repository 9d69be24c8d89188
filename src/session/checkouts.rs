//! Giving each new child that gets a workspace the commit to start from.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use super::{caller::SessionCaller, live_turn::folder_within};
use crate::{
    AgentSpec, Isolation, Limit, Spawn,
    lifecycle::Checkout,
    worktree::{Worktree, after, read_checkout},
};

impl SessionCaller {
    /// Gives each request for a child with a workspace its parent's HEAD as that is now. If the HEAD cannot be read, the
    /// child finds that out when it starts, and fails alone.
    pub(super) async fn add_checkouts(&self, requests: &mut [Spawn]) {
        let isolated = self.types_with_workspaces();
        if isolated.is_empty() {
            return;
        }

        let own_worktree = self.turn().and_then(|turn| turn.worktree_in_use());
        let own_folder = own_worktree.as_ref().map(Worktree::dir);
        let limit = Duration::from_millis(self.tree.common().limits.get(Limit::WorkspaceTimeoutMs));
        // Each folder is read once, even if that fails.
        let mut checkouts: BTreeMap<PathBuf, Option<Checkout>> = BTreeMap::new();
        for request in requests {
            let Some(spec) = isolated.iter().find(|spec| spec.name == request.agent) else { continue };
            let details = request.details.get_or_insert_default();
            let cwd = details.cwd.as_deref().or(spec.cwd.as_deref());
            let folder = folder_within(own_folder.clone(), cwd);
            if let Some(known) = checkouts.get(&folder) {
                details.checkout = known.clone();
                continue;
            }
            details.checkout = read_checkout(folder.clone(), own_worktree.clone(), after(limit)).await.ok();
            checkouts.insert(folder, details.checkout.clone());
        }
    }

    /// Of the agent types that this session can spawn, those that get a workspace of their own.
    fn types_with_workspaces(&self) -> Vec<&AgentSpec> {
        let own_spec = self.turn().and_then(|turn| turn.request.profile.spec());
        let mut types: Vec<&AgentSpec> = match own_spec {
            Some(spec) if !spec.roster.is_empty() => spec.roster.iter().map(|member| &**member).collect(),
            _ => self.tree.common().types.values().map(|pinned| &*pinned.spec).collect(),
        };
        types.retain(|spec| spec.isolation == Isolation::Worktree);
        types
    }
}
