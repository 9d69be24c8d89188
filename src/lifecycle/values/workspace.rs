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
