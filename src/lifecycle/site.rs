//! Where an agent works: its folder, its worktree and its machine.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Text, WorkerId, json::is_default, spec::launch::Env};

/// An agent's own clone of the repository, and its branch in the user's.
///
/// It starts from its parent's HEAD as that was at the spawn. At each ending its work is saved to the branch, and a turn
/// whose work is not there fails with [`StopReason::UnsavedWork`](crate::StopReason::UnsavedWork). Closing the agent or
/// deleting its tree removes the folder, and keeps a branch that has work.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Workspace {
    /// Its folder, which is outside the user's checkout.
    pub path: String,
    /// Its branch.
    pub branch: String,
    /// The commit that it started from.
    pub base: String,
    /// The branch's commit when its work was last saved.
    pub head: String,
    /// If the agent has merged or rebased, the commit from which its own change counts, in place of `base`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub merge_base: Option<String>,
    /// How many files its own change has.
    pub files_changed: usize,
    /// The git folder of the user's repository.
    pub repository: String,
    /// Whether the folder has been removed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub removed: bool,
    /// Why some of its work is not on the branch, with the remedy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub problem: Option<String>,
    /// Refs in the user's repository that have what is not on the branch, such as a stash, unfinished files, or commits
    /// from before a rebase.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kept: Vec<String>,
}

/// What a workspace is made from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Checkout {
    /// The folder of the user's own checkout.
    pub(crate) top: String,
    pub(crate) repository: String,
    pub(crate) base: String,
    /// Where in the checkout the parent works.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) prefix: String,
    /// The branch that the parent had out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) branch: Option<String>,
    /// The workspace that the parent works in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) parent: Option<Box<Workspace>>,
    /// The folder's earlier path, if it has been told to move.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) moved_from: Option<String>,
}

/// What a run is told of workspaces, if it has one or shares one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct WorkspaceContext {
    /// That of the nearest ancestor that has a workspace.
    pub inherited: Option<Location>,
    pub has_children_at_work: bool,
    /// Until its deadline.
    pub time_left_ms: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Location {
    /// From its spawn.
    pub cwd: Option<String>,
    pub env: Env,
    /// The folder of the nearest ancestor that has a worktree.
    pub inherited_dir: Option<String>,
    pub checkout: Option<Checkout>,
    pub workspace: Option<Workspace>,
    /// The only one on which its turns can run.
    pub machine: Option<Text>,
    /// A runner has had the worktree since it was last saved, or a child that may share it is still at work.
    pub is_unsaved: bool,
    /// A runner has entered its workspace, and no save has been tried since. If the folder is gone, so is work.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_in_use: bool,
    /// It is closed, and its worktree has been removed or must stay.
    pub is_put_away: bool,
}

impl Location {
    /// Where the agent and its children work, if that is in a worktree.
    pub fn dir(&self) -> Option<String> {
        match (&self.workspace, &self.checkout) {
            (Some(workspace), Some(checkout)) if !checkout.prefix.is_empty() => {
                Some(Path::new(&workspace.path).join(&checkout.prefix).to_string_lossy().into())
            }
            (Some(workspace), _) => Some(workspace.path.clone()),
            (None, _) => self.inherited_dir.clone(),
        }
    }

    /// Why a turn that ended now would not have all its work on its branch.
    pub fn why_unsaved(&self) -> Option<String> {
        let workspace = self.workspace.as_ref()?;
        let why = match &workspace.problem {
            _ if self.is_unsaved => "its folder could not be saved",
            Some(problem) => problem,
            None => return None,
        };
        Some(format!("its work is not all on the branch {}: {why}", workspace.branch))
    }
}

/// What is owed to a worktree that no runner has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum WorkspaceJob {
    Save,
    Remove,
}

/// The queue of the agents that need this runner on this machine. No type's name has a tab.
pub(crate) fn queue_name(runner: &str, machine: &str) -> Text {
    format!("{runner}\t{machine}").into()
}

/// The queue of the agents that need this runner in this host's process. No machine's name has a tab either.
pub(crate) fn host_queue_name(runner: &str, host: WorkerId) -> Text {
    format!("{runner}\t\t{host}").into()
}

pub(super) fn host_of(queue_name: &str) -> Option<&str> {
    queue_name.split_once("\t\t").map(|(_, host)| host)
}

/// The runner that a lane needs, unless it is another machine's or another host's.
pub(crate) fn runner_for_queue<'a>(queue_name: &'a str, machine: Option<&str>, worker: WorkerId) -> Option<&'a str> {
    let Some((runner, needed)) = queue_name.split_once('\t') else { return Some(queue_name) };
    let is_here = match host_of(queue_name) {
        Some(host) => host == worker.to_string(),
        None => machine.is_none_or(|machine| machine == needed),
    };
    is_here.then_some(runner)
}
