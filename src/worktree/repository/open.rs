//! A repository that an agent can write, and the two ways in which our git looks at it.
//!
//! The agent can put any command into that repository's settings and hooks. So whatever reads or writes files runs as
//! the *user's* repository, pointed at the agent's files, index and objects. Only commands about refs, which start no
//! other program, run as the agent's.

use std::{
    io::Result,
    path::{Path, PathBuf},
};

use fs_err as fs;

use super::{
    confined::{Confined, Folders},
    drivers::Drivers,
};
use crate::worktree::{
    disk,
    git::{
        Git, Supervisor,
        objects::{self, Linking},
    },
    interface::confined_top,
};

/// Locks that a killed git leaves behind.
const LOCK_FILES: [&str; 4] = ["index.lock", "HEAD.lock", "packed-refs.lock", "config.lock"];

pub struct Repository {
    pub folder: PathBuf,
    /// This folder has the HEAD and the index.
    pub git_folder: PathBuf,
    /// This folder has the refs and the objects. It differs from `git_folder` only in one of git's own worktrees.
    pub common_folder: PathBuf,
    /// The git folder of the user's checkout, whose settings are trusted.
    pub user_folder: PathBuf,
    pub supervisor: Supervisor,
    /// What stands in for the required filters that only the agent has set up.
    filter_settings: Vec<String>,
    /// This is set if the repository is in a confined agent's workspace.
    confined: Option<Confined>,
}

impl Repository {
    /// Gives `None` if `folder` is not the top of a repository.
    pub fn open(folder: &Path, user_folder: &Path, supervisor: &Supervisor) -> Result<Option<Self>> {
        let Some(git_folder) = git_folder_of(folder)? else { return Ok(None) };
        Self::with_git_folder(folder, git_folder, user_folder, supervisor).map(Some)
    }

    pub fn with_git_folder(
        folder: &Path,
        git_folder: PathBuf,
        user_folder: &Path,
        supervisor: &Supervisor,
    ) -> Result<Self> {
        let common_folder = common_folder_of(&git_folder)?;
        let mut confined = None;
        if let Some(top) = confined_top(folder) {
            let user = Git::in_git_folder(user_folder, supervisor);
            let users_objects = &common_folder_of(user_folder)?.join("objects");
            let folders = Folders { git: &fs::canonicalize(&git_folder)?, common: &common_folder, users_objects };
            confined = Some(Confined::inspect(top, &folders, Drivers::read(&user, user_folder)?, &user)?);
        }
        Ok(Self {
            folder: folder.into(),
            common_folder,
            git_folder,
            user_folder: user_folder.into(),
            supervisor: supervisor.clone(),
            filter_settings: Vec::new(),
            confined,
        })
    }

    /// Whether we may go to a folder that this repository's agent has named. A confined agent could name any.
    pub fn may_follow_to(&self, folder: &Path) -> bool {
        let Some(confined) = &self.confined else { return true };
        folder.canonicalize().is_ok_and(|real| real.starts_with(&confined.top)) && confined_top(folder).is_some()
    }

    /// Git in the user's repository.
    pub fn user(&self) -> Git {
        Git::in_git_folder(&self.user_folder, &self.supervisor)
    }

    /// Git for this repository's refs, and for nothing else.
    pub fn refs(&self) -> Git {
        // With no protocol allowed, not even a missing object makes it call a remote.
        let git = Git::in_git_folder(&self.git_folder, &self.supervisor).variable("GIT_ALLOW_PROTOCOL", "none");
        match &self.confined {
            Some(confined) => git.variable("GIT_COMMON_DIR", confined.without_settings.path()),
            None => git,
        }
    }

    /// Git for this repository's files, index and objects. It knows none of its refs, so name commits by their ids.
    pub fn content(&self) -> Git {
        let mut git = self.in_its_folder();
        for setting in &self.filter_settings {
            git = git.setting(setting);
        }
        git.variable("GIT_DIR", &self.user_folder)
            .variable("GIT_WORK_TREE", &self.folder)
            .variable("GIT_INDEX_FILE", self.index())
            .variable("GIT_OBJECT_DIRECTORY", self.objects())
    }

