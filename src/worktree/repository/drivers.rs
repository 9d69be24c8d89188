//! The user's filters and merge drivers, as they may run on a confined agent's work.
//!
//! Git runs them in the folder of the files, where `./clean.sh` or `python -m tool` would be the agent's code.

use std::{
    io::Result,
    path::{Path, PathBuf},
};

use crate::worktree::git::Git;

const CHECKOUT_VARIABLE: &str = "SUBAGENTS_CHECKOUT";
/// These filters run nothing of the repository's.
const SELF_CONTAINED: [&str; 3] = ["git-lfs", "git-crypt", "cat"];

pub struct Drivers {
    filters: Vec<Driver>,
    merge_drivers: Vec<Driver>,
    users_checkout: PathBuf,
}

struct Driver {
    /// This is a key such as `filter.lfs.clean`.
    key: String,
    command: String,
}

impl Driver {
    fn name(&self) -> &str {
        let after_section = self.key.split_once('.').map_or("", |(_, rest)| rest);
        after_section.rsplit_once('.').map_or("", |(name, _)| name)
    }
}

impl Drivers {
    pub fn read(user: &Git, user_folder: &Path) -> Result<Self> {
        let keys = r"^(filter\..*\.(clean|smudge|process)|merge\..*\.driver)$";
        let listed = user.ask(&["config", "--null", "--get-regexp", keys])?.unwrap_or_default();
        let entries = listed.split('\0').filter_map(|entry| entry.split_once('\n'));
        let drivers = entries.map(|(key, command)| Driver { key: key.into(), command: command.into() });
        let (filters, merge_drivers) = drivers.partition(|driver| driver.key.starts_with("filter."));

        let main_git_folder = user_folder.ancestors().find(|folder| folder.ends_with(".git"));
        let users_checkout = main_git_folder.and_then(Path::parent).unwrap_or(user_folder).into();
        Ok(Self { filters, merge_drivers, users_checkout })
    }

    pub fn has_filter(&self, name: &str) -> bool {
        self.filters.iter().any(|filter| filter.name() == name)
    }

    /// Whether the filter of this name may run files of the checkout in which it is started.
    pub fn may_run_files(&self, name: &str) -> bool {
        let is_self_contained = |filter: &Driver| {
            let program = filter.command.split_whitespace().next().unwrap_or("cat").trim_matches(['"', '\'']);
            let is_relative_path = program.contains('/') && !program.starts_with('/');
            !is_relative_path && SELF_CONTAINED.iter().any(|known| Path::new(program).ends_with(known))
        };
        self.filters.iter().any(|filter| filter.name() == name && !is_self_contained(filter))
    }

    /// Has the filters run from the user's checkout. A merge driver is given files in the agent's folder, so it cannot be
    /// moved, and git's own merge of text takes its place.
    pub fn make_safe(&self, git: &Git) -> Git {
        let mut git = git.variable(CHECKOUT_VARIABLE, &self.users_checkout);
        let forget_workspace = "unset GIT_WORK_TREE GIT_INDEX_FILE GIT_OBJECT_DIRECTORY";
        for Driver { key, command } in &self.filters {
            if !command.is_empty() {
                git = git.setting(&format!("{key}=cd \"${CHECKOUT_VARIABLE}\" || exit; {forget_workspace}; {command}"));
            }
        }
        for Driver { key, command } in &self.merge_drivers {
            // `true` keeps our side, and runs nothing.
            if command != "true" {
                // A binary file makes `merge-file` fail, and must count as a conflict.
                git = git.setting(&format!("{key}=git merge-file %A %O %B || exit 1"));
            }
        }
        git
    }
}
