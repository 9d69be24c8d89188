//! A repository that an agent can write, and the two ways in which our git looks at it.
//!
//! The agent can put any command into that repository's settings and hooks. So whatever reads or writes files runs as
//! the *user's* repository, pointed at the agent's files, index and objects. Only commands about refs, which start no
//! other program, run as the agent's.

use std::{
    io::Result,
    path::{Path, PathBuf},
};

use super::{disk, git::Git, objects, supervisor::Supervisor};

/// Locks that a killed git leaves behind.
const LOCK_FILES: [&str; 4] = ["index.lock", "HEAD.lock", "packed-refs.lock", "config.lock"];

pub(super) struct Repository {
    pub folder: PathBuf,
    /// It has the HEAD and the index.
    pub git_folder: PathBuf,
    /// It has the refs and the objects. Only in one of git's own worktrees is it another than `git_folder`.
    pub common_folder: PathBuf,
    /// The git folder of the user's repository, whose settings are trusted.
    pub user_folder: PathBuf,
    pub supervisor: Supervisor,
}

impl Repository {
    /// `None` if `folder` is not the top of a repository.
    pub fn open(folder: &Path, user_folder: &Path, supervisor: &Supervisor) -> Result<Option<Self>> {
        let Some(git_folder) = git_folder_of(folder)? else { return Ok(None) };
        let common = disk::read_text(&git_folder.join("commondir"))?;
        let common_folder = fs_err::canonicalize(git_folder.join(common.trim_end()))?;
        Ok(Some(Self {
            folder: folder.into(),
            git_folder,
            common_folder,
            user_folder: user_folder.into(),
            supervisor: supervisor.clone(),
        }))
    }

    /// Git in the user's repository.
    pub fn user(&self) -> Git {
        Git::in_git_folder(&self.user_folder, &self.supervisor)
    }

    /// Git for this repository's refs, and for nothing else.
    pub fn refs(&self) -> Git {
        // With no protocol allowed, not even a missing object makes it call a remote.
        Git::in_git_folder(&self.git_folder, &self.supervisor).variable("GIT_ALLOW_PROTOCOL", "none")
    }

    /// Git for this repository's files, index and objects. It knows none of its refs, so name commits by their ids.
    pub fn content(&self) -> Git {
        Git::in_folder(&self.folder, &self.supervisor)
            .variable("GIT_DIR", &self.user_folder)
            .variable("GIT_WORK_TREE", &self.folder)
            .variable("GIT_INDEX_FILE", self.index())
            .variable("GIT_OBJECT_DIRECTORY", self.objects())
    }

    pub fn index(&self) -> PathBuf {
        self.git_folder.join("index")
    }

    pub fn objects(&self) -> PathBuf {
        self.common_folder.join("objects")
    }

    pub fn take_users_objects(&self) -> Result<()> {
        objects::share(&self.user_folder.join("objects"), &self.objects())
    }

    /// The full name of the branch that is checked out.
    pub fn head_branch(&self) -> Result<Option<String>> {
        self.refs().ask(&["symbolic-ref", "--quiet", "HEAD"])
    }

    pub fn has(&self, git_file: &str) -> bool {
        self.git_folder.join(git_file).exists()
    }

    /// Only while nobody is at work here.
    pub fn remove_stale_locks(&self) -> Result<()> {
        for name in LOCK_FILES {
            disk::remove_file(&self.git_folder.join(name))?;
        }
        for entry in walkdir::WalkDir::new(self.git_folder.join("refs")).into_iter().flatten() {
            if entry.path().extension().is_some_and(|extension| extension == "lock") {
                disk::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    /// Changes the files and the index from one commit to another, and keeps other changes. If one of those is in
    /// the way, it does nothing and gives false.
    pub fn move_files(&self, from: &str, to: &str) -> Result<bool> {
        move_files(&self.content(), from, to)
    }
}

/// What `git checkout` does to the files and the index. False if a change in them is in the way.
pub(super) fn move_files(git: &Git, from: &str, to: &str) -> Result<bool> {
    git.succeeds(&["update-index", "-q", "--ignore-submodules", "--refresh"])?;
    if !git.succeeds(&["read-tree", "--dry-run", "-m", "-u", from, to])? {
        return Ok(false);
    }
    git.bytes(&["read-tree", "-m", "-u", from, to])?;
    Ok(true)
}

/// `.git` is a folder, or a file that names one.
pub(super) fn git_folder_of(folder: &Path) -> Result<Option<PathBuf>> {
    let mut git_folder = folder.join(".git");
    if git_folder.is_file() {
        let pointer = disk::read_text(&git_folder)?;
        let Some(named) = pointer.trim_end().strip_prefix("gitdir: ") else { return Ok(None) };
        git_folder = folder.join(named);
    }
    if !git_folder.join("HEAD").is_file() {
        return Ok(None);
    }
    fs_err::canonicalize(git_folder).map(Some)
}
