//! An agent's set-up, which runs before its runner, and its check, which runs after it.

use std::{io, process::Command};

use super::definition::Turn;
use crate::{
    Error, ProgramNeeds, Shell, Text,
    lifecycle::{CheckRun, Verb},
    session::turn_error::TurnError,
    text::{last_bytes, listing, quote},
    worktree::{CommandResult, Purpose, Worktree, after, run_in_place},
};

/// A check's result keeps this much of the end of its output.
const CHECK_OUTPUT_BYTES: usize = 8 << 10;
/// The error of a set-up quotes this much of the end of its output.
const SETUP_OUTPUT_BYTES: usize = 2000;

impl Turn {
    /// Runs the spec's set-up, unless it has succeeded in this folder before. The run must have entered the workspace.
    pub(super) async fn set_up(&self, worktree: &Worktree) -> Result<(), TurnError> {
        let Some(setup) = self.spec.get_setup() else { return Ok(()) };
        if !worktree.clone().needs_setup(self.preparing_must_stop()).await? {
            return Ok(());
        }
        self.announce("set-up", setup).await?;
        self.live.workspace_lock.let_go();
        let cannot_run =
            |error| TurnError::new(format!("its set-up {} cannot run: {error}", quote(&setup.to_string())));
        let command = self.command_for(setup).map_err(cannot_run)?;
        let reserved = worktree.clone().reserve(self.preparing_must_stop()).await.map_err(cannot_run)?;
        let running = reserved.run(command, Purpose::Setup, self.preparing_must_stop());
        let result = running.await.map_err(cannot_run)?;
        if result.failure.is_some() {
            return Err(TurnError::new(format!("its set-up failed: {}", self.end_of(&result, SETUP_OUTPUT_BYTES))));
        }
        if !result.undone.is_empty() {
            let files = listing(&result.undone);
            tracing::warn!("the set-up changed files that git tracks, and those changes are undone: {files}");
        }
        self.live.workspace_lock.set(worktree.clone().join(self.preparing_must_stop()).await?);
        Ok(())
    }

    /// Runs the spec's check and records its result, if returning now would complete the turn. The core decides the rest.
    pub(crate) async fn check_before_returning(&self) -> Result<(), TurnError> {
        if self.will_wake().await? {
            return Ok(());
        }
        self.check_work().await
    }

    pub(super) async fn check_work(&self) -> Result<(), TurnError> {
        let Some(check) = self.spec.get_check() else { return Ok(()) };
        let _pause = self.pause_deadline();
        self.announce("check", check).await?;
        let cannot_run = |error| TurnError::new(format!("its check {} cannot run: {error}", quote(&check.to_string())));
        let command = self.command_for(check).map_err(cannot_run)?;
        let result = if let Some(worktree) = self.live.worktree.get() {
            self.live.workspace_lock.let_go();
            match worktree.clone().reserve(self.preparing_must_stop()).await {
                Ok(reserved) => reserved.run(command, Purpose::Check, self.check_must_stop()).await,
                Err(why) => Ok(not_run(&why)),
            }
        } else {
            run_in_place(command, self.check_must_stop()).await
        };
        let result = result.map_err(cannot_run)?;
        if self.live.cancellation.is_cancelled() {
            return Err(Error::TurnEnded.into());
        }
        let output = Text::new(self.end_of(&result, CHECK_OUTPUT_BYTES));
        let run = CheckRun { passed: result.failure.is_none(), commit: result.commit, output };
        Ok(self.perform(Verb::RecordCheck(Box::new(run))).await?)
    }

    async fn announce(&self, what: &str, command: &Shell) -> Result<(), Error> {
        self.perform(Verb::Progress(self.mask(&format!("{what}: {}", quote(&command.to_string()))).into())).await
    }

    /// The command runs the agent's code, so it gets no more of our variables than a coding agent does.
    fn command_for(&self, shell: &Shell) -> io::Result<Command> {
        let words = shell.words();
        let mut command = self.unconfined_command(words.first().unwrap_or(&""));
        command.args(words.iter().skip(1)).env_remove("SUBAGENTS_SOCKET");
        for name in self.store_variables() {
            command.env_remove(name);
        }
        self.confine(command, &ProgramNeeds::default())
    }

    /// The end of the output, with secrets masked, and then how the command ended if it failed.
    fn end_of(&self, result: &CommandResult, most_bytes: usize) -> String {
        let mut text = self.mask(result.output.trim_end());
        if let Some(failure) = &result.failure {
            let separator = if text.is_empty() { "" } else { "\n" };
            text = self.with_hint_of_sandbox(&format!("{text}{separator}({failure})"));
        }
        last_bytes(&text, most_bytes).into()
    }

    async fn check_must_stop(&self) -> String {
        tokio::select! {
            () = self.cancelled() => "its turn was stopped".into(),
            late = after(self.spec.get_check_timeout()) => format!("{late}, the limit `check_timeout`"),
        }
    }
}

/// Work that cannot be saved counts as having failed the check, so that the agent hears of it.
fn not_run(why: &io::Error) -> CommandResult {
    let failure = format!("it was not run, since the work is not all on its branch: {why}");
    CommandResult { commit: None, output: String::new(), failure: Some(failure), undone: Vec::new() }
}
