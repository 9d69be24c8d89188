//! The command that starts a stdio server, for all agents or for one that has a folder of its own.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
};

use super::config::{ServerConfig, as_text};
use crate::{AgentId, ProgramNeeds, Turn};

/// Whether the agent is confined, or works elsewhere than this process, in a workspace or a `cwd`.
pub(super) fn needs_own_server(turn: &Turn) -> bool {
    turn.sandbox().is_some() || turn.dir() != Path::new(".")
}

/// A server in this process's folder. It inherits every variable but those that are `withheld`.
pub(super) fn shared(config: &ServerConfig, withheld: &[OsString]) -> Command {
    let mut command = Command::new(&config.command);
    for name in withheld {
        command.env_remove(name);
    }
    // The server works for agents. If it is `subagents mcp`, it must not take them for a person's host.
    command.env("SUBAGENTS_AGENT_ID", AgentId::generate().to_string());
    command.args(&config.args).envs(config.env.iter().map(|(name, value)| (name, as_text(value))));
    if let Some(folder) = &config.cwd {
        command.current_dir(folder);
    }
    command
}

/// A server in the agent's folder, so that a relative path means to it what it means to the agent.
pub(super) fn for_agent(config: &ServerConfig, withheld: &[OsString], turn: &Turn) -> std::io::Result<Command> {
    let here = std::env::current_dir()?;
    let agents_folder = std::path::absolute(turn.dir())?;
    let checkout = top_of_repository(&here);
    let workspace = top_of_repository(&agents_folder);
    let cwd = config.cwd.as_deref().unwrap_or(".");
    let mut folders = ServerFolders { usual: here.join(cwd), own: agents_folder.join(cwd), checkout, workspace };
    if let Some(moved) = folders.in_workspace(cwd) {
        folders.own = moved;
    } else if !folders.own.is_dir() {
        folders.own = agents_folder;
    }

    let is_path = config.command.contains('/');
    let program = if is_path { folders.translate(&config.command) } else { config.command.clone() };
    let mut command = turn.unconfined_command(program);
    for name in withheld.iter().chain(&turn.store_variables()) {
        command.env_remove(name);
    }
    command.current_dir(&folders.own).env("PWD", &folders.own);
    command.args(config.args.iter().map(|argument| folders.translate(argument)));
    command.envs(config.env.iter().map(|(name, value)| (name, folders.translate(&as_text(value)))));
    turn.confine(command, &ProgramNeeds::default())
}

fn top_of_repository(folder: &Path) -> Option<PathBuf> {
    folder.ancestors().find(|folder| folder.join(".git").exists()).map(Into::into)
}

/// The folders between which the paths in a server's settings are translated.
struct ServerFolders {
    /// Where the settings expect the server to run.
    usual: PathBuf,
    /// Where the server runs for this agent.
    own: PathBuf,
    /// The top of the user's repository.
    checkout: Option<PathBuf>,
    /// The top of the agent's repository.
    workspace: Option<PathBuf>,
}

impl ServerFolders {
    /// An argument, which may be a path or `--flag=path`, as the agent's server needs it.
    fn translate(&self, argument: &str) -> String {
        let (flag, path) = match argument.split_once('=') {
            Some((flag, path)) if flag.starts_with('-') => (&argument[..=flag.len()], path),
            _ => ("", argument),
        };
        match self.in_workspace(path).or_else(|| self.only_in_usual_folder(path)) {
            Some(path) => format!("{flag}{}", path.display()),
            None => argument.into(),
        }
    }

    /// The agent's copy of a folder of the user's checkout that is named by its whole path.
    fn in_workspace(&self, path: &str) -> Option<PathBuf> {
        let path = Path::new(path);
        if !path.is_absolute() {
            return None;
        }
        let folder = path.canonicalize().ok()?;
        let inside = folder.strip_prefix(self.checkout.as_ref()?).ok()?;
        let copy: PathBuf = self.workspace.as_ref()?.join(inside).components().collect();
        copy.is_dir().then_some(copy)
    }

    /// A file that the agent's folder lacks, such as a server's script that git does not track.
    fn only_in_usual_folder(&self, path: &str) -> Option<PathBuf> {
        let usual = self.usual.join(path);
        (usual.is_file() && !self.own.join(path).exists()).then_some(usual)
    }
}
