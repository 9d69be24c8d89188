//! Committing all that is in a worktree to its branch, and showing it as a change.

use std::{
    fs::{self, File},
    path::Path,
};

use super::{READY, Worktree, failed, git::Git};
use crate::{Error, Result, Workspace};

/// All the files of a worktree, as a tree in git.
struct Snapshot {
    tree: String,
    /// Why it does not have them all.
    problem: Option<String>,
}

impl Worktree {
    /// A failure is the workspace's `problem`, and changes no file.
    pub fn save(&self) -> Workspace {
        let problem = self.commit().unwrap_or_else(|error| Some(error.to_string()));
        let mut workspace = Workspace { problem, removed: false, ..self.workspace.clone() };
        let git = Git::at(self.checkout.repository.as_ref());
        if let Ok(Some(head)) = git.commit_of(&self.reference())
            && let Ok(names) = git.run(&["diff-tree", "-r", "-z", "--name-only", &workspace.base, &head])
        {
            (workspace.head, workspace.files_changed) = (head, names.matches('\0').count());
        }
        workspace
    }

    /// The change from its base, as a patch. It has the work that is not saved yet, if the folder is here.
    pub fn diff(&self) -> Result<Vec<u8>> {
        let git = Git::at(self.checkout.repository.as_ref());
        let newest = if self.is_ready() {
            let (git_dir, lock) = (self.git_dir(), self.lock()?);
            let index = git_dir.join("subagents-index");
            self.snapshot(&self.git(&git_dir, &index, &lock)?, &index)?.tree
        } else {
            git.commit_of(&self.reference())?.unwrap_or_else(|| self.workspace.head.clone())
        };
        git.bytes(&[
            "diff-tree",
            "-r",
            "--patch",
            "--binary",
            "--find-renames",
            "--no-ext-diff",
            "--no-textconv",
            &self.workspace.base,
            &newest,
        ])
    }

    /// Gives why some work could not be committed.
    fn commit(&self) -> Result<Option<String>> {
        if !self.is_ready() {
            // It may be being made just now.
            let _lock = self.lock_repository()?;
            let is_unknown = self.path().exists() && !self.git_dir().exists();
            return Ok(is_unknown.then(|| "git no longer knows its folder; save what you need from it by hand".into()));
        }
        let (git_dir, lock, reference) = (self.git_dir(), self.lock()?, self.reference());
        let index = git_dir.join("subagents-index");
        let mut git = self.git(&git_dir, &index, &lock)?;
        // No runner has the worktree now, so these were left by a git that was killed.
        let branch_lock = Path::new(&self.checkout.repository).join(format!("{reference}.lock"));
        for stale in [git_dir.join("index.lock"), git_dir.join("HEAD.lock"), branch_lock] {
            let _ = fs::remove_file(stale);
        }
        let Snapshot { tree, problem } = self.snapshot(&git, &index)?;

        let parents = self.parents(&git)?;
        let is_unchanged = parents.len() == 1 && git.run(&["rev-parse", &format!("{}^{{tree}}", parents[0])])? == tree;
        let commit = if is_unchanged {
            parents[0].clone()
        } else {
            if git.query(&["var", "GIT_COMMITTER_IDENT"])?.is_none()
                || git.query(&["var", "GIT_AUTHOR_IDENT"])?.is_none()
            {
                git.set("user.name", "subagents");
                git.set("user.email", "subagents@localhost");
            }
            let message = format!("Save the work of {}", self.workspace.branch);
            let mut words = vec!["commit-tree", "--no-gpg-sign", "-m", &message, &tree];
            words.extend(parents.iter().flat_map(|parent| ["-p", parent]));
            git.run(&words)?
        };
        git.run(&["update-ref", "--no-deref", &reference, &commit])?;
        if git.query(&["symbolic-ref", "--quiet", "HEAD"])? == Some(reference) {
            // Or the agent's next `git status` would show the commit as undone.
            let _ = fs::rename(&index, git_dir.join("index"));
        }
        Ok(problem)
    }

    /// The agent may have left its branch for another, or for none. Its commits there are kept too.
    fn parents(&self, git: &Git<'_>) -> Result<Vec<String>> {
        let tip = git.commit_of(&self.reference())?.unwrap_or_else(|| self.workspace.head.clone());
        Ok(match git.commit_of("HEAD")? {
            Some(head) if git.is_ancestor(&tip, &head)? => vec![head],
            Some(head) if !git.is_ancestor(&head, &tip)? => vec![tip, head],
            _ => vec![tip],
        })
    }

    /// Uses a copy of the agent's index, which stays as it is.
    fn snapshot(&self, git: &Git<'_>, index: &Path) -> Result<Snapshot> {
        let own_index = index.with_file_name("index");
        for stale in [index.into(), index.with_extension("lock")] {
            let _ = fs::remove_file::<std::path::PathBuf>(stale);
        }
        if let Ok(written) = fs::metadata(&own_index).and_then(|own| own.modified()) {
            // Git trusts what the index says of each file that is older than it, so the copy must be no newer.
            let copied = fs::copy(&own_index, index)
                .and_then(|_| File::options().write(true).open(index)?.set_modified(written));
            copied.map_err(failed)?;
        } else {
            git.run(&["read-tree", &self.workspace.head])?;
        }
        let mut problem = git.run(&["add", "--all", "--ignore-errors"]).err().map(|error| error.to_string());

        // An entry is a tag, a mode, a hash and a stage, and then a tab and the path.
        for entry in git.run(&["ls-files", "--stage", "-v", "-z"])?.split_terminator('\0') {
            let Some((about, path)) = entry.split_once('\t') else { continue };
            let has_files = || fs::read_dir(self.path().join(path)).is_ok_and(|mut files| files.next().is_some());
            let is_hidden = about.starts_with(|tag: char| tag == 'S' || tag.is_ascii_lowercase());
            if about.contains(" 160000 ") && has_files() {
                problem.get_or_insert(format!("`{path}` is a submodule or another repository, so its work is not on the branch; push or copy it, then remove the folder"));
            } else if is_hidden && self.path().join(path).exists() {
                problem.get_or_insert(format!("git was told not to look at `{path}`, so a change to it is not on the branch; copy it, then remove the folder"));
            }
        }
        Ok(Snapshot { tree: git.run(&["write-tree"])?, problem })
    }

    fn git<'a>(&'a self, git_dir: &'a Path, index: &'a Path, lock: &'a File) -> Result<Git<'a>> {
        Git::in_worktree(git_dir, self.path(), index).holding(lock).trusting(&self.checkout.filters)
    }

    fn lock(&self) -> Result<File> {
        let lock = File::open(self.git_dir().join(READY)).and_then(|lock| lock.lock().map(|()| lock));
        lock.map_err(|error| Error::setup(format!("cannot lock the worktree: {error}")))
    }
}
