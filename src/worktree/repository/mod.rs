//! A repository that an agent can write: its files, its refs, its logs, and our notes on it.

mod confined;
mod drivers;
mod files;
mod index;
mod nested;
mod notes;
mod open;
mod operation;
mod reflog;
pub(super) mod refs;
mod untracked;

pub(crate) use self::open::Repository;
pub(super) use self::{
    drivers::Drivers,
    files::{Files, TreeOfFiles},
    nested::find_with_own_commits,
    notes::{Notes, RestorePoint},
    open::git_folder_of,
    reflog::OUR_MESSAGE,
    refs::Refs,
};
