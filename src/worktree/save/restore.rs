//! Keeping what a set-up or a check writes out of the agent's work.
//!
//! Before such a command, the work is saved and a restore point is noted. After the command, or at the next job if a crash
//! came between, the repository goes back to that point.

use std::{collections::BTreeSet, io::Result, path::Path};

use fs_err as fs;
use walkdir::WalkDir;

use super::position::Position;
use crate::worktree::{
    disk,
    git::{as_text, commits, folders_above, split_list},
    interface::Worktree,
    repository::{Files, Notes, OUR_MESSAGE, Repository, RestorePoint},
    user::Branch,
};

const HEAD_LOG: &str = "logs/HEAD";
/// A ref of the workspace's own repository. Its log has what was undone after each check.
const UNDONE: &str = "refs/undone";
/// A new folder with more files than this is ignored as a whole, since git tries each rule on each file. In a smaller one, the
/// agent's own new files still count.
const MOST_FILES_IGNORED_BY_NAME: usize = 5000;

impl Worktree {
    /// Notes a restore point, and checks out the saved work. Gives that commit. Call it only straight after a whole save.
    pub(in crate::worktree) fn note_restore_point(&self, repository: &Repository) -> Result<String> {
        let mut notes = Notes::read(repository, &self.workspace.head)?;
        let Position { head_branch, head_commit, work, .. } = Position::read(self, repository, &notes)?;
        let given = repository.user().commit_of(&self.reference())?.unwrap_or_else(|| work.clone());
        let head_log = disk::if_found(fs::metadata(repository.git_folder.join(HEAD_LOG)))?;
        let is_checked_out = given == head_commit;
        notes.restore_point = Some(RestorePoint {
            head_branch,
            head_commit,
            work,
            given: given.clone(),
            untracked: &repository.untracked()? | &repository.untracked_folders()?,
            head_log_bytes: head_log.map_or(0, |log| log.len()),
        });
        notes.write(&repository.git_folder)?;
        if !is_checked_out {
            repository.take_users_objects()?;
            repository.content().bytes(&["read-tree", "--reset", "-u", &given])?;
            repository.refs().bytes(&["update-ref", "-m", OUR_MESSAGE, "--no-deref", "HEAD", &given])?;
        }
        Ok(given)
    }

    /// Goes back to a restore point that a crash or a kill has left. A person may have worked in the folder since, so what
    /// is undone is kept under a ref.
    pub(in crate::worktree) fn restore_after_crash(&self, repository: &Repository, notes: &mut Notes) -> Result<()> {
        if let Some(commit) = self.commit_to_be_undone(repository, notes)? {
            Branch::read(self, repository)?.keep(&commit)?;
        }
        self.restore(repository, notes)
    }

    /// After a check, or a set-up that has failed. What is undone is nearly always the command's alone, so it is kept only as
    /// long as the workspace is.
    pub(in crate::worktree) fn restore_after_command(&self, repository: &Repository, notes: &mut Notes) -> Result<()> {
        for submodule in self.filled_submodules(repository)? {
            undo_changes_in_submodule(&submodule)?;
            submodule.remove_untracked_but(&BTreeSet::new())?;
        }
        if let Some(commit) = self.commit_to_be_undone(repository, notes)? {
            repository.refs().bytes(&["update-ref", "--create-reflog", UNDONE, &commit])?;
        }
        self.restore(repository, notes)
    }

    /// Has the files that a set-up has added stay, and has git ignore them. Gives the tracked files whose changes are undone.
    pub(in crate::worktree) fn restore_after_setup(
        &self,
        repository: &Repository,
        notes: &mut Notes,
    ) -> Result<Vec<String>> {
        let Some(point) = &mut notes.restore_point else { return Ok(Vec::new()) };
        let mut undone = Vec::new();
        for submodule in self.filled_submodules(repository)? {
            undone.extend(undo_changes_in_submodule(&submodule)?);
            ignore_new_files(&submodule, &BTreeSet::new())?;
        }
        // This comes first, since a change to a `.gitignore` would hide new files until it is undone.
        undone.extend(undo_changes(repository, &point.head_commit)?);
        ignore_new_files(repository, &point.untracked)?;
        point.untracked.extend(repository.untracked_folders()?);
        notes.is_new = false;
        self.restore(repository, notes)?;
        Ok(undone)
    }

