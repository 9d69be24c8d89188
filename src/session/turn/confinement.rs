//! Running a confined agent's programs in its sandbox, and showing what that blocks.

use std::{
    io,
    path::{Path, PathBuf},
    pin::pin,
    process::Command,
    time::Duration,
};

use super::definition::Turn;
use crate::{
    Activity, ProgramNeeds, Sandbox, ToolState,
    lifecycle::Exit,
    sandbox::{Bounds, Launcher, Readable, WorkspaceBounds},
    text::{head, listing},
    worktree::{OwnFolder, folder_of_workspaces},
};

const POLL: Duration = Duration::from_millis(250);
const HINT_START: &str = "It runs in a sandbox";
const SHOWN_BYTES: usize = 300;

/// # Sandbox
///
/// A [confined](crate::AgentSpec::sandbox) agent's [`command`](Self::command) is confined already. These methods are for a
/// runner whose program needs more, or that reads files itself.
impl Turn {
    /// The agent's policy, as narrowed by its ancestors'. An agent that is not confined has none.
    pub fn sandbox(&self) -> Option<&Sandbox> {
        self.live.request.profile.sandbox.as_deref()
    }

    /// Gives a command that runs this one in the agent's sandbox, or this one itself if the agent is not confined.
    ///
    /// The words, the folder and the variables are carried over, so set the pipes afterwards. Start the command within this run.
    ///
    /// # Errors
    /// The sandbox is not installed, or a host or a path is bad.
    pub fn confine(&self, command: Command, needs: &ProgramNeeds) -> io::Result<Command> {
        let Some(policy) = self.sandbox() else { return Ok(command) };
        let launcher = match self.live.launcher.get() {
            Some(launcher) => launcher,
            None => {
                let new = Box::new(Launcher::new()?);
                self.own_folder()?.make_place()?;
                self.live.launcher.get_or_init(|| new)
            }
        };
        launcher.confine(&command, &self.bounds(policy)?, needs)
    }

    /// A folder that this agent alone can read and write from inside its sandbox, such as for a coding agent's sessions. It
    /// is on this machine, and lasts until the tree is deleted.
    ///
    /// # Errors
    /// The folder cannot be made.
    pub fn sandbox_folder(&self) -> io::Result<PathBuf> {
        let own = self.own_folder()?;
        own.make_place()?;
        std::fs::create_dir_all(own.lasting())?;
        Ok(own.lasting())
    }

    /// Whether the agent's sandbox, if it has one, lets it read this file. A tool that runs in this process must ask.
    pub fn may_read(&self, file: &Path) -> bool {
        let Some(policy) = self.sandbox() else { return true };
        let readable = self.live.readable.get_or_init(|| Some(Box::new(Readable::within(&self.bounds(policy).ok()?))));
        readable.as_ref().is_some_and(|readable| readable.has(file))
    }
}

impl Turn {
    /// Runs all of a confined run. What the sandbox blocks becomes activity, and a failure names the blocked hosts.
    pub(crate) async fn watch_sandbox(&self, run: impl Future<Output = Exit>) -> Exit {
        let mut run = pin!(run);
        let mut blocked = Vec::new();
        let mut exit = loop {
            let ended = tokio::time::timeout(POLL, &mut run).await;
            self.show_newly_blocked(&mut blocked);
            if let Ok(exit) = ended {
                break exit;
            }
        };
        if let Ok(own) = self.own_folder() {
            let _ = tokio::task::spawn_blocking(move || own.remove_scratch()).await;
        }
        let hosts: Vec<&str> = blocked.iter().filter_map(|what| what.strip_prefix("connect to ")).collect();
        if let Exit::Failed { error, .. } = &mut exit {
            *error = self.with_hint_of_sandbox(error).into();
            if !hosts.is_empty() {
                *error =
                    format!("{error}\nIts sandbox blocked {}; `--allow-host` allows a host", listing(&hosts)).into();
            }
        }
        exit
    }

    /// Adds a hint to a program's output if the sandbox may have caused its failure. Such errors do not name the sandbox.
    pub(crate) fn with_hint_of_sandbox(&self, output: &str) -> String {
        if self.sandbox().is_none() || output.contains(HINT_START) {
            return output.into();
        }
        match hint_for(output) {
            Some(hint) => format!("{output}\n{HINT_START}, {hint}."),
            None => output.into(),
        }
    }

    fn show_newly_blocked(&self, shown: &mut Vec<String>) {
        let Some(launcher) = self.live.launcher.get() else { return };
        for what in launcher.blocked() {
            let what = head(&self.mask(&what), SHOWN_BYTES).to_owned();
            if !shown.contains(&what) {
                let _ = self.emit(Activity::tool(format!("sandbox: {what}"), ToolState::Refused));
                shown.push(what);
            }
        }
    }

    fn own_folder(&self) -> io::Result<OwnFolder> {
        OwnFolder::of(self.tree().root(), self.agent_id())
    }

    fn bounds(&self, policy: &Sandbox) -> io::Result<Bounds> {
        let own = self.own_folder()?;
        let mut bounds = Bounds {
            policy: self.tree().common().allowed_hosts.iter().fold(policy.clone(), Sandbox::host),
            workspace: None,
            all_workspaces: folder_of_workspaces()?,
            own_folder: own.lasting(),
            scratch: own.scratch(),
            guarded: self.tree().common().guarded.clone(),
            store_file: self.store_file().map(Into::into),
            store_variables: self.store_variables(),
        };
        if let Some(worktree) = self.live.worktree_in_use() {
            let is_writable = worktree.is_confined();
            if is_writable {
                bounds.scratch = worktree.scratch_folder();
            }
            bounds.workspace = Some(WorkspaceBounds {
                folder: worktree.workspace.path.into(),
                users_checkout: worktree.checkout.top.into(),
                users_git_folder: worktree.checkout.repository.into(),
                is_writable,
            });
        }
        Ok(bounds)
    }
}

fn hint_for(output: &str) -> Option<&'static str> {
    let text = output.to_lowercase();
    if text.contains("read-only file system") {
        return Some("which lets it write only to its workspace, to $TMPDIR and to what `write` names");
    }
    let is_about_this_machine = text.contains("localhost") || text.contains("127.0.0.1");
    if is_about_this_machine && (text.contains("refused") || text.contains("failed to connect")) {
        return Some("where a server of this machine needs `--allow-host localhost:PORT`");
    }
    None
}
