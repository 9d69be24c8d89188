//! What the runtime asks of a workspace. Each job runs off the async threads, until it is done or `stop` completes.

use std::{
    io::{self, Result},
    path::PathBuf,
    time::Duration,
};

use fs_err as fs;

#[cfg(feature = "backlog")]
use super::repository::Repository;
use super::{
    disk,
    file_change::FileChange,
    git::{Supervisor, supervise},
    interface::{Entering, Occasion, Worktree},
    lock::{Lock, LockMode},
    make::checkout,
    repository::Notes,
    user::{Branch, NO_REPOSITORY},
};
use crate::{AgentId, Workspace, lifecycle::Checkout};

const VANISHED: &str = "its folder vanished while it was at work, with all that was not yet saved";

/// The repository that has `folder`, with the commit that `base` or else its HEAD stands for now. `parent` is the workspace
/// that the spawner works in.
pub(crate) async fn read_checkout(
    folder: PathBuf,
    base: Option<String>,
    parent: Option<Worktree>,
    stop: impl Future<Output = String>,
) -> Result<Checkout> {
    supervise(stop, move |supervisor| {
        checkout::read(&std::path::absolute(folder)?, base.as_deref(), parent.as_ref(), supervisor)
    })
    .await
}

pub(crate) enum Entered {
    /// Nothing saves or removes the workspace until this is dropped.
    Holding(Lock),
    /// The turn had begun in a folder that is gone. The text says so to a person.
    WorkIsLost(&'static str),
}

impl Worktree {
    /// Names a workspace and its branch, and finds the commit that it starts from. It makes no folder.
    pub async fn plan(
        checkout: Checkout,
        agent: AgentId,
        title: String,
        predecessors: Vec<Workspace>,
        stop: impl Future<Output = String>,
    ) -> Result<Self> {
        supervise(stop, move |supervisor| {
            let mut worktree = checkout::name(checkout, agent, &title, supervisor)?;
            worktree.start_after(&predecessors, supervisor)?;
            Ok(worktree)
        })
        .await
    }

    /// Readies the workspace for a run of its own agent.
    pub async fn enter(self, entering: Entering, stop: impl Future<Output = String>) -> Result<Entered> {
        supervise(stop, move |supervisor| {
            self.make_place()?;
            let exclusive = loop {
                if let Some(exclusive) = Lock::try_take(&self.private_folder(), LockMode::Exclusive)? {
                    break exclusive;
                }
                // While children are at work in the folder, it is as ready as it can be.
                if disk::exists(self.path())
                    && let Some(shared) = Lock::try_take(&self.private_folder(), LockMode::Shared)?
                {
                    return Ok(Entered::Holding(shared));
                }
                supervisor.pause("the wait for its folder")?;
            };
            self.finish_moving(supervisor)?;
            if !disk::exists(self.path()) && self.was_in_use {
                return Ok(Entered::WorkIsLost(VANISHED));
            }
            self.prepare(entering, supervisor)?;
            drop(exclusive);
            self.hold(supervisor).map(Entered::Holding)
        })
        .await
    }

    /// Locks the workspace for a runner that works in it as it is, such as a child's.
    pub async fn join(self, stop: impl Future<Output = String>) -> Result<Lock> {
        supervise(stop, move |supervisor| self.hold(supervisor)).await
    }

    /// Saves the workspace, once nobody is at work in it. Gives `None` if somebody still was after `max_wait`.
    ///
    /// If the branch lacks any of the work, for whatever reason, the record's `problem` says why.
    pub async fn save(
        self,
        occasion: Occasion,
        max_wait: Duration,
        stop: impl Future<Output = String>,
    ) -> Option<Workspace> {
        let before = self.workspace.clone();
        let saved = supervise(stop, move |supervisor| {
            let Some(_exclusive) = Lock::take(&self.private_folder(), LockMode::Exclusive, max_wait, supervisor)?
            else {
                return Ok(None);
            };
            let problem = match self.save_locked(occasion, supervisor) {
                Ok(problem) => problem,
                Err(error) => Some(error.to_string()),
            };
            let record = match self.as_on_branch(supervisor) {
                Ok(record) => Workspace { problem, ..record },
                Err(error) => Workspace { problem: problem.or(Some(error.to_string())), ..self.workspace.clone() },
            };
            if record.head != self.workspace.head
                && let Err(error) = self.show_to_parent(supervisor)
            {
                tracing::warn!("the branch {} is not in its parent's workspace: {error}", record.branch);
            }
            Ok(Some(Workspace { removed: false, ..record }))
        });
        match saved.await {
            Ok(record) => record,
            Err(error) => Some(Workspace { problem: Some(error.to_string()), ..before }),
        }
    }

    /// Saves the workspace and removes it. If the folder must stay for good, the record's `problem` says why. After an
    /// error, a repeat may succeed.
    pub async fn remove(self, max_wait: Duration, stop: impl Future<Output = String>) -> Result<Workspace> {
        supervise(stop, move |supervisor| {
            // If nothing is left of the workspace, no lock is taken, since that would need room on the disk.
            let has_remains =
                disk::exists(self.path()) || self.private_folder().exists() || self.checkout.moved_from.is_some();
            let _exclusive = if has_remains { Some(self.lock_for_removal(max_wait, supervisor)?) } else { None };
            self.finish_moving(supervisor)?;
            let record = self.remove_locked(supervisor)?;
            if let Some(problem) = &record.problem {
                tracing::warn!("the workspace {} stays: {problem}", record.path);
            }
            Ok(record)
        })
        .await
    }

