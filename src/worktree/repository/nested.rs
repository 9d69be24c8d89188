//! Finding commits that exist only in a repository inside the workspace.

use std::{io::Result, path::PathBuf};

use walkdir::WalkDir;

use super::{open::Repository, refs::NOT_GIVEN};

/// Whether the repository has a commit that was made in it, and has not been pushed.
pub fn has_own_commits(repository: &Repository) -> Result<bool> {
    let unpushed = repository.refs().text(&[&["rev-list", "--all"], &NOT_GIVEN[..]].concat())?;
    if unpushed.is_empty() {
        return Ok(false);
    }
    // A dependency that was fetched by its tag is on no remote branch either. Only the log tells the two apart.
    let made_here = repository.commits_made_here()?;
    Ok(!repository.has_log()
        || repository.has("logs/refs/stash")
        || unpushed.lines().any(|commit| made_here.contains(commit)))
}

/// A repository anywhere in the folder, also under an ignored one, whose commits would be lost with it.
pub fn find_with_own_commits(outer: &Repository) -> Result<Option<PathBuf>> {
    let mut walk = WalkDir::new(&outer.folder).min_depth(1).into_iter();
    while let Some(entry) = walk.next() {
        // What cannot be read cannot be removed either, and that is reported then.
        let Ok(entry) = entry else { continue };
        let folder = entry.path().parent().unwrap_or(&outer.folder);
        let inner = if entry.file_name() == ".git" {
            if entry.file_type().is_dir() {
                walk.skip_current_dir();
            }
            Repository::open(folder, &outer.user_folder, &outer.supervisor)?
        } else if entry.file_name() == "HEAD" && folder.join("objects").is_dir() && folder.join("refs").is_dir() {
            // This is a bare repository.
            Some(Repository::with_git_folder(folder, folder.into(), &outer.user_folder, &outer.supervisor)?)
        } else {
            None
        };
        let Some(inner) = inner else { continue };
        // The commits of the workspace's own worktrees are saved with it.
        if inner.common_folder == outer.common_folder {
            continue;
        }
        if inner.refs().succeeds(&["rev-parse", "--git-dir"])? && has_own_commits(&inner)? {
            return Ok(Some(folder.strip_prefix(&outer.folder).unwrap_or(folder).into()));
        }
    }
    Ok(None)
}
