//! The folder that a turn works in, and starting a program there.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    process::Command,
};

use super::definition::Turn;
use crate::{
    Error, ProgramNeeds, Result, Workspace,
    lifecycle::{Location, Verb},
    session::live_turn::folder_within,
    worktree::{REPOSITORY_VARIABLES, Worktree},
};

/// # Folder and programs
///
/// These methods say where the agent works, and start programs there.
impl Turn {
    /// The folder that the agent works in, with its `cwd` applied. The folder is in the agent's own workspace if it has
    /// one, else in the nearest ancestor's workspace, and else in this process's folder.
    pub fn dir(&self) -> PathBuf {
        match self.live.worktree.get() {
            Some(worktree) => worktree.dir(),
            None => self.dir_without_worktree(),
        }
    }

    /// The agent's own workspace, as it was when this run began. An ancestor's workspace does not count.
    pub fn workspace(&self) -> Option<&Workspace> {
        self.live.worktree.get().map(|worktree| &worktree.workspace)
    }

    /// Why the [workspace](Self::workspace) could not be saved, if that is the reason for this run. The runner had already
    /// done this turn, and a [`retry`](crate::Session::retry) could not save the workspace as it was. The runner should mend
    /// that.
    pub fn unsaved_work(&self) -> Option<&str> {
        let earlier = self.live.request.earlier_runs.as_ref()?;
        Some(&earlier.unsaved.as_ref()?.why)
    }

    /// A command that starts in the agent's [folder](Self::dir), with the agent's `env`, `SUBAGENTS_AGENT_ID`,
    /// `SUBAGENTS_TURN_ID`, and in a workspace `SUBAGENTS_PORT`. The command inherits all other variables, including
    /// [the store's](Self::store_variables).
    ///
    /// If the agent has a [sandbox](Self::sandbox), the command runs in it and inherits no secret. If the sandbox cannot
    /// start, the command says why on its stderr, and exits with 125. A variable that you add also reaches the launcher outside
    /// the sandbox, and `env_clear` breaks that launcher. To change the variables, use [`confine`](Self::confine).
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        match self.confine(self.unconfined_command(program), &ProgramNeeds::default()) {
            Ok(command) => command,
            Err(error) => {
                let mut refusal = Command::new("/bin/sh");
                refusal.args(["-c", r#"echo "$0" >&2; exit 125"#, &error.to_string()]);
                refusal
            }
        }
    }

    /// Like [`command`](Self::command), but outside any sandbox. Pass it to [`confine`](Self::confine) once it is ready.
    pub fn unconfined_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let dir = self.dir();
        if dir != Path::new(".") {
            command.current_dir(&dir);
            command.env("PWD", std::path::absolute(&dir).unwrap_or(dir));
        }
        if let Some(worktree) = self.live.worktree_in_use() {
            // These variables would point git at another repository than the workspace.
            for name in REPOSITORY_VARIABLES {
                command.env_remove(name);
            }
            match worktree.first_port() {
                Some(port) => command.env("SUBAGENTS_PORT", port.to_string()),
                None => command.env_remove("SUBAGENTS_PORT"),
            };
        }
        for (name, value) in self.live.env() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.env("SUBAGENTS_AGENT_ID", self.agent_id().to_string());
        command.env("SUBAGENTS_TURN_ID", self.id().to_string());
        command
    }

    /// Moves a branch of the user's repository forward from the commit `from` to `to`, which is a commit in the agent's own
    /// [workspace](Self::workspace). If the user has the branch checked out, the files follow as in `git merge --ff-only`.
    ///
    /// Gives whether the branch has `to` afterwards, so the call is safe to repeat. A branch that is no longer at `from` is
    /// left alone.
    ///
    /// # Errors
    /// [`Error::Setup`] if the agent has no workspace, `to` does not come after `from`, or a change of the user's is in the way.
    pub async fn fast_forward(&self, branch: &str, from: &str, to: &str) -> Result<bool> {
        let worktree =
            self.live.worktree.get().ok_or_else(|| Error::setup("this agent has no workspace of its own"))?;
        let moving = worktree.clone().fast_forward(branch.into(), from.into(), to.into(), self.preparing_must_stop());
        moving.await.map_err(|error| Error::setup(error.to_string()))
    }

    /// Has all later turns of the agent run on this machine. Call this if the agent keeps something here that those turns
    /// need. An agent with a workspace of its own stays on its machine without this call.
    pub async fn stay_on_this_machine(&self) -> Result<()> {
        let machine = self.tree().common().machine.clone();
        let store_has_one_machine = machine.is_none();
        let stays_already =
            self.workspace().is_some() || self.location().is_some_and(|location| location.machine == machine);
        if store_has_one_machine || stays_already {
            return Ok(());
        }
        self.perform(Verb::Place { machine, checkout: None, workspace: None }).await
    }

    pub(super) fn location(&self) -> Option<&Location> {
        self.live.request.location.as_deref()
    }

    /// The folder that the agent would work in if it had no workspace of its own.
    pub(super) fn dir_without_worktree(&self) -> PathBuf {
        let cwd_of_spawn = self.location().and_then(|location| location.cwd.as_deref());
        let cwd = cwd_of_spawn.or(self.spec.cwd.as_deref());
        let inherited = self.live.inherited_worktree();
        folder_within(inherited.as_ref().map(Worktree::dir), cwd)
    }
}
