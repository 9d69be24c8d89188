//! Agents' workspaces, for `isolation = "worktree"`. Each is a clone of the user's repository, outside their checkout.
//!
//! Git's own worktrees share one stash, one set of branches and a lock, so agents in them could take each other's work.
//!
//! | Start at | For |
//! |---|---|
//! | `jobs` | what the runtime asks for: entering, saving, removing and showing a workspace |
//! | `plan` | the tables that say what a save does |
//! | `repository` | how our git avoids running anything that an agent wrote |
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
mod refs;
mod remove;
mod repository;
mod save;
mod settings;
mod strays;
mod submodules;
mod supervisor;

use std::{
    io::Result,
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
use self::{git::Git, repository::Repository, supervisor::Supervisor};
use crate::{
    Workspace,
    lifecycle::{Checkout, site::Site},
};

const NO_REPOSITORY: &str = "its folder is no longer a git repository; take what you need from it, and move it away";

/// An agent's workspace, whether or not its folder is there.
#[derive(Clone, Debug)]
pub(crate) struct Worktree {
    pub checkout: Checkout,
    pub workspace: Workspace,
}

impl Worktree {
    pub fn of(site: &Site) -> Option<Self> {
        Some(Self { checkout: site.checkout.clone()?, workspace: site.workspace.clone()? })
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
        Repository::open(self.path(), self.checkout.repository.as_ref(), supervisor)
    }

    /// That of the workspace from which it was spawned, if that is still there and is a clone.
    fn parents_repository(&self, supervisor: &Supervisor) -> Result<Option<Repository>> {
        let Some(parent) = &self.checkout.parent else { return Ok(None) };
        let repository = Repository::open(parent.path.as_ref(), self.checkout.repository.as_ref(), supervisor)?;
        Ok(repository.filter(|repository| repository.git_folder == repository.common_folder))
    }
}