    /// A commit with all that has changed since the restore point, if anything has.
    fn commit_to_be_undone(&self, repository: &Repository, notes: &Notes) -> Result<Option<String>> {
        let Some(point) = &notes.restore_point else { return Ok(None) };
        repository.remove_stale_locks()?;
        let head = repository.refs().commit_of("HEAD")?.unwrap_or_else(|| point.given.clone());
        let files = Files::compare(repository, &head, self.checkout.top.as_ref())?;
        if files.may_differ {
            let written = files.write_tree(repository, &self.private_folder())?;
            return commits::commit_aside(&repository.content(), &written.tree, &head).map(Some);
        }
        Ok(Some(head).filter(|head| *head != point.given && *head != point.head_commit))
    }

    /// At any depth. Each was clean at the restore point, since the save before that would have failed otherwise.
    fn filled_submodules(&self, repository: &Repository) -> Result<Vec<Repository>> {
        let mut found = Vec::new();
        if !repository.folder.join(".gitmodules").exists() {
            return Ok(found);
        }
        for submodule in repository.submodules()? {
            let folder = repository.folder.join(disk::path_of(&submodule.path));
            let Ok(path) = folder.strip_prefix(self.path()) else { continue };
            let users_folder = Path::new(&self.checkout.top).join(path);
            if let Some(inner) = repository.open_submodule(&folder, &users_folder)? {
                found.extend(self.filled_submodules(&inner)?);
                found.push(inner);
            }
        }
        Ok(found)
    }

    fn restore(&self, repository: &Repository, notes: &mut Notes) -> Result<()> {
        let Some(point) = &notes.restore_point else { return Ok(()) };
        repository.remove_stale_locks()?;
        repository.end_operation()?;
        repository.content().bytes(&["read-tree", "--reset", "-u", &point.head_commit])?;
        repository.remove_untracked_but(&point.untracked)?;
        remove_new_empty_folders(repository, point)?;

        let git = repository.refs();
        let set = |name: &str, commit: &str| git.bytes(&["update-ref", "-m", OUR_MESSAGE, "--no-deref", name, commit]);
        set(&self.reference(), &point.work)?;
        if let Some(branch) = &point.head_branch {
            set(branch, &point.head_commit)?;
            git.bytes(&["symbolic-ref", "HEAD", branch])?;
        } else {
            set("HEAD", &point.head_commit)?;
        }
        // A save looks in this log for commits that the agent has left behind.
        let head_log = fs::OpenOptions::new().write(true).open(repository.git_folder.join(HEAD_LOG));
        if let Some(log) = disk::if_found(head_log)? {
            log.set_len(point.head_log_bytes.min(log.metadata()?.len()))?;
        }
        notes.restore_point = None;
        notes.write(&repository.git_folder)
    }
}

fn remove_new_empty_folders(repository: &Repository, point: &RestorePoint) -> Result<()> {
    for name in repository.untracked_folders()?.difference(&point.untracked) {
        let inside = WalkDir::new(repository.folder.join(disk::path_of(name))).contents_first(true);
        for folder in inside.into_iter().flatten().filter(|entry| entry.file_type().is_dir()) {
            // This fails for a folder that has ignored files, which stay.
            let _ = fs::remove_dir(folder.path());
        }
    }
    Ok(())
}

/// Gives the tracked files that had changed.
fn undo_changes(repository: &Repository, commit: &str) -> Result<Vec<String>> {
    repository.remove_stale_locks()?;
    let changed = repository.content().bytes(&["ls-files", "-z", "--modified"])?;
    repository.content().bytes(&["read-tree", "--reset", "-u", commit])?;
    Ok(split_list(&changed).map(as_text).collect())
}

fn undo_changes_in_submodule(submodule: &Repository) -> Result<Vec<String>> {
    let Some(head) = submodule.refs().commit_of("HEAD")? else { return Ok(Vec::new()) };
    undo_changes(submodule, &head)
}

fn ignore_new_files(repository: &Repository, old: &BTreeSet<Vec<u8>>) -> Result<()> {
    let untracked = repository.untracked()?;
    let mut large_folders = BTreeSet::new();
    for mut folder in repository.untracked_folders()? {
        let inside = untracked.range(folder.clone()..).take_while(|name| name.starts_with(&folder));
        if inside.count() > MOST_FILES_IGNORED_BY_NAME {
            folder.pop();
            tracing::warn!(
                "the set-up made over {MOST_FILES_IGNORED_BY_NAME} files in one folder, so nothing that the agent writes \
                 in {} is saved; if that is as it should be, name the folder in .gitignore",
                as_text(&folder)
            );
            large_folders.insert(folder);
        }
    }
    let new = untracked.difference(old).map(Vec::as_slice);
    let in_no_large_folder = |name: &&[u8]| !folders_above(name).any(|folder| large_folders.contains(folder));
    repository.ignore(new.filter(in_no_large_folder).chain(large_folders.iter().map(Vec::as_slice)))
}
