//! What our git, which is not confined, must look out for in a confined agent's repository.

use std::{
    io::{Error, Result},
    path::{Path, PathBuf},
};

use walkdir::{DirEntry, WalkDir};

use crate::worktree::git::Git;

/// The variable that tells a filter where the user's checkout is.
pub(super) const CHECKOUT_VARIABLE: &str = "SUBAGENTS_CHECKOUT";

/// What a confined agent's repository gets in place of the user's filters and merge drivers. Git runs those in the agent's
/// folder, where `./clean.sh` or `python -m tool` would be the agent's code.
pub(super) struct Drivers {
    pub settings: Vec<String>,
    pub users_checkout: PathBuf,
    filter_names: Vec<String>,
}

impl Drivers {
    pub fn read(user: &Git, user_folder: &Path) -> Result<Self> {
        let main_git_folder = user_folder.ancestors().find(|folder| folder.ends_with(".git"));
        let users_checkout = main_git_folder.and_then(Path::parent).unwrap_or(user_folder).into();
        let mut drivers = Self { settings: Vec::new(), users_checkout, filter_names: Vec::new() };

        let keys = r"^(filter\..*\.(clean|smudge|process)|merge\..*\.driver)$";
        let listed = user.ask(&["config", "--null", "--get-regexp", keys])?.unwrap_or_default();
        for (key, command) in listed.split('\0').filter_map(|entry| entry.split_once('\n')) {
            let Some(filter_key) = key.strip_prefix("filter.") else {
                // A driver is given files in the agent's folder, so it cannot be moved.
                let replacement = if command == "true" { command } else { "git merge-file %A %O %B" };
                drivers.settings.push(format!("{key}={replacement}"));
                continue;
            };
            if let Some((name, _)) = filter_key.rsplit_once('.') {
                drivers.filter_names.push(name.into());
            }
            if !command.is_empty() {
                let forget_workspace = "unset GIT_WORK_TREE GIT_INDEX_FILE GIT_OBJECT_DIRECTORY";
                drivers
                    .settings
                    .push(format!("{key}=cd \"${CHECKOUT_VARIABLE}\" || exit; {forget_workspace}; {command}"));
            }
        }
        Ok(drivers)
    }

    /// Fails if a write of ours to the git folder could land outside `top`, or a read of it could hang.
    pub fn check_git_folder(&self, git_folder: &Path, top: &Path) -> Result<()> {
        let refuse = |path: &Path, fault: &str| {
            let path = path.display();
            Err(Error::other(format!("{path} {fault}, which a confined agent's git folder may not; remove it")))
        };
        if !git_folder.starts_with(top.canonicalize()?) {
            return refuse(&top.join(".git"), "leads out of the workspace");
        }
        let walk = WalkDir::new(git_folder).into_iter().filter_entry(|entry| !self.is_never_touched(entry));
        for entry in walk {
            let entry = match entry {
                Err(error) if error.io_error().is_some_and(|error| error.kind() == std::io::ErrorKind::NotFound) => {
                    continue;
                }
                other => other?,
            };
            if !entry.file_type().is_file() && !entry.file_type().is_dir() {
                return refuse(entry.path(), "is a link or a special file");
            }
        }
        Ok(())
    }

    /// We make links to the user's hooks and to their filters' keys, and do not go there again.
    fn is_never_touched(&self, entry: &DirEntry) -> bool {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 1 && (name == "hooks" || self.filter_names.iter().any(|filter| *filter == name))
    }
}
