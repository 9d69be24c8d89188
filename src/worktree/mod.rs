//! Agents' git worktrees: making, saving and removing them. All of it blocks, and can be repeated after a crash.
//!
//! No edit is ever deleted: a folder is removed only if no runner ever had it, or just after all in it was committed.

mod git;
mod save;

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;

use self::git::Git;
use crate::{
    AgentId, Error, Result, Workspace,
    lifecycle::{Checkout, site::Site},
};

/// In the user's checkout. It has a `.gitignore` that hides all of it.
const FOLDER: &str = ".subagents";
/// In a worktree's git folder from before any runner has it. It is also the lock of that one worktree.
const READY: &str = "subagents-ready";

/// Runs blocking work off the async threads.
pub(crate) async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Error::Stopped)
}

/// The repository that has `folder`, with its HEAD as it is now.
pub(crate) fn checkout_of(folder: &Path) -> Result<Checkout> {
    let (git, shown) = (Git::found_from(folder), folder.display());
    let places = git
        .run(&["rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir", "--show-prefix"])
        .map_err(|error| {
            Error::setup(format!(
                "{shown} can give no worktree: {error}. Run this inside a git repository, or leave `isolation` out"
            ))
        })?;
    let mut places = places.lines().map(String::from);
    let [top, repository, prefix] = [(); 3].map(|()| places.next().unwrap_or_default());
    let no_commit =
        || Error::setup(format!("the repository of {shown} has no commit to start a worktree from; make one"));
    let base = git.commit_of("HEAD")?.ok_or_else(no_commit)?;
    warn_of_uncommitted_changes(&git, &top)?;

    // A worktree inside another would be removed with it.
    let outermost = top.split(&format!("/{FOLDER}/worktrees/")).next().unwrap_or_default();
    let top = repository.strip_suffix("/.git").unwrap_or(outermost).into();
    let filters = git.filters()?.into_iter().map(|(_, hash)| hash).collect();
    Ok(Checkout { top, repository, base, prefix: prefix.trim_end_matches('/').into(), filters })
}

fn warn_of_uncommitted_changes(git: &Git<'_>, top: &str) -> Result<()> {
    static CHECKED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    // An agent's own worktree is left alone, since a status would run what that agent has set up.
    let is_first_look = !top.contains(&format!("/{FOLDER}/worktrees/")) && CHECKED.lock().insert(top.into());
    if is_first_look
        && git.query(&["status", "--porcelain", "--untracked-files=no"])?.is_some_and(|changes| !changes.is_empty())
    {
        tracing::warn!(
            "{top} has uncommitted changes, which are not in the agents' worktrees; commit them if they should be"
        );
    }
    Ok(())
}

/// An agent's worktree, whether or not its folder is there.
#[derive(Clone, Debug)]
pub(crate) struct Worktree {
    pub checkout: Checkout,
    pub workspace: Workspace,
}

impl Worktree {
    pub fn of(site: &Site) -> Option<Self> {
        Some(Self { checkout: site.checkout.clone()?, workspace: site.workspace.clone()? })
    }

    /// Names one, and makes nothing.
    pub fn plan(checkout: Checkout, agent: AgentId, title: &str) -> Self {
        let words = title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let slug = words.collect::<Vec<&str>>().join("-").to_ascii_lowercase();
        let id = agent.to_string();
        let name = format!("{slug:.32}-{}", &id[id.len() - 12..]).replace("--", "-").trim_start_matches('-').to_owned();
        let workspace = Workspace {
            path: format!("{}/{FOLDER}/worktrees/{name}", checkout.top),
            branch: format!("subagents/{name}"),
            base: checkout.base.clone(),
            head: checkout.base.clone(),
            files_changed: 0,
            repository: checkout.repository.clone(),
            removed: false,
            problem: None,
        };
        Self { checkout, workspace }
    }

