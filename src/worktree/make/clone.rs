//! Making a new repository that has the user's settings, refs and objects.

use std::{
    io::{self, Result, Write},
    path::Path,
};

use fs_err as fs;

use super::settings::UserSettings;
use crate::worktree::{
    git::{Git, SHA256_DIGITS, Supervisor},
    repository::{Refs, Repository},
};

/// A repository with the user's settings, refs and objects, but no HEAD, no files and no `own_branch` yet.
///
/// `users_refs` must have been read already, so that all their objects come along. `any_commit` shows the kind of hash.
pub fn new_repository(
    folder: &Path,
    settings: &UserSettings,
    users_refs: &Refs,
    own_branch: &str,
    any_commit: &str,
    supervisor: &Supervisor,
) -> Result<Repository> {
    fs::create_dir_all(folder)?;
    let hash = if any_commit.len() == SHA256_DIGITS { "--object-format=sha256" } else { "--object-format=sha1" };
    let git = Git::in_folder(folder, supervisor).variable("GIT_DEFAULT_REF_FORMAT", "files");
    git.bytes(&["init", "--quiet", "--template=", hash])?;
    let repository = Repository::open(folder, &settings.git_folder, supervisor)?;
    let repository = repository.ok_or_else(|| io::Error::other("`git init` made no repository"))?;

    settings.copy_to(&repository.git_folder)?;
    users_refs.write_to_new(&repository.git_folder, own_branch)?;
    repository.take_users_objects()?;
    Ok(repository)
}

/// Writes the files of a new repository. No agent has had the repository yet, so its settings are still the user's.
pub fn check_out(repository: &Repository, settings: &UserSettings, commit: &str) -> Result<()> {
    let git = repository.in_its_folder().setting("checkout.workers=0");
    git.bytes(&["read-tree", "--reset", "-u", commit])?;
    set_hooks_folder(repository, settings, &repository.folder)
}

/// `files` is the folder that has the workspace's files.
pub fn set_hooks_folder(repository: &Repository, settings: &UserSettings, files: &Path) -> Result<()> {
    let Some(setting) = settings.hooks_setting(files) else { return Ok(()) };
    let mut config = fs::OpenOptions::new().append(true).open(repository.git_folder.join("config"))?;
    config.write_all(setting.as_bytes())
}
