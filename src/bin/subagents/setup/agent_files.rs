//! Finding and loading the agent files.

use std::path::PathBuf;

use subagents::{
    AgentSpec,
    files::{self, AgentFile, Folder},
};

use crate::{Failure, args::Options, terminal::output};

/// The agent files whose warnings are shown. Errors are always shown, and so are warnings of no one file.
#[derive(Clone, Copy)]
pub enum WarnOf<'a> {
    EveryFile,
    NoFile,
    /// The file of this agent type, and those of the types that it can spawn, directly or not.
    FilesUsedBy(&'a str),
}

impl WarnOf<'_> {
    fn covers(self, folder: &Folder, file: &AgentFile) -> bool {
        match self {
            Self::EveryFile => true,
            Self::NoFile => false,
            Self::FilesUsedBy(agent_type) => find(folder, agent_type).is_some_and(|top| uses(top.spec(), file)),
        }
    }
}

fn uses(spec: &AgentSpec, file: &AgentFile) -> bool {
    spec.name() == file.spec().name() || spec.roster().any(|member| uses(member, file))
}

/// Gives the folder that was named, or else `agents` if that exists, or else the folders of other harnesses.
fn folders(options: &Options) -> Vec<PathBuf> {
    if !options.is_agents_folder_given && !options.agents.exists() {
        let usual = files::usual_folders();
        if !usual.is_empty() {
            return usual;
        }
    }
    vec![options.agents.clone()]
}

pub fn has_folder(options: &Options) -> bool {
    folders(options).iter().any(|folder| folder.exists())
}

pub fn find<'a>(folder: &'a Folder, agent_type: &str) -> Option<&'a AgentFile> {
    folder.agents().iter().find(|file| file.spec().name() == agent_type)
}

/// Loads the agent files, and reports their problems.
pub fn load(options: &Options, warn_of: WarnOf<'_>) -> Result<Folder, Failure> {
    let folder = files::load_all(folders(options))
        .map_err(|error| format!("{error}; start in the folder that has it, or name one with --agents"))?;
    for problem in folder.problems() {
        let file = folder.agents().iter().find(|file| file.path() == problem.path);
        if problem.is_error {
            output::note(format_args!("error: {problem}"));
        } else if file.is_none_or(|file| warn_of.covers(&folder, file)) {
            output::note(format_args!("warning: {problem}"));
        }
    }
    Ok(folder)
}

/// Loads the agent files for a server, which is of no use without any.
pub fn load_at_least_one(options: &Options) -> Result<Folder, Failure> {
    let folder = load(options, WarnOf::EveryFile)?;
    if folder.agents().is_empty() {
        return Err(no_agents_message(options).into());
    }
    Ok(folder)
}

/// Loads the agent files to carry on a stored tree. The tree has its own specs, so there need be no files. They only
/// add types that its agents may go on to spawn.
pub fn load_if_any(options: &Options) -> Result<Folder, Failure> {
    if !has_folder(options) {
        return Ok(Folder::default());
    }
    load(options, WarnOf::NoFile)
}

pub fn no_agents_message(options: &Options) -> String {
    format!("no agent loaded from {}; add a .toml or .md agent file there", folders(options)[0].display())
}