    /// Makes the folder, from the branch if there is one. If it is there, saves what a lost run left in it.
    pub fn prepare(&self) -> Result<()> {
        let prepare = || -> Result<()> {
            if self.is_ready() {
                // What cannot be saved now stays in the folder, and is reported at the ending.
                self.save();
            } else {
                self.make()?;
            }
            fs::create_dir_all(self.path().join(&self.checkout.prefix)).map_err(failed)
        };
        prepare().map_err(|error| Error::setup(format!("its worktree {} cannot be made: {error}", self.workspace.path)))
    }

    fn make(&self) -> Result<()> {
        let (lock, path) = (self.lock_repository()?, self.path());
        if self.is_ready() {
            return Ok(());
        }
        let (git_dir, ours) = (self.git_dir(), Path::new(&self.checkout.top).join(FOLDER));
        if git_dir.exists() {
            // Either its making was cut short, or somebody has deleted the folder.
            remove_all(path).and_then(|()| remove_all(&git_dir)).map_err(failed)?;
        } else if path.exists() && fs::remove_dir(path).is_err() {
            return Err(Error::setup("git no longer knows that folder; save what you need from it, and move it away"));
        }
        fs::create_dir_all(&ours).and_then(|()| fs::write(ours.join(".gitignore"), "*\n")).map_err(failed)?;

        let git = Git::at(self.checkout.repository.as_ref()).holding(&lock).trusting(&self.checkout.filters)?;
        let Workspace { path, branch, head, .. } = &self.workspace;
        if git.commit_of(&self.reference())?.is_none() {
            git.run(&["update-ref", &self.reference(), head])?;
        }
        git.run(&["worktree", "add", "--quiet", "--", path, branch])?;
        File::create(git_dir.join(READY)).map(drop).map_err(failed)
    }

    /// Saves it, and removes the folder if all its work is then on the branch. A branch with no work goes too.
    pub fn remove(&self) -> Workspace {
        let mut workspace = self.save();
        if workspace.problem.is_none() {
            match self.remove_saved(&workspace) {
                Ok(()) => workspace.removed = true,
                Err(error) => workspace.problem = Some(error.to_string()),
            }
        }
        if let Some(problem) = &workspace.problem {
            tracing::warn!("the worktree {} stays: {problem}", workspace.path);
        }
        workspace
    }

    fn remove_saved(&self, saved: &Workspace) -> Result<()> {
        // Renamed first, so that a crash leaves no half of a worktree to be saved as if it were the whole.
        let (lock, rubbish) = (self.lock_repository()?, self.path().with_extension("removed"));
        if self.path().exists() {
            remove_all(&rubbish).and_then(|()| fs::rename(self.path(), &rubbish)).map_err(failed)?;
        }
        remove_all(&self.git_dir()).map_err(failed)?;
        if saved.head == saved.base {
            Git::at(saved.repository.as_ref()).holding(&lock).query(&[
                "update-ref",
                "-d",
                &self.reference(),
                &saved.base,
            ])?;
        }
        drop(lock);
        remove_all(&rubbish).map_err(failed)
    }

    /// Git fails now and then if worktrees of one repository are made or removed at the same time.
    fn lock_repository(&self) -> Result<File> {
        let path = Path::new(&self.checkout.repository).join("subagents.lock");
        let lock = File::options().create(true).truncate(false).read(true).write(true).open(&path);
        let locked = lock.and_then(|lock| lock.lock().map(|()| lock));
        locked.map_err(|error| {
            Error::setup(format!("cannot lock {}: {error}; is the repository on this machine?", path.display()))
        })
    }

    fn is_ready(&self) -> bool {
        self.git_dir().join(READY).exists() && self.path().is_dir()
    }

    fn path(&self) -> &Path {
        self.workspace.path.as_ref()
    }

    /// Worked out, since the `.git` file in the folder is the agent's to change.
    fn git_dir(&self) -> PathBuf {
        Path::new(&self.checkout.repository).join("worktrees").join(self.path().file_name().unwrap_or_default())
    }

    fn reference(&self) -> String {
        format!("refs/heads/{}", self.workspace.branch)
    }
}

fn remove_all(folder: &Path) -> io::Result<()> {
    if folder.exists() { fs::remove_dir_all(folder) } else { Ok(()) }
}

fn failed(error: io::Error) -> Error {
    Error::setup(error.to_string())
}
