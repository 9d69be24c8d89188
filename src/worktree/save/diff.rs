//! The agent's own change: what `git diff main...BRANCH` shows.

use std::io::Result;

use super::{changed_files, position::Position};
use crate::{
    Workspace,
    worktree::{
        file_change::FileChange,
        git::{Git, Supervisor, commits, split_list},
        interface::Worktree,
        plan::Head,
        repository::{Files, Notes, Refs, Repository, refs::given_name},
    },
};

const PATCH: [&str; 7] = ["diff-tree", "-r", "--patch", "--binary", "--find-renames", "--no-ext-diff", "--no-textconv"];

/// What a change is the difference of, and a git that has both.
struct Sides {
    git: Git,
    before: String,
    after: String,
}

impl Worktree {
    /// The change as a patch.
    pub(in crate::worktree) fn patch(&self, supervisor: &Supervisor) -> Result<Vec<u8>> {
        let Sides { git, before, after } = self.sides(supervisor)?;
        git.bytes(&[&PATCH[..], &[&before, &after]].concat())
    }

    /// The change, file by file.
    pub(in crate::worktree) fn changed_files(&self, supervisor: &Supervisor) -> Result<Vec<FileChange>> {
        let Sides { git, before, after } = self.sides(supervisor)?;
        changed_files::between(&git, &before, &after)
    }

    /// While the folder exists, the change has what is not yet saved too.
    fn sides(&self, supervisor: &Supervisor) -> Result<Sides> {
        if let Some(repository) = self.repository(supervisor)?
            && let Some(sides) = self.unsaved_sides(&repository)?
        {
            return Ok(sides);
        }
        let saved = self.as_on_branch(supervisor)?;
        Ok(Sides { git: self.user(supervisor), before: saved.merge_base.unwrap_or(saved.base), after: saved.head })
    }

    /// Gives `None` if the branch has all that there is to show.
    fn unsaved_sides(&self, repository: &Repository) -> Result<Option<Sides>> {
        let notes = Notes::read(repository, &self.workspace.head)?;
        if notes.restore_point.is_some() {
            return Ok(None);
        }
        let position = Position::read(self, repository, &notes)?;
        let git = repository.content();
        let mut newest = position.work.clone();
        let mut history = position.work.clone();
        if position.head == Head::OnWork {
            let files = Files::compare(repository, &position.work, self.checkout.top.as_ref())?;
            if files.may_differ {
                newest = files.write_tree(repository, crate::program::temp_folder()?.path())?.tree;
            }
            // In the middle of a merge the files have the other side's changes, and the history does not yet.
            if let Some(merged) = repository.commits_in("MERGE_HEAD")?.pop() {
                history = commits::commit(&git, &git.tree_of(&newest)?, &[history, merged], "Merge")?;
            }
        }
        if newest == notes.synced {
            return Ok(None);
        }
        let before = self.fork_point(&git, &history, &position.refs)?;
        Ok(Some(Sides { git, before, after: newest }))
    }

    /// The record, brought up to date with the branch in the user's repository.
    pub(in crate::worktree) fn as_on_branch(&self, supervisor: &Supervisor) -> Result<Workspace> {
        let git = self.user(supervisor);
        let refs = self.users_refs(supervisor)?;
        let mut workspace = self.workspace.clone();
        workspace.kept = refs.direct.keys().filter(|name| name.starts_with(&self.kept_refs())).cloned().collect();
        let Some(tip) = refs.get(&self.reference()) else { return Ok(workspace) };
        // Once the user has merged the branch, its change could no longer be told from theirs. So the change is worked
        // out only when the branch has moved.
        if tip == workspace.head {
            return Ok(workspace);
        }

        let from = self.fork_point(&git, tip, &refs)?;
        let names = git.bytes(&["diff-tree", "-r", "-z", "--name-only", "--find-renames", &from, tip])?;
        workspace.files_changed = split_list(&names).count();
        workspace.head = tip.into();
        workspace.merge_base = (from != workspace.base).then_some(from);
        Ok(workspace)
    }

    /// The newest commit in the history of `tip` that is not the agent's: its base, or what it has since merged of the
    /// branch that it was spawned from.
    fn fork_point(&self, git: &Git, tip: &str, refs: &Refs) -> Result<String> {
        let base = &self.workspace.base;
        let spawned_from = self.checkout.branch.as_deref();
        let mut words = vec!["merge-base", "--all", tip, base];
        for (name, commit) in &refs.direct {
            // In the agent's repository, a branch that it has committed to is no longer the user's.
            let commit = refs.get(&given_name(name)).unwrap_or(commit);
            let Some(branch) = branch_name(name) else { continue };
            let is_origin = match spawned_from {
                Some(spawned_from) => branch == spawned_from,
                None => branch == "main" || branch == "master",
            };
            if is_origin {
                words.push(commit);
            }
        }
        // A base that has other agents' work is not in the history of the branch that this work was merged into.
        let candidates = git.ask(&words)?.unwrap_or_default();
        Ok(candidates.lines().find(|commit| commit != base).unwrap_or(base).into())
    }
}

/// The name of the branch that a ref stands for, be it here or on a remote.
fn branch_name(reference: &str) -> Option<&str> {
    if let Some(branch) = reference.strip_prefix("refs/heads/") {
        return Some(branch);
    }
    let (_remote, branch) = reference.strip_prefix("refs/remotes/")?.split_once('/')?;
    Some(branch)
}
