//! Running an agent's set-up or its check, so that what the command writes does not become the agent's work.

use std::{
    io::{self, Result},
    process::Command,
    time::Duration,
};

use super::{
    git::{Supervisor, supervise},
    interface::{CommandResult, Occasion, Purpose, Worktree, after},
    lock::{Lock, LockMode},
    repository::{Notes, Repository},
    user::NO_REPOSITORY,
};
use crate::program::{Daemons, capture};

/// Restoring goes on after a cancel. If it is cut short all the same, the next job does it.
const LONGEST_RESTORE: Duration = Duration::from_secs(600);

/// Runs a command for an agent that has no workspace of its own, so nothing is undone.
pub(crate) async fn run_in_place(command: Command, stop: impl Future<Output = String>) -> Result<CommandResult> {
    let captured = capture(command, Daemons::Kill, stop).await?;
    Ok(CommandResult { commit: None, output: captured.output, failure: captured.failure, undone: Vec::new() })
}

/// A workspace whose saved work is checked out, and that nobody else may enter.
pub(crate) struct Reserved {
    worktree: Worktree,
    commit: String,
    _lock: Lock,
}

impl Worktree {
    /// Whether no set-up has succeeded in the folder since it was made.
    pub async fn needs_setup(self, stop: impl Future<Output = String>) -> Result<bool> {
        supervise(stop, move |supervisor| {
            Ok(Notes::read(&self.own_repository(supervisor)?, &self.workspace.head)?.is_new)
        })
        .await
    }

    /// Saves the workspace, once nobody is at work in it, and keeps it for a command. Fails if not all the work is saved.
    pub async fn reserve(self, stop: impl Future<Output = String>) -> Result<Reserved> {
        supervise(stop, move |supervisor| {
            let lock = Lock::take(&self.private_folder(), LockMode::Exclusive, Duration::MAX, supervisor)?;
            let lock = lock.ok_or_else(|| io::Error::other("its folder is locked"))?;
            let repository = self.own_repository(supervisor)?;
            let unsaved = self.save_repository(&repository, Occasion::Done)?;
            if let Some(why) = unsaved.kept.or(unsaved.in_folder) {
                return Err(io::Error::other(why));
            }
            let commit = self.note_restore_point(&repository)?;
            Ok(Reserved { worktree: self, commit, _lock: lock })
        })
        .await
    }

    fn own_repository(&self, supervisor: &Supervisor) -> Result<Repository> {
        self.adopt(supervisor)?.ok_or_else(|| io::Error::other(NO_REPOSITORY))
    }
}

impl Reserved {
    /// Runs the command until it ends or `stop` completes, and then restores the folder.
    pub async fn run(
        self,
        command: Command,
        purpose: Purpose,
        stop: impl Future<Output = String>,
    ) -> Result<CommandResult> {
        let daemons = if purpose == Purpose::Setup { Daemons::Spare } else { Daemons::Kill };
        let captured = capture(command, daemons, stop).await;
        let is_set_up = purpose == Purpose::Setup && captured.as_ref().is_ok_and(|ran| ran.failure.is_none());
        let commit = Some(self.commit.clone());
        let undone = supervise(after(LONGEST_RESTORE), move |supervisor| self.restore(is_set_up, supervisor)).await?;
        let captured = captured?;
        Ok(CommandResult { commit, output: captured.output, failure: captured.failure, undone })
    }

    /// After a set-up that has succeeded, this gives the tracked files whose changes are undone.
    fn restore(self, is_set_up: bool, supervisor: &Supervisor) -> Result<Vec<String>> {
        let repository = self.worktree.own_repository(supervisor)?;
        let mut notes = Notes::read(&repository, &self.worktree.workspace.head)?;
        if is_set_up {
            return self.worktree.restore_after_setup(&repository, &mut notes);
        }
        self.worktree.restore_after_command(&repository, &mut notes)?;
        Ok(Vec::new())
    }
}
