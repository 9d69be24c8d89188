//! Bringing an agent's repository up to date when a turn begins.

use std::io::Result;

use super::submodules;
use crate::worktree::{
    interface::Worktree,
    plan::Operation,
    repository::{Notes, OUR_MESSAGE, Repository, refs},
};

impl Worktree {
    /// Gives the agent the user's branches as they are now, and what the user has committed to the agent's own.
    pub(in crate::worktree) fn refresh(&self, repository: &Repository, notes: &mut Notes) -> Result<()> {
        let branch = self.reference();
        repository.update_given_refs(&refs::SHARED, &branch)?;

        let git = repository.refs();
        let Some(tip) = repository.user().commit_of(&branch)? else { return Ok(()) };
        let is_synced = |name: &str| -> Result<bool> { Ok(git.commit_of(name)?.as_ref() == Some(&notes.synced)) };
        // The files follow the user's commits only if the agent has done nothing since. Otherwise the two sides are
        // merged when the turn's work is saved.
        if tip != notes.synced && repository.operation() == Operation::None && is_synced("HEAD")? && is_synced(&branch)?
        {
            repository.take_users_objects()?;
            if repository.content().can_move_files(&notes.synced, &tip)? {
                notes.moving_to = Some(tip);
                notes.write(&repository.git_folder)?;
                self.finish_refreshing(repository, notes)?;
            }
        }
        submodules::fill(repository, self.checkout.top.as_ref())
    }

    /// Changes the files to the user's commit, if that has been begun.
    pub(in crate::worktree) fn finish_refreshing(&self, repository: &Repository, notes: &mut Notes) -> Result<()> {
        let Some(tip) = notes.moving_to.clone() else { return Ok(()) };
        repository.remove_stale_locks()?;
        // Git overwrites only files that differ between the two commits, and those had no changes when the move began.
        repository.content().bytes(&["read-tree", "--reset", "-u", &notes.synced, &tip])?;
        let git = repository.refs();
        for name in ["HEAD", &self.reference()] {
            git.bytes(&["update-ref", "-m", OUR_MESSAGE, name, &tip])?;
        }
        if !git.is_ancestor(&tip, &notes.synced)? {
            notes.users_commit = Some(tip.clone());
        }
        notes.synced = tip;
        notes.moving_to = None;
        notes.write(&repository.git_folder)
    }
}
