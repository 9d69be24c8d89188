//! Agents' workspaces, for `isolation = "worktree"`. Each is a clone of the user's repository, outside their checkout.
//!
//! Git's own worktrees share one stash, one set of branches and a lock, so agents in them could take each other's work.
//!
//! Each of these uses only those above it:
//!
//! | Module | Job |
//! |---|---|
//! | `interface`, `plan`, `disk` | the types that the runtime holds, the pure tables that say what a save does, and files |
//! | `place` | where workspaces are, and confined agents' own folders |
//! | `git` | running git, and moving objects so that a `git gc` takes none away |
//! | `lock` | who may touch a workspace |
//! | `repository` | reading an agent's repository without obeying its settings and hooks |
//! | `user` | the user's repository, and the agent's branch in it |
//! | `make` | naming a workspace, making it, and bringing it up to date |
//! | `save` | saving, showing and removing the agent's work |
//! | `commands` | running a set-up or a check, and undoing what it writes |
//! | `jobs` | what the runtime asks for |
//!
//! Every job can be repeated after a crash. A folder is removed only once the user's repository has all that is in it.
//!
//! Without the feature `workspaces`, the file `without_feature.rs` takes this one's place.

mod commands;
mod disk;
mod file_change;
pub(crate) mod git;
mod interface;
mod jobs;
mod lock;
mod make;
mod place;
mod plan;
mod repository;
mod save;
mod user;

pub(crate) use self::{
    commands::run_in_place,
    interface::{CommandResult, Entering, Occasion, Purpose, REPOSITORY_VARIABLES, Worktree, after, title_of},
    jobs::{Entered, read_checkout},
    lock::Lock,
    place::{OwnFolder, folder_of_workspaces, remove_local_folder},
};
pub use self::{file_change::FileChange, place::local_folder};

#[cfg(feature = "backlog")]
pub(crate) use self::{make::checkout::is_agents_branch, repository::Repository};
