//! Repositories inside a workspace: filling submodules from the user's copies, and finding work that is in one.

use std::{
    io::Result,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use super::{
    disk,
    files::{Files, Submodule},
    git::{Git, short},
    make,
    refs::{self, NOT_GIVEN, Refs, given_name},
    repository::{Repository, move_files},
    settings::Source,
};

/// Gives each submodule the commit that the index names, with no network. `top` is the user's checkout.
pub(super) fn fill(repository: &Repository, top: &Path) -> Result<()> {
    if !repository.folder.join(".gitmodules").exists() {
        return Ok(());
    }
    for submodule in Files::submodules_of(repository)? {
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

/// It is made beside the outer repository's objects, so that the submodule appears whole or not at all.
fn make_copy(outer: &Repository, folder: &Path, users_copy: &Repository, commit: &str) -> Result<()> {
    let draft = outer.git_folder.join("subagents-submodule");
    disk::remove_folder(&draft)?;
    let user = Git::in_folder(&users_copy.folder, &outer.supervisor);
    let source = Source::read(&users_copy.folder, &users_copy.common_folder, &user)?;
    let users_refs = Refs::read(&user, &refs::SHARED)?;
    let repository = make::new_repository(&draft, &source, &users_refs, "", commit, &outer.supervisor)?;
    refs::write_ref(&repository.git_folder, "HEAD", commit)?;
    refs::write_ref(&repository.git_folder, &given_name("HEAD"), commit)?;
    make::check_out(&repository, &source, commit)?;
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
    if move_files(&inner.content(), &given, commit)? {
        git.bytes(&["update-ref", "--no-deref", "HEAD", commit])?;
        git.bytes(&["update-ref", &given_name("HEAD"), commit])?;
    }
    Ok(())
}

/// What a save is to do about a submodule.
pub(super) enum Verdict {
    Nothing,
    /// The agent has moved it on to a commit that exists elsewhere too.
    Commit,
    /// It has work that no commit of the outer repository can hold.
    Unsaved(String),
}

/// `users_top` is the user's checkout of the outer repository.
pub(super) fn judge(outer: &Repository, submodule: &Submodule, users_top: &Path) -> Result<Verdict> {
    let path = disk::path_of(&submodule.path);
    let folder = outer.folder.join(&path);
    if !folder.is_dir() {
        return Ok(Verdict::Commit);
    }
    let unsaved = |what: &str| Ok(Verdict::Unsaved(format!("`{}` is a submodule, and {what}", path.display())));
    let users_copy = Repository::open(&users_top.join(&path), &outer.user_folder, &outer.supervisor)?;
    let trusted = users_copy.map_or_else(|| outer.user_folder.clone(), |copy| copy.common_folder);
    let Some(inner) = Repository::open(&folder, &trusted, &outer.supervisor)? else {
        return if disk::list(&folder)?.is_empty() { Ok(Verdict::Nothing) } else { unsaved("has files but no `.git`") };
    };
    let git = inner.refs();
    let Some(head) = git.commit_of("HEAD")? else { return unsaved("has no commit") };
    if has_own_commits(&inner)? {
        return unsaved("has commits that are nowhere else; push them, or undo them");
    }
    let files = Files::look(&inner, &head, &users_top.join(&path))?;
    if files.may_differ || files.left_out.is_some() {
        return unsaved("its changes cannot go on this branch; commit and push them there, ignore them, or undo them");
    }

    // After a merge the index can be ahead of a submodule that nobody has touched. To commit that would undo the merge.
    if head == submodule.commit || git.commit_of(&given_name("HEAD"))?.as_ref() == Some(&head) {
        return Ok(Verdict::Nothing);
    }
    if git.commit_of(&submodule.commit)?.is_some() && git.is_ancestor(&submodule.commit, &head)? {
        return Ok(Verdict::Commit);
    }
    unsaved("is not at the commit that is staged for it; `git add` it, or run `git submodule update`")
}

/// Whether it has a commit that was made in it, and has not been pushed.
fn has_own_commits(repository: &Repository) -> Result<bool> {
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
pub(super) fn find_with_own_commits(outer: &Repository) -> Result<Option<PathBuf>> {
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
            // It is bare.
            Some(Repository::at(folder, folder.into(), &outer.user_folder, &outer.supervisor)?)
        } else {
            None
        };
        // The commits of the workspace's own worktrees are saved with it.
        let Some(inner) = inner.filter(|inner| inner.common_folder != outer.common_folder) else { continue };
        if inner.refs().succeeds(&["rev-parse", "--git-dir"])? && has_own_commits(&inner)? {
            return Ok(Some(folder.strip_prefix(&outer.folder).unwrap_or(folder).into()));
        }
    }
    Ok(None)
}
