//! Finding and loading the agent files, and applying the flags to their specs.

use std::path::PathBuf;

use subagents::{
    AgentSpec, Isolation,
    files::{self, AgentFile, Folder},
};

use crate::{
    Failure,
    args::{Options, Work},
    terminal::output,
};

/// The one that was named, or else `agents`, or else those of other harnesses.
pub fn folders(options: &Options) -> Vec<PathBuf> {
    let usual = if options.names_agents || options.agents.exists() { Vec::new() } else { files::usual_folders() };
    if usual.is_empty() { vec![options.agents.clone()] } else { usual }
}

pub fn has_folder(options: &Options) -> bool {
    folders(options).iter().any(|folder| folder.exists())
}

/// Whether the spec is neither a command nor a coding agent.
pub fn is_model_agent(spec: &AgentSpec) -> bool {
    spec.get_command().is_empty() && spec.get_acp().is_empty()
}

/// Loads the folder, and reports its bad files. Warnings are shown for the files that `heeds` picks.
pub fn load(options: &Options, heeds: impl Fn(&Folder, &AgentFile) -> bool) -> Result<Folder, Failure> {
    let folder = files::load_all(folders(options)).map_err(|error| format!("{error}; name one with --agents"))?;
    for problem in folder.problems() {
        let file = folder.agents().iter().find(|file| file.path() == problem.path);
        if problem.is_error {
            output::note(format_args!("error: {problem}"));
        } else if file.is_none_or(|file| heeds(&folder, file)) {
            output::note(format_args!("warning: {problem}"));
        }
    }
    Ok(folder)
}

/// The whole folder, for a server that is of no use without agents.
pub fn load_some(options: &Options) -> Result<Folder, Failure> {
    let folder = load(options, |_, _| true)?;
    if folder.agents().is_empty() { Err(no_agents(options).into()) } else { Ok(folder) }
}

pub fn no_agents(options: &Options) -> String {
    format!("no agent loaded from {}; add a .toml or .md agent file there", folders(options)[0].display())
}

impl Work {
    /// The file's spec with `--via` and `--worktree` in it, so that they are pinned with each child.
    pub fn spec_of(&self, file: &AgentFile) -> AgentSpec {
        file.spec().clone().map_all(|mut spec: AgentSpec| {
            if is_model_agent(&spec)
                && let Some(via) = &self.via
            {
                if let Some(model) = self.model_for(&spec) {
                    spec = spec.model(model);
                }
                spec = spec.acp([via.to_lowercase()]);
            }
            if self.worktree {
                spec = spec.isolation(Isolation::Worktree);
            }
            spec
        })
    }

    /// What `--alias` makes of the spec's model. A spec without a model of its own gets that of `--model`.
    fn model_for(&self, spec: &AgentSpec) -> Option<&String> {
        match spec.get_model() {
            Some(named) if !named.eq_ignore_ascii_case("inherit") => {
                let (_, model) = self.alias.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(named))?;
                Some(model)
            }
            _ => self.model.as_ref().filter(|model| !model.is_empty()),
        }
    }
}
