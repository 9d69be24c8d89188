//! Turning one of git's own worktrees into a repository of its own, and moving it out of the user's checkout.
//!
//! Release 0.2 made such worktrees, and a user can put one in a workspace's place. Each step can be repeated after a crash.

use std::{
    io::{ErrorKind, Result},
    path::{Path, PathBuf},
};

use fs_err as fs;
use walkdir::WalkDir;

use super::{checkout, clone};
use crate::worktree::{
    disk,
    git::Supervisor,
    interface::Worktree,
    plan::Operation,
    repository::{Files, Notes, Refs, Repository, git_folder_of, refs},
};

/// Where release 0.2 put worktrees, in the user's checkout.
const OLD_PLACE: &str = ".subagents/worktrees";
/// The files of a worktree's git folder that tie it to the main one, or that are not git's.
const NOT_COPIED: [&str; 6] = ["commondir", "gitdir", "locked", "modules", "subagents-ready", "subagents-index"];

impl Worktree {
    /// The workspace's repository, which by then is a clone. Gives `None` if the folder is missing, or is no repository.
    ///
    /// Call it only with the workspace's lock.
    pub(in crate::worktree) fn adopt(&self, supervisor: &Supervisor) -> Result<Option<Repository>> {
        let ready = self.private_folder().join("adopted.git");
        if !ready.exists() {
            let users = Path::new(&self.checkout.repository).canonicalize().ok();
            match self.repository(supervisor)? {
                Some(linked) if Some(&linked.common_folder) == users.as_ref() => {
                    self.copy_git_folder(&linked, &ready)?
                }
                other => return Ok(other),
            }
        }
        if let Some(linked) = git_folder_of(self.path())? {
            self.free_submodules(&linked, supervisor)?;
            // Git prunes what is left of a worktree, so it may go in any order once `.git` has.
            fs::remove_file(self.path().join(".git"))?;
            disk::remove_folder(&linked)?;
        }
        fs::rename(ready, self.path().join(".git"))?;
        self.repository(supervisor)
    }

    /// Makes `ready` a whole git folder with the worktree's HEAD, index and any merge or rebase that is under way.
    fn copy_git_folder(&self, linked: &Repository, ready: &Path) -> Result<()> {
        let supervisor = &linked.supervisor;
        let draft = self.private_folder().join("new");
        disk::remove_folder(&draft)?;
        let settings = self.user_settings(supervisor)?;
        let users_refs = Refs::read(&linked.user(), &refs::SHARED)?;
        let branch = self.reference();
        let tip = users_refs.get(&branch).unwrap_or(&self.workspace.head);
        let clone = clone::new_repository(&draft, &settings, &users_refs, &branch, tip, supervisor)?;
        clone::set_hooks_folder(&clone, &settings, self.path())?;
        refs::write_ref(&clone.git_folder, &branch, tip)?;
        Notes::starting_at(tip).write(&clone.git_folder)?;

        for file in disk::list(&linked.git_folder)? {
            let name = file.file_name().unwrap_or_default();
            if !NOT_COPIED.iter().any(|skipped| name == *skipped) {
                disk::copy(&file, &clone.git_folder.join(name))?;
            }
        }
        linked.copy_index(&clone.index())?;
        if self.was_saved_from_elsewhere(linked, tip)? {
            refs::write_ref(&clone.git_folder, "HEAD", &format!("ref: {branch}"))?;
            clone.content().bytes(&["read-tree", tip])?;
        }
        fs::rename(&clone.git_folder, ready)?;
        disk::remove_folder(&draft)
    }

    /// Release 0.2 committed the files to the agent's branch even if another was checked out, and left that one as it was.
    fn was_saved_from_elsewhere(&self, linked: &Repository, tip: &str) -> Result<bool> {
        if linked.head_branch()? == Some(self.reference()) || linked.operation() != Operation::None {
            return Ok(false);
        }
        let files = Files::compare(linked, tip, self.checkout.top.as_ref())?;
        let written = files.write_tree(linked, &self.private_folder())?;
        Ok(written.tree == linked.user().tree_of(tip)?)
    }

    /// A worktree keeps its submodules' git folders in its own. Each moves into its submodule, the innermost first.
    fn free_submodules(&self, linked: &Path, supervisor: &Supervisor) -> Result<()> {
        if !linked.join("modules").exists() {
            return Ok(());
        }
        let mut submodules = Vec::new();
        for entry in WalkDir::new(self.path()).min_depth(2).into_iter().flatten() {
            if entry.file_name() == ".git"
                && let Some(folder) = entry.path().parent()
                && let Some(git_folder) = git_folder_of(folder)?
                && git_folder.starts_with(linked)
            {
                submodules.push((git_folder, folder.join(".git")));
            }
        }
        submodules.sort();
        for (git_folder, pointer) in submodules.into_iter().rev() {
            let draft = self.private_folder().join("submodule.git");
            disk::remove_folder(&draft)?;
            disk::copy(&git_folder, &draft)?;
            let config = draft.join("config");
            let unset = ["config", "--file", &config.to_string_lossy(), "--unset", "core.worktree"];
            self.user(supervisor).succeeds(&unset)?;
            fs::remove_file(&pointer)?;
            fs::rename(draft, pointer)?;
        }
        Ok(())
    }

    /// If the workspace is still in the user's checkout, gives the same workspace in its proper place. Record that one,
    /// and then enter it, which moves the folder.
    pub(crate) fn outside_the_checkout(&self) -> Result<Option<Self>> {
        if self.path().parent() != Some(&self.old_place()) {
            return Ok(None);
        }
        let mut moved = self.clone();
        moved.workspace.path = checkout::path_for(self.name())?;
        moved.checkout.moved_from = Some(self.workspace.path.clone());
        if moved.path() == self.path() { Ok(None) } else { Ok(Some(moved)) }
    }

    /// Moves the folder from where it was, if that has not been done. Call it only with the workspace's lock.
    pub(in crate::worktree) fn finish_moving(&self, supervisor: &Supervisor) -> Result<()> {
        let Some(former_path) = &self.checkout.moved_from else { return Ok(()) };
        let mut former = self.clone();
        former.workspace.path = former_path.clone();
        // Under this name the folder can be told from anything that is put in its old place later.
        let leaving = former.private_folder().join("leaving");
        if !disk::exists(self.path()) && disk::exists(former.path()) {
            fs::create_dir_all(former.private_folder())?;
            former.adopt(supervisor)?;
            fs::rename(former.path(), &leaving)?;
        }
        if !disk::exists(self.path()) && disk::exists(&leaving) {
            self.move_here(&leaving)?;
        }
        disk::remove_folder(&former.private_folder())?;
        self.remove_old_place();
        Ok(())
    }

    fn move_here(&self, folder: &Path) -> Result<()> {
        match fs::rename(folder, self.path()) {
            Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                let draft = self.private_folder().join("new");
                disk::remove_folder(&draft)?;
                disk::copy(folder, &draft)?;
                fs::rename(draft, self.path())
            }
            moved => moved,
        }
    }

    /// The last worktree to leave takes the folder in the checkout with it.
    pub(in crate::worktree) fn remove_old_place(&self) {
        let place = self.old_place();
        if fs::remove_dir(&place).is_ok()
            && let Some(ours) = place.parent()
            && disk::list(ours).is_ok_and(|left| left == [ours.join(".gitignore")])
        {
            let _ = fs::remove_dir_all(ours);
        }
    }

    fn old_place(&self) -> PathBuf {
        Path::new(&self.checkout.top).join(OLD_PLACE)
    }
}
