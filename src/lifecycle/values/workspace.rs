//! An agent's workspace, and what it is made from.

use serde::{Deserialize, Serialize};

use crate::json::is_default;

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
    /// Where its work has gone, once that is [merged](crate::Session::close_merged).
    #[serde(default, skip_serializing_if = "is_default")]
    pub merged: Option<Merged>,
}

/// A workspace's work, as it was merged into another branch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Merged {
    /// The commit of the workspace's branch that was merged.
    pub head: String,
    /// The commit of the other branch that has the work.
    pub commit: String,
}

impl Merged {
    /// Says that `commit` has all the work up to `head`.
    pub fn new(head: impl Into<String>, commit: impl Into<String>) -> Self {
        Self { head: head.into(), commit: commit.into() }
    }
}

/// The user's checkout that a workspace is made from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

impl Checkout {
    /// The top folder of the checkout.
    pub fn folder(&self) -> &str {
        &self.top
    }

    /// The repository's git folder.
    pub fn repository(&self) -> &str {
        &self.repository
    }

    /// The path from the top folder to where the agent works. It is empty for the top itself.
    pub fn subfolder(&self) -> &str {
        &self.prefix
    }

    /// The branch that the agent was spawned on: its [base](crate::Spawn::base) if that is one of the user's local branches,
    /// and otherwise the branch that its parent had out.
    pub fn branch(&self) -> Option<&str> {
        self.branch.as_deref()
    }
}
