//! Where an agent works: its folder, its workspace and its machine.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{
    Text,
    json::is_default,
    lifecycle::values::{Checkout, Workspace},
    spec::launch::Env,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Location {
    /// The folder that the agent's spawn named.
    pub cwd: Option<String>,
    /// The variables that the agent's spawn set.
    pub env: Env,
    /// The folder of the nearest ancestor that has a workspace.
    pub inherited_dir: Option<String>,
    pub checkout: Option<Checkout>,
    pub workspace: Option<Workspace>,
    /// The only machine on which the agent's turns can run.
    pub machine: Option<Text>,
    /// A runner has had the workspace since it was last saved, or a child that may share it is still at work.
    pub is_unsaved: bool,
    /// A runner has entered the workspace, and no save has been tried since. If the folder is gone, work is lost.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_in_use: bool,
    /// The agent is closed, and its workspace has been removed or must stay.
    pub is_put_away: bool,
}

impl Location {
    /// Where the agent and its children work, if that is in a workspace.
    pub fn dir(&self) -> Option<String> {
        let Some(workspace) = &self.workspace else { return self.inherited_dir.clone() };
        match &self.checkout {
            Some(checkout) if !checkout.prefix.is_empty() => {
                Some(Path::new(&workspace.path).join(&checkout.prefix).to_string_lossy().into())
            }
            _ => Some(workspace.path.clone()),
        }
    }

    /// Why a turn that ended now would not have all its work on its branch.
    pub fn why_unsaved(&self) -> Option<String> {
        let workspace = self.workspace.as_ref()?;
        let why = if self.is_unsaved { "its folder could not be saved" } else { workspace.problem.as_deref()? };
        Some(format!("its work is not all on the branch {}: {why}", workspace.branch))
    }
}

/// What a run is told of workspaces, if its agent has one or shares one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct WorkspaceContext {
    /// The location of the nearest ancestor that has a workspace.
    pub inherited: Option<Location>,
    pub has_children_at_work: bool,
    /// The workspaces whose merged work the agent's own starts from. The list is empty once the agent has its own.
    pub of_predecessors: Vec<Workspace>,
    /// The time until the turn's deadline.
    pub time_left_ms: u64,
}

/// What must still be done to a workspace that no runner has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum WorkspaceJob {
    Save,
    Remove,
}
