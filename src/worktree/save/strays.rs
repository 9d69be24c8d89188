//! Commits that an agent has left beside its work: in a stash, on another branch, or in a worktree that it added.
//!
//! All are kept. One is *left out* if it changes a file, or lines, that the work leaves alone: that is forgotten work, and no
//! earlier try at the same thing.

use std::{
    collections::BTreeSet,
    io::Result,
    path::{Path, PathBuf},
};

use super::position::Position;
use crate::worktree::{
    disk,
    git::{Git, as_text, commits, short, split_list},
    plan::Head,
    repository::{Files, Repository, refs::NOT_GIVEN},
};

pub struct Stray {
    pub commit: String,
    pub place: StrayPlace,
}

#[derive(PartialEq)]
pub enum StrayPlace {
    /// The commit is checked out.
    Head,
    Stash,
    Ref(String),
    Worktree(PathBuf),
    /// The commit was made with no branch checked out, and only git's log still knows of it.
    LeftBehind,
}

/// Finds the commits that are in the history of neither `work` nor `synced`, and that the agent was not given.
pub fn find(
    repository: &Repository,
    position: &Position,
    work: &str,
    synced: &str,
    users_top: &Path,
    scratch: &Path,
) -> Result<Vec<Stray>> {
    let git = repository.refs();
    let mut strays = Vec::new();
    if position.head == Head::Elsewhere {
        strays.push(Stray { commit: position.head_commit.clone(), place: StrayPlace::Head });
    }
    for commit in stashes(repository, position)? {
        strays.push(Stray { commit, place: StrayPlace::Stash });
    }

    let made_here = repository.commits_made_here()?;
    for (name, object) in &position.refs.direct {
        if object == work || !position.refs.is_changed(name) {
            continue;
        }
        if let Some(branch) = name.strip_prefix("refs/heads/") {
            strays.push(Stray { commit: object.clone(), place: StrayPlace::Ref(branch.into()) });
        } else if let Some(tag) = name.strip_prefix("refs/tags/")
            && let Some(commit) = git.commit_of(object)?
            && made_here.contains(&commit)
        {
            strays.push(Stray { commit, place: StrayPlace::Ref(tag.into()) });
        }
    }
    strays.extend(in_worktrees(repository, users_top, scratch)?);
    for commit in repository.commits_left_behind()? {
        strays.push(Stray { commit, place: StrayPlace::LeftBehind });
    }
    if strays.is_empty() {
        return Ok(strays);
    }

    let candidates: String = strays.iter().map(|stray| format!("{}\n", stray.commit)).collect();
    let list = |leaving_out: &[&str]| -> Result<BTreeSet<String>> {
        let words = [&["rev-list", "--ignore-missing", "--stdin"], leaving_out, &[work, synced]].concat();
        Ok(as_text(&git.feed(&words, candidates.as_bytes())?).lines().map(String::from).collect())
    };
    let mut own_commits = list(&NOT_GIVEN)?;
    // A commit that the agent has pushed is its own too. An older one that it only looked at, and has rewritten since,
    // is not.
    let mut pushed = list(&["--not"])?;
    pushed.retain(|commit| made_here.contains(commit));
    strays.retain(|stray| {
        let is_pushed_work = matches!(stray.place, StrayPlace::Ref(_)) && pushed.contains(&stray.commit);
        own_commits.remove(&stray.commit) || is_pushed_work
    });
    Ok(strays)
}

/// The commits in the stash, and those that a rebase or a merge has stashed by itself.
fn stashes(repository: &Repository, position: &Position) -> Result<Vec<String>> {
    let mut stashes = Vec::new();
    if position.refs.get("refs/stash").is_some() {
        let listed = repository.refs().text(&["rev-list", "--walk-reflogs", "refs/stash"])?;
        stashes.extend(listed.lines().map(String::from));
    }
    for file in ["rebase-merge/autostash", "rebase-apply/autostash", "MERGE_AUTOSTASH"] {
        stashes.extend(repository.commits_in(file)?);
    }
    Ok(stashes)
}

/// The files of each worktree that the agent has added, as a commit.
fn in_worktrees(repository: &Repository, users_top: &Path, scratch: &Path) -> Result<Vec<Stray>> {
    let mut strays = Vec::new();
    for git_folder in disk::list(&repository.common_folder.join("worktrees"))? {
        let pointer = git_folder.join(disk::read_text(&git_folder.join("gitdir"))?.trim_end());
        let Some(folder) = pointer.parent() else { continue };
        if !repository.may_follow_to(folder) {
            if folder.exists() {
                tracing::warn!("what is in {folder:?} is not saved, since it is outside a confined agent's workspace");
            }
            continue;
        }
        let Some(added) = Repository::open(folder, &repository.user_folder, &repository.supervisor)? else { continue };
        let Some(mut commit) = added.refs().commit_of("HEAD")? else { continue };
        let files = Files::compare(&added, &commit, users_top)?;
        if files.may_differ {
            let written = files.write_tree(&added, scratch)?;
            commit = commits::commit_aside(&added.content(), &written.tree, &commit)?;
        }
        strays.push(Stray { commit, place: StrayPlace::Worktree(folder.into()) });
    }
    Ok(strays)
}

impl Stray {
    /// If the commit is left out of `work`, says so with the remedy.
    pub fn why_left_out(&self, git: &Git, work: &str) -> Result<Option<String>> {
        if self.place != StrayPlace::Head
            && !self.changes_another_file(git, work)?
            && !self.changes_other_lines(git, work)?
        {
            return Ok(None);
        }
        let commit = short(&self.commit);
        Ok(Some(match &self.place {
            StrayPlace::Head => {
                format!("its commit {commit} is checked out, and does not carry its branch on; merge it there")
            }
            StrayPlace::Stash => "it left changes in the stash; apply them, or drop them".into(),
            StrayPlace::Ref(name) => format!("it left commits on `{name}`; merge that, or delete it"),
            StrayPlace::Worktree(folder) => format!("it left work in {}; merge that, or remove it", folder.display()),
            StrayPlace::LeftBehind => format!("it left the commit {commit} on no branch; merge it if it is wanted"),
        }))
    }

    fn changes_other_lines(&self, git: &Git, work: &str) -> Result<bool> {
        // With a git that is too old to merge, only the names of the files are compared.
        let Ok(Some(merged)) = commits::merged_tree(git, work, &self.commit) else { return Ok(false) };
        Ok(merged != git.tree_of(work)?)
    }

    fn changes_another_file(&self, git: &Git, work: &str) -> Result<bool> {
        let Some(fork) = git.ask(&["merge-base", work, &self.commit])? else { return Ok(true) };
        let mut paths = git.changed_paths(&fork, &self.commit)?;
        // A stash has its untracked files in a third parent.
        if self.place == StrayPlace::Stash
            && let Some(untracked) = git.commit_of(&format!("{}^3", self.commit))?
        {
            let listed = git.bytes(&["ls-tree", "-r", "-z", "--name-only", &untracked])?;
            paths.extend(split_list(&listed).map(Vec::from));
        }
        let in_work: BTreeSet<Vec<u8>> = git.changed_paths(&fork, work)?.into_iter().collect();
        Ok(paths.iter().any(|path| !in_work.contains(path)))
    }
}
