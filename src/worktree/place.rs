//! The folder that has all workspaces, and the folders that trees and confined agents have in it.

use std::{
    fs,
    io::{self, Result},
    path::{Path, PathBuf},
};

use crate::AgentId;

pub(crate) fn folder_of_workspaces() -> Result<PathBuf> {
    let variable = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(chosen) = variable("SUBAGENTS_WORKSPACES") {
        return std::path::absolute(chosen);
    }
    // The XDG specification says that a relative path is to be ignored.
    if let Some(state) = variable("XDG_STATE_HOME")
        && state.is_absolute()
    {
        return Ok(state.join("subagents/workspaces"));
    }
    match std::env::home_dir() {
        Some(home) => std::path::absolute(home.join(".local/state/subagents/workspaces")),
        None => Err(io::Error::other("this user has no home folder; name one for workspaces in SUBAGENTS_WORKSPACES")),
    }
}

/// What one confined agent has apart from a workspace.
pub(crate) struct OwnFolder {
    of_tree: PathBuf,
    agent: AgentId,
}

impl OwnFolder {
    pub fn of(root: AgentId, agent: AgentId) -> Result<Self> {
        Ok(Self { of_tree: local_folder(root)?, agent })
    }

    pub fn lasting(&self) -> PathBuf {
        self.of_tree.join(self.agent.to_string())
    }

    /// An agent that has no workspace to write to has its temporary files and caches here, for one run.
    pub fn scratch(&self) -> PathBuf {
        self.lasting().with_extension("scratch")
    }

    /// Makes the folder that has these two, for this user alone.
    pub fn make_place(&self) -> Result<()> {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.of_tree)
    }

    pub fn remove_scratch(&self) -> Result<()> {
        remove_folder(&self.scratch())
    }
}

/// The folder for what a tree keeps on this machine and not in its store, such as a log or a confined agent's sessions.
///
/// It is beside the workspaces, and may not exist yet. No confined agent can read it, apart from its own part. It is removed
/// when the tree is deleted or pruned from this machine.
///
/// # Errors
/// The user has no home folder, and `SUBAGENTS_WORKSPACES` is not set.
pub fn local_folder(root: AgentId) -> Result<PathBuf> {
    Ok(folder_of_workspaces()?.join(".trees").join(root.to_string()))
}

pub(crate) fn remove_local_folder(root: AgentId) -> Result<()> {
    match local_folder(root) {
        Ok(folder) => remove_folder(&folder),
        Err(_) => Ok(()),
    }
}

fn remove_folder(folder: &Path) -> Result<()> {
    if !folder.exists() {
        return Ok(());
    }
    #[cfg(feature = "workspaces")]
    return super::disk::remove_folder(folder);
    #[cfg(not(feature = "workspaces"))]
    fs::remove_dir_all(folder)
}