    /// Git as this repository, with its settings. Use it only while no agent has had the repository.
    pub fn in_its_folder(&self) -> Git {
        let git = Git::in_folder(&self.folder, &self.supervisor);
        match &self.confined {
            Some(confined) => confined.drivers.make_safe(&git),
            None => git,
        }
    }

    /// We never run an agent's filter. But to go without one that is required would commit a secret in clear, or a large
    /// file whole. So Git LFS gets its usual command, and a file that needs any other fails the save.
    pub fn heed_required_filters(&mut self) -> Result<()> {
        let config = self.common_folder.join("config");
        if !disk::read_text(&config)?.contains("[filter") {
            return Ok(());
        }
        let user = self.user();
        let words = [
            "config",
            "--file",
            &config.to_string_lossy(),
            "--bool",
            "--get-regexp",
            r"^filter\.[-_a-z0-9]+\.required$",
        ];
        for line in user.ask(&words)?.unwrap_or_default().lines() {
            let Some(filter) = line.strip_suffix(".required true") else { continue };
            if user.ask(&["config", "--get-regexp", &format!(r"^{filter}\.(clean|process)$")])?.is_some() {
                continue;
            }
            self.filter_settings.push(format!("{filter}.required=true"));
            if filter == "filter.lfs" {
                self.filter_settings.push("filter.lfs.process=git-lfs filter-process".into());
            }
        }
        Ok(())
    }

    /// Gives `None` for a submodule that is not filled. Its files are read with the settings of the user's copy, if there is one.
    pub fn open_submodule(&self, folder: &Path, users_folder: &Path) -> Result<Option<Self>> {
        let trusted = match Self::open(users_folder, &self.user_folder, &self.supervisor)? {
            Some(copy) => copy.common_folder,
            None => self.user_folder.clone(),
        };
        Self::open(folder, &trusted, &self.supervisor)
    }

    pub fn index(&self) -> PathBuf {
        self.git_folder.join("index")
    }

    pub fn objects(&self) -> PathBuf {
        self.common_folder.join("objects")
    }

    pub fn take_users_objects(&self) -> Result<()> {
        self.take_objects(&common_folder_of(&self.user_folder)?.join("objects"))
    }

    /// A confined agent could write through a hard link. Its sandbox keeps it only from the packs at the workspace's top.
    pub fn take_objects(&self, from: &Path) -> Result<()> {
        let linking = match &self.confined {
            None => Linking::All,
            Some(confined) if confined.top.join(".git") == self.common_folder => Linking::Packs,
            Some(_) => Linking::Nothing,
        };
        objects::share(from, &self.objects(), linking)
    }

    /// Git trusts what an index says of each file that is older than it, so the copy must be no newer.
    pub fn copy_index(&self, to: &Path) -> Result<()> {
        let Some(original) = disk::if_found(fs::metadata(self.index()))? else { return Ok(()) };
        fs::copy(self.index(), to)?;
        let copy = fs::OpenOptions::new().write(true).open(to)?;
        copy.file().set_modified(original.modified()?)
    }

    /// The full name of the branch that is checked out.
    pub fn head_branch(&self) -> Result<Option<String>> {
        self.refs().ask(&["symbolic-ref", "--quiet", "HEAD"])
    }

    pub fn has(&self, git_file: &str) -> bool {
        self.git_folder.join(git_file).exists()
    }

    /// Call this only while nobody is at work in the repository.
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
}

/// The git folder of a checkout, whose `.git` is that folder or a file that names it.
pub fn git_folder_of(folder: &Path) -> Result<Option<PathBuf>> {
    let mut git_folder = folder.join(".git");
    if git_folder.is_file() {
        let pointer = disk::read_text(&git_folder)?;
        let Some(named) = pointer.trim_end().strip_prefix("gitdir: ") else { return Ok(None) };
        git_folder = folder.join(named);
    }
    if !git_folder.join("HEAD").is_file() {
        return Ok(None);
    }
    fs::canonicalize(git_folder).map(Some)
}

fn common_folder_of(git_folder: &Path) -> Result<PathBuf> {
    // Without this file the path is empty, and so the git folder is its own common folder.
    let file = git_folder.join("commondir");
    let relative_path = if file.is_file() { disk::read_text(&file)? } else { String::new() };
    fs::canonicalize(git_folder.join(relative_path.trim_end()))
}