    /// Moves a branch of the user's from `from` on to `to`, which is a commit of this workspace. Gives false if the branch
    /// is at neither `from` nor a commit that has `to`.
    pub async fn fast_forward(
        self,
        branch: String,
        from: String,
        to: String,
        stop: impl Future<Output = String>,
    ) -> Result<bool> {
        supervise(stop, move |supervisor| {
            let repository = self.repository(supervisor)?.ok_or_else(|| io::Error::other(NO_REPOSITORY))?;
            let mut on_that_branch = self;
            on_that_branch.workspace.branch = branch;
            Branch::read(&on_that_branch, &repository)?.fast_forward(&from, &to)
        })
        .await
    }

    /// Runs a job with git that obeys none of the workspace's own settings.
    #[cfg(feature = "backlog")]
    pub async fn with_git<T: Send + 'static>(
        self,
        stop: impl Future<Output = String>,
        job: impl FnOnce(&Repository) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        supervise(stop, move |supervisor| {
            job(&self.repository(supervisor)?.ok_or_else(|| io::Error::other(NO_REPOSITORY))?)
        })
        .await
    }

    /// The agent's own change, as a patch.
    pub async fn diff(self, stop: impl Future<Output = String>) -> Result<Vec<u8>> {
        supervise(stop, move |supervisor| self.patch(supervisor)).await
    }

    /// The same change, file by file.
    pub async fn diff_by_file(self, stop: impl Future<Output = String>) -> Result<Vec<FileChange>> {
        supervise(stop, move |supervisor| self.changed_files(supervisor)).await
    }

    /// Workspaces have copies of the user's code and of files such as `.env`, so others may not look into their place.
    fn make_place(&self) -> Result<()> {
        let Some(place) = self.path().parent() else { return Ok(()) };
        if !place.exists() {
            fs::create_dir_all(place)?;
            disk::make_private(place)?;
            if place.starts_with(&self.checkout.top) {
                fs::write(place.join(".gitignore"), "*\n")?;
            }
        }
        Ok(())
    }

    fn prepare(&self, entering: Entering, supervisor: &Supervisor) -> Result<()> {
        if entering.is_confined {
            fs::write(self.confined_file(), "")?;
        }
        let is_empty = disk::list(self.path())?.is_empty();
        if is_empty {
            self.make(supervisor)?;
        }
        let repository = self.adopt(supervisor)?.ok_or_else(|| io::Error::other(NO_REPOSITORY))?;
        repository.remove_stale_locks()?;
        let mut notes = Notes::read(&repository, &self.workspace.head)?;
        self.restore_after_crash(&repository, &mut notes)?;
        self.finish_refreshing(&repository, &mut notes)?;
        // A turn that goes on after a crash finds everything as it left it.
        if !is_empty && self.open_turn()? != Some(entering.turn) {
            self.refresh(&repository, &mut notes)?;
        }
        notes.title = entering.title;
        notes.write(&repository.git_folder)?;
        fs::create_dir_all(self.dir())?;
        self.claim_ports()?;
        fs::write(self.open_turn_file(), entering.turn.to_string())
    }

    fn lock_for_removal(&self, max_wait: Duration, supervisor: &Supervisor) -> Result<Lock> {
        let lock = Lock::take(&self.private_folder(), LockMode::Exclusive, max_wait, supervisor)?;
        lock.ok_or_else(|| io::Error::other("an agent is at work in it"))
    }

    fn hold(&self, supervisor: &Supervisor) -> Result<Lock> {
        let lock = Lock::take(&self.private_folder(), LockMode::Shared, Duration::MAX, supervisor)?;
        lock.ok_or_else(|| io::Error::other("its folder is locked"))
    }

    /// Gives the reason, if some of the work is not on the branch afterwards.
    fn save_locked(&self, occasion: Occasion, supervisor: &Supervisor) -> Result<Option<String>> {
        self.finish_moving(supervisor)?;
        if !disk::exists(self.path()) {
            let had_work = occasion == Occasion::Done || self.was_in_use || self.open_turn()?.is_some();
            return Ok(had_work.then(|| VANISHED.into()));
        }
        let Some(repository) = self.adopt(supervisor)? else { return Ok(Some(NO_REPOSITORY.into())) };
        let unsaved = self.save_repository(&repository, occasion)?;
        let problem = unsaved.kept.or(unsaved.in_folder);
        if problem.is_none() {
            disk::remove_file(&self.open_turn_file())?;
        }
        Ok(problem)
    }

    /// Copies the branch to the parent's workspace, so that a lead can merge its child's work in the same turn.
    fn show_to_parent(&self, supervisor: &Supervisor) -> Result<()> {
        let Some(parent) = &self.checkout.parent else { return Ok(()) };
        let Some(repository) = self.parents_repository(supervisor)? else { return Ok(()) };
        repository.update_given_refs(&[&self.reference()], &format!("refs/heads/{}", parent.branch))
    }
}
