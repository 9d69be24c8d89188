//! Reaching the user's repository from a workspace, and opening the workspace's own repository with the user's settings.

use std::{
    io::{self, Result},
    path::{Path, PathBuf},
};

use crate::worktree::{
    git::{Git, Supervisor},
    interface::Worktree,
    repository::{Refs, Repository, git_folder_of},
};

pub const NO_REPOSITORY: &str =
    "its folder is no longer a git repository; take what you need from it, and move it away";

impl Worktree {
    /// Git in the user's repository.
    pub(in crate::worktree) fn user(&self, supervisor: &Supervisor) -> Git {
        Git::in_git_folder(self.checkout.repository.as_ref(), supervisor)
    }

    /// The workspace's own repository. Gives `None` if the folder is missing, or is no repository.
    pub(in crate::worktree) fn repository(&self, supervisor: &Supervisor) -> Result<Option<Repository>> {
        if !Path::new(&self.checkout.repository).is_dir() {
            return Err(self.repository_is_gone());
        }
        let mut repository = Repository::open(self.path(), &self.users_git_folder()?, supervisor)?;
        if let Some(repository) = &mut repository {
            repository.heed_required_filters()?;
        }
        Ok(repository)
    }

    pub(in crate::worktree) fn repository_is_gone(&self) -> io::Error {
        let path = &self.checkout.repository;
        io::Error::other(format!(
            "its repository is no longer at {path}; if you have moved that, leave a link in its place"
        ))
    }

    /// The git folder of the checkout in which the run began. One of git's worktrees can have settings of its own.
    fn users_git_folder(&self) -> Result<PathBuf> {
        let repository = Path::new(&self.checkout.repository);
        match git_folder_of(self.checkout.top.as_ref())? {
            Some(folder) if folder.starts_with(repository) => Ok(folder),
            _ => Ok(repository.into()),
        }
    }

    /// The user's branches and remote branches, and the refs that are kept for this agent.
    pub(in crate::worktree) fn users_refs(&self, supervisor: &Supervisor) -> Result<Refs> {
        Refs::read(&self.user(supervisor), &["refs/heads", "refs/remotes", &self.kept_refs()])
    }

    /// The repository of the workspace from which the agent was spawned, if that is still there and is a clone.
    pub(in crate::worktree) fn parents_repository(&self, supervisor: &Supervisor) -> Result<Option<Repository>> {
        let Some(parent) = &self.checkout.parent else { return Ok(None) };
        let repository = Repository::open(parent.path.as_ref(), self.checkout.repository.as_ref(), supervisor)?;
        Ok(repository.filter(|repository| repository.git_folder == repository.common_folder))
    }
}
