//! Removing a workspace once the user's repository has all its work. It can be repeated, and needs no free space.

use std::io::Result;

use fs_err as fs;

use crate::{
    Workspace,
    worktree::{
        disk,
        git::Supervisor,
        interface::{Occasion, Worktree},
        repository::{Repository, find_with_own_commits},
        user::NO_REPOSITORY,
    },
};

impl Worktree {
    /// Call it only with the workspace's lock. If the folder has something that is nowhere else, it stays, and the
    /// record's `problem` says why.
    pub(in crate::worktree) fn remove_locked(&self, supervisor: &Supervisor) -> Result<Workspace> {
        let has_repository = std::path::Path::new(&self.checkout.repository).is_dir();
        let problem = if !disk::exists(self.path()) {
            None
        } else if !has_repository {
            Some(self.repository_is_gone().to_string())
        } else {
            match self.adopt(supervisor)? {
                Some(repository) => self.save_for_removal(&repository)?,
                None => Some(NO_REPOSITORY.into()),
            }
        };
        let record = if has_repository { self.as_on_branch(supervisor)? } else { self.workspace.clone() };
        if problem.is_some() {
            return Ok(Workspace { problem, ..record });
        }

        // The folder is renamed first, so that no half of a workspace can be saved as if it were the whole.
        let discarded = self.private_folder().join("old");
        disk::remove_folder(&discarded)?;
        disk::if_found(fs::rename(self.path(), &discarded))?;
        disk::remove_folder(&discarded)?;
        let is_merged = record.merged.as_ref().is_some_and(|merged| merged.head == record.head);
        if has_repository && (is_merged || record.head == record.base) {
            self.delete_branch(&record.head, supervisor)?;
        }
        self.release_ports()?;
        disk::remove_folder(&self.private_folder())?;
        self.remove_old_place();
        Ok(Workspace { removed: true, problem: None, ..record })
    }

    /// Gives the reason, if the folder must stay.
    fn save_for_removal(&self, repository: &Repository) -> Result<Option<String>> {
        let unsaved = self.save_repository(repository, Occasion::Removal)?;
        if unsaved.in_folder.is_some() {
            return Ok(unsaved.in_folder);
        }
        if let Some(inner) = find_with_own_commits(repository)? {
            return Ok(Some(format!("the repository `{}` in it has commits that are nowhere else", inner.display())));
        }
        self.read_back(repository)?;
        if let Some(why) = unsaved.kept {
            tracing::warn!("{} lacks some of its agent's work: {why}", self.workspace.branch);
        }
        Ok(None)
    }

    /// Fails unless the user's repository has each commit, tree and file that the agent made.
    fn read_back(&self, repository: &Repository) -> Result<()> {
        let user = repository.user();
        let kept = format!("--glob={}", self.kept_refs());
        let mut words = vec!["rev-list", "--quiet", "--objects", &kept];
        let branch = self.reference();
        if user.ask(&["show-ref", "--quiet", "--verify", &branch])?.is_some() {
            words.push(&branch);
        }
        if user.commit_of(&self.workspace.base)?.is_some() {
            words.extend(["--not", &self.workspace.base]);
        }
        user.bytes(&words)?;
        Ok(())
    }

    fn delete_branch(&self, tip: &str, supervisor: &Supervisor) -> Result<()> {
        let user = self.user(supervisor);
        let branch = self.reference();
        if !self.is_being_rebased()? && self.users_checkouts(supervisor)?.is_empty() {
            // The deletion fails if the branch has just moved, or is gone already. Neither is an error.
            user.uninterrupted().succeeds(&["update-ref", "--no-deref", "-d", &branch, tip])?;
        }
        Ok(())
    }
}
