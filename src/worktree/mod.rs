//! Agents' workspaces, for `isolation = "worktree"`. Each is a clone of the user's repository, outside their checkout.
//!
//! Git's own worktrees share one stash, one set of branches and a lock, so agents in them could take each other's work.
//!
//! | Start at | For |
//! |---|---|
//! | `jobs` | what the runtime asks for: entering, saving, removing and showing a workspace |
//! | `plan` | the tables that say what a save does |
//! | `repository` | how our git avoids obeying an agent's settings and hooks |
//! | `objects` | how a `git gc` is kept from taking anything away |
//!
//! Every job can be repeated after a crash. A folder is removed only once the user's repository has all that is in it.

mod adopt;
mod branch;
mod checkout;
mod commits;
mod diff;
mod disk;
mod files;
mod git;
mod included;
mod jobs;
mod lock;
mod make;
mod notes;
mod objects;
mod plan;
mod position;
mod reflog;
mod refs;
mod remove;
mod repository;
mod save;
mod settings;
mod strays;
mod submodules;
mod supervisor;
mod users_checkout;

use std::{
    io::{self, Result},
    path::{Path, PathBuf},
};

pub(crate) use self::{
    commits::title_of,
    git::REPOSITORY_VARIABLES,
    jobs::{Entered, Entering, read_checkout},
    lock::Lock,
    save::Occasion,
    supervisor::after,
};
use self::{git::Git, refs::Refs, repository::Repository, supervisor::Supervisor};
use crate::{
    Workspace,
    lifecycle::{Checkout, Location},
};

const NO_REPOSITORY: &str = "its folder is no longer a git repository; take what you need from it, and move it away";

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

    /// Where in it the agent works: the same subfolder as its parent did.
    pub fn dir(&self) -> PathBuf {
        self.path().join(&self.checkout.prefix).components().collect()
    }

    fn path(&self) -> &Path {
        self.workspace.path.as_ref()
    }

    fn name(&self) -> &str {
        self.path().file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    /// Beside the workspace. It has the lock, and whatever is half made or half removed.
    fn private_folder(&self) -> PathBuf {
        self.path().with_file_name(format!(".{}", self.name()))
    }

    /// The branch's full name, in both repositories.
    fn reference(&self) -> String {
        format!("refs/heads/{}", self.workspace.branch)
    }

    /// In the user's repository, the refs below this one have what is not on the branch.
    fn kept_refs(&self) -> String {
        format!("refs/subagents/{}", self.name())
    }

    fn user(&self, supervisor: &Supervisor) -> Git {
        Git::in_git_folder(self.checkout.repository.as_ref(), supervisor)
    }

    fn repository(&self, supervisor: &Supervisor) -> Result<Option<Repository>> {
        if !Path::new(&self.checkout.repository).is_dir() {
            return Err(self.repository_is_gone());
        }
        let mut repository = Repository::open(self.path(), &self.users_git_folder()?, supervisor)?;
        if let Some(repository) = &mut repository {
            repository.heed_required_filters()?;
        }
        Ok(repository)
    }

    fn repository_is_gone(&self) -> io::Error {
        let path = &self.checkout.repository;
        io::Error::other(format!(
            "its repository is no longer at {path}; if you have moved that, leave a link in its place"
        ))
    }

    /// That of the checkout in which the run began, since one of git's worktrees can have settings of its own.
    fn users_git_folder(&self) -> Result<PathBuf> {
        let repository = Path::new(&self.checkout.repository);
        let of_checkout = repository::git_folder_of(self.checkout.top.as_ref())?;
        Ok(of_checkout.filter(|folder| folder.starts_with(repository)).unwrap_or_else(|| repository.into()))
    }

    /// The user's branches and remote branches, and the refs that are kept for this agent.
    fn users_refs(&self, supervisor: &Supervisor) -> Result<Refs> {
        Refs::read(&self.user(supervisor), &["refs/heads", "refs/remotes", &self.kept_refs()])
    }

    /// That of the workspace from which it was spawned, if that is still there and is a clone.
    fn parents_repository(&self, supervisor: &Supervisor) -> Result<Option<Repository>> {
        let Some(parent) = &self.checkout.parent else { return Ok(None) };
        let repository = Repository::open(parent.path.as_ref(), self.checkout.repository.as_ref(), supervisor)?;
        Ok(repository.filter(|repository| repository.git_folder == repository.common_folder))
    }
}
