//! Making an agent's repository in its folder.

use std::{
    io::{self, Result},
    path::Path,
};

use fs_err as fs;

use super::{
    clone::{check_out, new_repository},
    included,
    settings::UserSettings,
    submodules,
};
use crate::worktree::{
    disk,
    git::{Git, Supervisor},
    interface::Worktree,
    repository::{Notes, Refs, refs},
    user::Branch,
};

impl Worktree {
    /// Makes the folder, from the branch if there is one. It appears whole or not at all.
    pub(in crate::worktree) fn make(&self, supervisor: &Supervisor) -> Result<()> {
        let draft = self.private_folder().join("new");
        disk::remove_folder(&draft)?;
        let made = self.make_in(&draft, supervisor).and_then(|()| fs::rename(&draft, self.path()));
        if made.is_err() {
            // On a full disk the store may need the room to record the failure.
            disk::remove_folder(&draft)?;
        }
        made
    }

    fn make_in(&self, folder: &Path, supervisor: &Supervisor) -> Result<()> {
        let settings = self.user_settings(supervisor)?;
        let users_refs = Refs::read(&self.user(supervisor), &refs::SHARED)?;
        let branch = self.reference();
        let start = users_refs.get(&branch).unwrap_or(&self.workspace.head);
        let repository = new_repository(folder, &settings, &users_refs, &branch, start, supervisor)?;
        if let Some(parent) = self.parents_repository(supervisor)? {
            // The commit that the child starts from may be nowhere else yet.
            repository.take_objects(&parent.objects())?;
        }
        refs::write_ref(&repository.git_folder, "HEAD", &format!("ref: {branch}"))?;
        refs::write_ref(&repository.git_folder, &branch, start)?;
        self.first_notes(start).write(&repository.git_folder)?;
        if repository.refs().commit_of(start)?.is_none() {
            return Err(io::Error::other(format!(
                "the commit {start} that it starts from is no longer in the repository"
            )));
        }
        if users_refs.get(&branch).is_none() {
            Branch::read(self, &repository)?.create(start)?;
        }

        check_out(&repository, &settings, start)?;
        submodules::fill(&repository, &settings.top)?;
        included::copy(&repository, &settings.top, self.path())
    }

    /// The notes for a new repository that starts where the user's branch is.
    fn first_notes(&self, tip: &str) -> Notes {
        let mut notes = Notes { is_new: true, ..Notes::starting_at(tip) };
        if tip != self.workspace.head {
            notes.users_commit = Some(tip.into());
        }
        notes
    }

    pub(super) fn user_settings(&self, supervisor: &Supervisor) -> Result<UserSettings> {
        let top = Path::new(&self.checkout.top);
        let git_folder = Path::new(&self.checkout.repository);
        if !git_folder.is_dir() {
            return Err(self.repository_is_gone());
        }
        // The user may have removed the worktree in which the run began.
        let git = if top.join(".git").exists() { Git::in_folder(top, supervisor) } else { self.user(supervisor) };
        UserSettings::read(top, git_folder, &git)
    }
}
