//! The types that the runtime holds, and hands to a workspace's jobs. Nothing here runs git.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use crate::{
    TurnId, Workspace,
    lifecycle::{Checkout, Location},
    text::head,
};

/// Git sets these variables for its hooks. Inherited from there, they would point git at another repository.
pub(crate) const REPOSITORY_VARIABLES: [&str; 8] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_PREFIX",
    "GIT_NAMESPACE",
];
const TITLE_BYTES: usize = 200;
/// A workspace is a confined agent's if its private folder has this file. So any process knows that without the store.
const CONFINED_FILE: &str = "subagents-confined";

/// An agent's workspace, whether or not its folder is there.
#[derive(Clone, Debug)]
pub(crate) struct Worktree {
    pub checkout: Checkout,
    pub workspace: Workspace,
    /// The journal says that a runner has had the folder, and that no save has been tried since.
    pub was_in_use: bool,
}

impl Worktree {
    pub fn of(location: &Location) -> Option<Self> {
        Some(Self {
            checkout: location.checkout.clone()?,
            workspace: location.workspace.clone()?,
            was_in_use: location.is_in_use,
        })
    }

    /// The folder that the agent works in. It is the same subfolder of the repository that its parent worked in.
    pub fn dir(&self) -> PathBuf {
        self.path().join(&self.checkout.prefix).components().collect()
    }

    pub(super) fn path(&self) -> &Path {
        self.workspace.path.as_ref()
    }

    pub(super) fn name(&self) -> &str {
        self.path().file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    /// A hidden folder beside the workspace. It has the lock, and whatever is half made or half removed.
    pub(super) fn private_folder(&self) -> PathBuf {
        private_folder_of(self.path())
    }

    pub(super) fn confined_file(&self) -> PathBuf {
        self.private_folder().join(CONFINED_FILE)
    }

    pub fn is_confined(&self) -> bool {
        self.confined_file().exists()
    }

    /// Whether the folder is named as one inside this workspace, and this is a confined agent's.
    pub fn confines(&self, folder: &Path) -> bool {
        folder.starts_with(self.path()) && self.is_confined()
    }

    /// The temporary files and the caches of the confined agents that work here.
    pub fn scratch_folder(&self) -> PathBuf {
        self.private_folder().join("scratch")
    }

    /// The branch's full name, in both repositories.
    pub(super) fn reference(&self) -> String {
        format!("refs/heads/{}", self.workspace.branch)
    }

    /// In the user's repository, the refs below this one have what is not on the branch.
    pub(super) fn kept_refs(&self) -> String {
        format!("refs/subagents/{}", self.name())
    }

    /// The file that has the first of the workspace's ports.
    pub(super) fn port_file(&self) -> PathBuf {
        self.private_folder().join("port")
    }

    /// The first of the ten ports that are this workspace's alone.
    pub fn first_port(&self) -> Option<u16> {
        std::fs::read_to_string(self.port_file()).ok()?.parse().ok()
    }

    /// The file that names the turn which has begun here, and whose work is not all saved.
    pub(super) fn open_turn_file(&self) -> PathBuf {
        self.private_folder().join("turn")
    }
}

fn private_folder_of(workspace: &Path) -> PathBuf {
    workspace.with_file_name(format!(".{}", workspace.file_name().unwrap_or_default().display()))
}

/// The top of the confined workspace that has this folder. A workspace that is being made counts too.
pub(super) fn confined_top(folder: &Path) -> Option<&Path> {
    let is_top = |top: &&Path| {
        let is_draft = top.ends_with("new") && top.with_file_name(CONFINED_FILE).exists();
        is_draft || private_folder_of(top).join(CONFINED_FILE).exists()
    };
    // An agent could make such a file further in.
    folder.ancestors().filter(is_top).last()
}

/// A turn that is about to run in a workspace.
pub(crate) struct Entering {
    pub turn: TurnId,
    /// The title for the commit of what the turn leaves uncommitted.
    pub title: Option<String>,
    pub is_confined: bool,
}

/// Why a workspace is saved.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Occasion {
    /// The runner says that its work is done.
    Done,
    /// The runner has gone in any other way.
    Stopped,
    /// The folder is about to be removed.
    Removal,
}

/// Why a command of the user's runs in a workspace.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Setup,
    Check,
}

/// How a set-up or a check went.
pub(crate) struct CommandResult {
    /// The commit that the command ran on.
    pub commit: Option<String>,
    /// The end of what it printed.
    pub output: String,
    /// How it ended, unless it succeeded.
    pub failure: Option<String>,
    /// The tracked files whose changes by a set-up were undone.
    pub undone: Vec<String>,
}

/// The first line of a task, as a commit's title.
pub(crate) fn title_of(task: &str) -> Option<String> {
    let line = task.lines().map(str::trim).find(|line| !line.is_empty())?;
    Some(head(line, TITLE_BYTES).replace(char::is_control, " "))
}

/// A `stop` for a job that may take `limit`. It completes after that time, with the reason to stop.
pub(crate) async fn after(limit: Duration) -> String {
    tokio::time::sleep(limit).await;
    format!("it had not ended after {}", humantime::format_duration(limit))
}
