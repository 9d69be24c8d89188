//! Making an agent's repository, and bringing it up to date when a turn begins.

use std::{
    io::{self, Result, Write},
    path::Path,
};

use fs_err as fs;

use super::{
    Worktree,
    branch::Branch,
    disk,
    git::Git,
    included,
    notes::Notes,
    objects,
    plan::Operation,
    reflog::OUR_MESSAGE,
    refs,
    refs::Refs,
    repository::{Repository, can_move_files},
    settings::Source,
    submodules,
    supervisor::Supervisor,
};

impl Worktree {
    /// Makes the folder, from the branch if there is one. It appears whole or not at all.
    pub(super) fn make(&self, supervisor: &Supervisor) -> Result<()> {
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
        let source = self.source(supervisor)?;
        let users_refs = Refs::read(&self.user(supervisor), &refs::SHARED)?;
        let branch = self.reference();
        let start = users_refs.get(&branch).unwrap_or(&self.workspace.head);
        let repository = new_repository(folder, &source, &users_refs, &branch, start, supervisor)?;
        if let Some(parent) = self.parents_repository(supervisor)? {
            // The commit that the child starts from may be nowhere else yet.
            objects::share(&parent.objects(), &repository.objects())?;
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

        check_out(&repository, &source, start)?;
        submodules::fill(&repository, &source.top)?;
        included::copy(&repository, &source.top, self.path())
    }

    /// For a repository that starts where the user's branch is.
    pub(super) fn first_notes(&self, tip: &str) -> Notes {
        let mut notes = Notes::starting_at(tip);
        if tip != self.workspace.head {
            notes.users_commit = Some(tip.into());
        }
        notes
    }

    pub(super) fn source(&self, supervisor: &Supervisor) -> Result<Source> {
        let top = Path::new(&self.checkout.top);
        let git_folder = Path::new(&self.checkout.repository);
        if !git_folder.is_dir() {
            return Err(self.repository_is_gone());
        }
        // The user may have removed the worktree in which the run began.
        let git = if top.join(".git").exists() { Git::in_folder(top, supervisor) } else { self.user(supervisor) };
        Source::read(top, git_folder, &git)
    }

    /// Gives the agent the user's branches as they are now, and what the user has committed to the agent's own.
    pub(super) fn refresh(&self, repository: &Repository, notes: &mut Notes) -> Result<()> {
        let branch = self.reference();
        repository.update_given_refs(&refs::SHARED, &branch)?;

        let git = repository.refs();
        let Some(tip) = repository.user().commit_of(&branch)? else { return Ok(()) };
        let is_at_rest = |name: &str| Ok::<_, io::Error>(git.commit_of(name)?.as_ref() == Some(&notes.synced));
        // Otherwise the two sides are merged when the turn's work is saved.
        if tip != notes.synced
            && repository.operation() == Operation::None
            && is_at_rest("HEAD")?
            && is_at_rest(&branch)?
        {
            repository.take_users_objects()?;
            if can_move_files(&repository.content(), &notes.synced, &tip)? {
                notes.moving_to = Some(tip);
                notes.write(&repository.git_folder)?;
                self.finish_refreshing(repository, notes)?;
            }
        }
        submodules::fill(repository, self.checkout.top.as_ref())
    }

    /// Changes the files to the user's commit, if that has been begun.
    pub(super) fn finish_refreshing(&self, repository: &Repository, notes: &mut Notes) -> Result<()> {
        let Some(tip) = notes.moving_to.clone() else { return Ok(()) };
        repository.remove_stale_locks()?;
        // It overwrites only files that differ between the two, and those had no changes when this began.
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

/// A repository with the user's settings, refs and objects, but no HEAD, no files and no `own_branch` yet.
///
/// `users_refs` must have been read already, so that all their objects come along. `any_commit` shows the kind of hash.
pub(super) fn new_repository(
    folder: &Path,
    source: &Source,
    users_refs: &Refs,
    own_branch: &str,
    any_commit: &str,
    supervisor: &Supervisor,
) -> Result<Repository> {
    fs::create_dir_all(folder)?;
    let hash = if any_commit.len() == 64 { "--object-format=sha256" } else { "--object-format=sha1" };
    let git = Git::in_folder(folder, supervisor).variable("GIT_DEFAULT_REF_FORMAT", "files");
    git.bytes(&["init", "--quiet", "--template=", hash])?;
    let repository = Repository::open(folder, &source.git_folder, supervisor)?;
    let repository = repository.ok_or_else(|| io::Error::other("`git init` made no repository"))?;

    source.copy_to(&repository.git_folder)?;
    users_refs.write_to_new(&repository.git_folder, own_branch)?;
    repository.take_users_objects()?;
    Ok(repository)
}

/// Writes the files of a new repository. No agent has had that yet, so its settings are still the user's.
pub(super) fn check_out(repository: &Repository, source: &Source, commit: &str) -> Result<()> {
    let git = Git::in_folder(&repository.folder, &repository.supervisor).setting("checkout.workers=0");
    git.bytes(&["read-tree", "--reset", "-u", commit])?;
    set_hooks_folder(repository, source, &repository.folder)
}

/// `files` is the folder that has the workspace's files.
pub(super) fn set_hooks_folder(repository: &Repository, source: &Source, files: &Path) -> Result<()> {
    let Some(setting) = source.hooks_setting(files) else { return Ok(()) };
    fs::OpenOptions::new().append(true).open(repository.git_folder.join("config"))?.write_all(setting.as_bytes())
}
