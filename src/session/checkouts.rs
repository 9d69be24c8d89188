//! Giving each new child that gets a workspace the commit to start from.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    path::PathBuf,
    time::Duration,
};

use super::{caller::SessionCaller, live_turn::folder_within};
use crate::{
    AgentSpec, Error, Isolation, Limit, Result, Spawn,
    lifecycle::Checkout,
    text::quote,
    worktree::{Worktree, after, read_checkout},
};

/// We trust the settings of the repository that a workspace is made from.
const ONLY_FROM_OWN_WORKSPACE: &str = "a confined agent whose sandbox has `write` can give a child a workspace only from its own; give it a workspace too";

impl SessionCaller {
    /// Gives each request for a child with a workspace its base, or else its parent's HEAD, as that is now.
    ///
    /// A base that cannot be read is an error. If the HEAD cannot be read, the child finds that out when it starts, and fails
    /// alone.
    pub(super) async fn add_checkouts(&self, requests: &mut [Spawn]) -> Result<()> {
        let isolated = self.types_with_workspaces();
        if isolated.is_empty() && requests.iter().all(|request| request.references.is_none()) {
            return Ok(());
        }

        let own_worktree = self.turn().and_then(|turn| turn.worktree_in_use());
        let own_folder = own_worktree.as_ref().map(Worktree::dir);
        let may_have_made_a_repository =
            self.turn().is_some_and(|turn| turn.request.profile.may_have_made_a_repository());
        let limit = Duration::from_millis(self.tree.common().limits.get(Limit::WorkspaceTimeoutMs));
        // Each folder is read once for each base, even if that fails.
        let mut checkouts: BTreeMap<(PathBuf, Option<String>), Option<Checkout>> = BTreeMap::new();
        for request in requests {
            let base = request.named_base().map(String::from);
            let spec = match request.own_spec() {
                Some(own) => Some(&*own.spec).filter(|spec| spec.isolation == Isolation::Worktree),
                None => isolated.iter().copied().find(|spec| spec.name == request.agent),
            };
            let Some(spec) = spec else {
                if base.is_some() {
                    let agent = quote(&request.agent);
                    return Err(Error::invalid(format!("the type {agent} has no workspace, so it can have no base")));
                }
                continue;
            };
            let cwd = request.details.as_ref().and_then(|details| details.cwd.as_deref()).or(spec.cwd.as_deref());
            let folder = folder_within(own_folder.clone(), cwd);
            if may_have_made_a_repository && !own_worktree.as_ref().is_some_and(|own| own.confines(&folder)) {
                return Err(Error::not_allowed(ONLY_FROM_OWN_WORKSPACE));
            }
            let checkout = match checkouts.entry((folder, base)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => {
                    let (folder, base) = unknown.key().clone();
                    let has_base = base.is_some();
                    match read_checkout(folder, base, own_worktree.clone(), after(limit)).await {
                        Err(error) if has_base => return Err(Error::invalid(error.to_string())),
                        read => unknown.insert(read.ok()),
                    }
                }
            };
            request.details.get_or_insert_default().checkout = checkout.clone();
        }
        Ok(())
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
