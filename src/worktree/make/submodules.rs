//! Filling a workspace's submodules from the user's copies of them.

use std::{io::Result, path::Path};

use super::{clone, settings::UserSettings};
use crate::worktree::{
    disk,
    git::{Git, short},
    repository::{
        Refs, Repository,
        refs::{self, given_name},
    },
};

/// Gives each submodule the commit that the index names, with no network. `top` is the user's checkout.
pub fn fill(repository: &Repository, top: &Path) -> Result<()> {
    if !repository.folder.join(".gitmodules").exists() {
        return Ok(());
    }
    for submodule in repository.submodules()? {
        let path = disk::path_of(&submodule.path);
        let folder = repository.folder.join(&path);
        // A sparse checkout leaves it out.
        if !folder.is_dir() || folder.is_symlink() {
            continue;
        }
        let users_folder = top.join(&path);
        let Some(users_copy) = Repository::open(&users_folder, &repository.user_folder, &repository.supervisor)? else {
            tracing::warn!(
                "the submodule {} is empty in the agent's workspace, as it is in your checkout; `git submodule update \
                 --init` there fills it from the next turn on",
                path.display()
            );
            continue;
        };
        if users_copy.refs().commit_of(&submodule.commit)?.is_none() {
            if disk::list(&folder)?.is_empty() {
                tracing::warn!(
                    "the submodule {} is empty in the agent's workspace, since your copy lacks the commit {}; `git \
                     submodule update` fetches it",
                    path.display(),
                    short(&submodule.commit)
                );
            }
            continue;
        }
        if disk::list(&folder)?.is_empty() {
            make_copy(repository, &folder, &users_copy, &submodule.commit)?;
        }
        if let Some(inner) = Repository::open(&folder, &users_copy.common_folder, &repository.supervisor)? {
            move_to(&inner, &submodule.commit)?;
            fill(&inner, &users_folder)?;
        }
    }
    Ok(())
}

/// The copy is made beside the outer repository's objects, so that the submodule appears whole or not at all.
fn make_copy(outer: &Repository, folder: &Path, users_copy: &Repository, commit: &str) -> Result<()> {
    let draft = outer.git_folder.join("subagents-submodule");
    disk::remove_folder(&draft)?;
    let user = Git::in_folder(&users_copy.folder, &outer.supervisor);
    let settings = UserSettings::read(&users_copy.folder, &users_copy.common_folder, &user)?;
    let users_refs = Refs::read(&user, &refs::SHARED)?;
    let repository = clone::new_repository(&draft, &settings, &users_refs, "", commit, &outer.supervisor)?;
    refs::write_ref(&repository.git_folder, "HEAD", commit)?;
    refs::write_ref(&repository.git_folder, &given_name("HEAD"), commit)?;
    clone::check_out(&repository, &settings, commit)?;
    fs_err::rename(draft, folder)
}

/// Moves a submodule that is still where we put it.
fn move_to(inner: &Repository, commit: &str) -> Result<()> {
    let git = inner.refs();
    let Some(given) = git.commit_of(&given_name("HEAD"))? else { return Ok(()) };
    if given == commit || git.commit_of("HEAD")?.as_ref() != Some(&given) {
        return Ok(());
    }
    inner.take_users_objects()?;
    if inner.content().move_files(&given, commit)? {
        git.bytes(&["update-ref", "--no-deref", "HEAD", commit])?;
        git.bytes(&["update-ref", &given_name("HEAD"), commit])?;
    }
    Ok(())
}
