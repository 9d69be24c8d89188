//! The variables, the secrets and the workspace that a run works with.

use std::path::PathBuf;

use super::state::LiveTurn;
use crate::{secrets::Secrets, session::handle::TreeHandle, spec::launch::Env, worktree::Worktree};

impl LiveTurn {
    /// The variables that the agent's spec sets, overridden by those that its spawn sets. Each `${NAME}` in a value is
    /// replaced by this process's variable of that name.
    pub fn env(&self) -> Env {
        let mut env = Env::new();
        if let Some(spec) = self.request.profile.spec() {
            env.extend(expand_values(&spec.env));
        }
        if let Some(location) = &self.request.location {
            env.extend(expand_values(&location.env));
        }
        env
    }

    /// The values that this run masks. They are gathered on first use, since most runs mask nothing.
    pub fn secrets(&self, tree: &TreeHandle) -> &Secrets {
        self.secrets.get_or_init(|| {
            let inherited = std::env::vars_os()
                .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
            let own = self.env().into_iter().filter_map(|(name, value)| Some((name, value?)));
            Secrets::gather(tree.common().store.secrets(), inherited.chain(own))
        })
    }

    /// The workspace of the nearest ancestor that has one.
    pub fn inherited_worktree(&self) -> Option<Worktree> {
        let context = self.request.workspace_context.as_ref()?;
        Worktree::of(context.inherited.as_ref()?)
    }

    /// The workspace that the agent and its children work in: its own, or else an ancestor's.
    pub fn worktree_in_use(&self) -> Option<Worktree> {
        match self.worktree.get() {
            Some(own) => Some(Worktree::clone(own)),
            None => self.inherited_worktree(),
        }
    }

    pub fn has_children_at_work(&self) -> bool {
        self.request.workspace_context.as_ref().is_some_and(|context| context.has_children_at_work)
    }
}

/// The folder that `cwd` names inside a workspace's folder. Without a workspace, `cwd` starts from this process's folder.
pub(crate) fn folder_within(workspace: Option<PathBuf>, cwd: Option<&str>) -> PathBuf {
    let mut folder = workspace.unwrap_or_else(|| ".".into());
    if let Some(cwd) = cwd {
        folder.push(cwd);
    }
    folder
}

fn expand_values(env: &Env) -> impl Iterator<Item = (String, Option<String>)> {
    env.iter().map(|(name, value)| (name.clone(), value.as_deref().map(expand_variables)))
}

/// A variable that is not set is replaced by nothing. A `${` that is never closed stays as it is.
fn expand_variables(value: &str) -> String {
    let mut parts = value.split("${");
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.split_once('}') {
            Some((name, rest)) => {
                expanded.push_str(&std::env::var(name).unwrap_or_default());
                expanded.push_str(rest);
            }
            None => {
                expanded.push_str("${");
                expanded.push_str(part);
            }
        }
    }
    expanded
}
