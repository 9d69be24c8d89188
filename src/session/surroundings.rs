//! A turn's folder, variables and secrets: what a runner needs in order to start a program.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use super::turn::Turn;
use crate::{
    Permission, Result, Workspace,
    lifecycle::{Location, Verb},
    secrets::opens_store,
    spec::Folders,
    worktree::{REPOSITORY_VARIABLES, Worktree},
};

impl Turn {
    /// The folder that the agent works in: in its own worktree, or else in the nearest ancestor's or this process's
    /// folder, with its `cwd` applied.
    pub fn dir(&self) -> PathBuf {
        match self.live.worktree.get() {
            Some(worktree) => worktree.dir(),
            None => self.dir_without_worktree(),
        }
    }

    /// Its own worktree, as it was when this run began.
    pub fn workspace(&self) -> Option<&Workspace> {
        self.live.worktree.get().map(|worktree| &worktree.workspace)
    }

    /// A command that starts in the agent's [folder](Self::dir), with its `env`, `SUBAGENTS_AGENT_ID` and
    /// `SUBAGENTS_TURN_ID`. It inherits all other variables, [the store's](Self::store_variables) too.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        let dir = self.dir();
        if dir != Path::new(".") {
            command.current_dir(&dir).env("PWD", std::path::absolute(&dir).unwrap_or(dir));
        }
        if self.live.worktree_in_use().is_some() {
            for name in REPOSITORY_VARIABLES {
                command.env_remove(name);
            }
        }
        for (name, value) in self.live.env() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.env("SUBAGENTS_AGENT_ID", self.agent_id().to_string()).env("SUBAGENTS_TURN_ID", self.id().to_string());
        command
    }

    /// This process's variables that hold the store's password, which an agent with a shell must not inherit.
    pub fn store_variables(&self) -> Vec<OsString> {
        let passwords = self.session().caller.tree.common().store.secrets();
        let variables = std::env::vars_os()
            .filter(|(name, value)| opens_store(&name.to_string_lossy(), &value.to_string_lossy(), &passwords));
        variables.map(|(name, _)| name).collect()
    }

    /// The store's file, which a tool must not open: to close it again would drop this process's locks on it.
    pub fn store_file(&self) -> Option<&Path> {
        self.session().caller.tree.common().store.file()
    }

    /// The text without the store's password, or the value of any variable that is named like a key, a token, a secret
    /// or a password. A short or common value, such as `postgres`, is masked only as a URL's password. Errors, progress
    /// and recorded activity are masked without this.
    pub fn mask(&self, text: &str) -> String {
        self.live.secrets(&self.session().caller.tree).mask(text)
    }

    /// Has this run [mask](Self::mask) one more value, such as a key that no variable holds.
    pub fn keep_secret(&self, secret: &str) {
        self.live.secrets(&self.session().caller.tree).add(secret);
    }

    /// What the rules say of one use of a tool that may go by any of `names`. `subject` is its command line, its path or
    /// its URL, which scopes such as `Bash(git diff:*)` are matched against. With `None` it could be any.
    ///
    /// It is `Deny` if the agent does not hold it or any ancestor denies it, else `Ask` if any `ask` names it, else
    /// `Allow` if the agent's own `allow` does. `None` means that no rule decides.
    pub fn permission_for(&self, names: &[&str], subject: Option<&str>) -> Option<Permission> {
        self.permission_in(Path::new("."), names, subject)
    }

    /// The same, for a command that starts in another folder than the agent's.
    pub fn permission_in(&self, folder: &Path, names: &[&str], subject: Option<&str>) -> Option<Permission> {
        let real = |folder: PathBuf| folder.canonicalize().unwrap_or(folder);
        let top = match self.live.worktree_in_use() {
            Some(worktree) => worktree.workspace.path.clone().into(),
            None => self.dir(),
        };
        let folders = Folders {
            top: real(top),
            working: real(self.dir()),
            command: real(self.dir().join(folder)),
            home: std::env::home_dir(),
        };
        self.access().permission_for(&self.spec().permissions, names, subject, &folders)
    }

    /// If the turn is cancelled or times out, `output` is called once its runner has gone, however that went. What it
    /// gives is kept as the turn's output, marked as cut short.
    pub fn keep_output_if_stopped(&self, output: impl FnOnce() -> String + Send + 'static) {
        *self.live.output_so_far.lock() = Some(Box::new(output));
    }

    /// Stops the default deadline until the guard is dropped, for a wait that is not the agent's doing.
    #[must_use]
    pub fn pause_deadline(&self) -> impl Drop + Send + '_ {
        self.live.clock.pause_if_longer(Duration::ZERO)
    }

    /// Has the agent's later turns run on this machine, since it keeps something here.
    pub async fn stay_on_this_machine(&self) -> Result<()> {
        let machine = self.session().caller.tree.common().machine.clone();
        if machine.is_none()
            || self.workspace().is_some()
            || self.location().is_some_and(|location| location.machine == machine)
        {
            return Ok(());
        }
        self.session().act(Verb::Place { machine, checkout: None, workspace: None }).await.map(drop)
    }

    pub(super) fn location(&self) -> Option<&Location> {
        self.live.request.location.as_deref()
    }

    pub(super) fn dir_without_worktree(&self) -> PathBuf {
        let cwd = self.location().and_then(|location| location.cwd.as_deref()).or(self.spec().cwd.as_deref());
        within(self.live.inherited_worktree().as_ref().map(Worktree::dir), cwd)
    }
}

/// `cwd` in a workspace's folder, or else in this process's.
pub(super) fn within(workspace: Option<PathBuf>, cwd: Option<&str>) -> PathBuf {
    let mut dir = workspace.unwrap_or_else(|| ".".into());
    dir.extend(cwd);
    dir
}
