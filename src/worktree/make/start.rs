//! The commit that a workspace starts from, if its agent comes after siblings that have workspaces too.

use std::io::{self, Result};

use crate::{
    Workspace,
    worktree::{
        git::{Git, Supervisor, commits},
        interface::Worktree,
    },
};

impl Worktree {
    /// Has a workspace that is not made yet start from its base merged with the work of these others.
    pub(in crate::worktree) fn start_after(&mut self, others: &[Workspace], supervisor: &Supervisor) -> Result<()> {
        if others.is_empty() {
            return Ok(());
        }
        let user = self.user(supervisor);
        // The base may be only in the parent's repository, from which the new one gets its objects too.
        let git = match self.parents_repository(supervisor)? {
            Some(parent) => {
                parent.take_users_objects()?;
                parent.content()
            }
            None => user.clone(),
        };

        let mut others: Vec<&Workspace> = others.iter().collect();
        others.retain(|other| other.repository == self.workspace.repository);
        // The work of one that is not merged may build on that of one which is.
        others.sort_by_key(|other| other.merged.is_none());
        let mut start = self.workspace.base.clone();
        for other in others {
            let Some(work) = commit_with_work_of(other, &user)? else { continue };
            if has_rewritten_merge(&git, &start, other, &work)? {
                continue;
            }
            start = join(&git, &start, &work, other)?.ok_or_else(|| {
                io::Error::other(format!(
                    "it comes after {}, whose work conflicts with the rest of what it is to start from; merge the agents \
                     that it comes after, and then retry it",
                    other.branch
                ))
            })?;
        }
        self.workspace.base = start.clone();
        self.workspace.head = start;
        Ok(())
    }
}

/// Gives `None` if the workspace had no work, and its commit has gone with its branch.
fn commit_with_work_of(workspace: &Workspace, user: &Git) -> Result<Option<String>> {
    let tip = user.commit_of(&format!("refs/heads/{}", workspace.branch))?;
    let work = match (&workspace.merged, tip) {
        (Some(merged), Some(tip)) if tip != merged.head => tip,
        (Some(merged), _) => merged.commit.clone(),
        (None, tip) => tip.unwrap_or_else(|| workspace.head.clone()),
    };
    if user.commit_of(&work)?.is_some() {
        return Ok(Some(work));
    }
    if workspace.files_changed == 0 {
        return Ok(None);
    }
    Err(io::Error::other(format!("it comes after {}, whose work is no longer in the repository", workspace.branch)))
}

/// Whether `start` has the merged work under another commit, as after a rebase. A merge's message names the merged head.
fn has_rewritten_merge(git: &Git, start: &str, workspace: &Workspace, work: &str) -> Result<bool> {
    let Some(merged) = workspace.merged.as_ref().filter(|merged| merged.commit == work) else { return Ok(false) };
    let grep = format!("--grep={}", merged.head);
    Ok(!git.text(&["rev-list", "-n1", "--fixed-strings", &grep, start, &format!("^{work}")])?.is_empty())
}

/// A commit that has both, or `None` if they conflict.
fn join(git: &Git, start: &str, work: &str, of: &Workspace) -> Result<Option<String>> {
    if git.is_ancestor(work, start)? {
        return Ok(Some(start.into()));
    }
    if git.is_ancestor(start, work)? {
        return Ok(Some(work.into()));
    }
    let mut tree = commits::merged_tree(git, start, work)?;
    // What the work started from may be there under another commit, which git's history does not show.
    let own_start = of.merge_base.as_ref().unwrap_or(&of.base);
    if tree.is_none() && of.merged.is_none() && commits::has_changes_of(git, start, own_start)? {
        tree = commits::merged_tree_from(git, own_start, start, work)?;
    }
    let Some(tree) = tree else { return Ok(None) };
    commits::commit(git, &tree, &[start.into(), work.into()], &format!("Merge {}", of.branch)).map(Some)
}
