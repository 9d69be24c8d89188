//! `agents`, and loading the folder for the commands that run turns.

use serde_json::{Value, json};
use subagents::files::{self, AgentFile, Folder};

use crate::{
    Failure, Verdict,
    args::Options,
    output::{self, brief},
};

/// Loads the folder, and reports its bad files. Warnings are shown for the files that `heeds` picks.
pub fn load(options: &Options, heeds: impl Fn(&Folder, &AgentFile) -> bool) -> Result<Folder, Failure> {
    let folder = files::load(&options.agents).map_err(|error| format!("{error}; name one with --agents"))?;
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

fn no_agents(options: &Options) -> String {
    format!("no agent loaded from {}; add a .toml or .md agent file there", options.agents.display())
}

pub fn list(options: &Options) -> Verdict {
    let folder = load(options, |_, _| true)?;
    if options.json {
        output::json(&folder.agents().iter().map(to_json).collect::<Value>())?;
    } else if folder.agents().is_empty() {
        output::note(no_agents(options));
    } else {
        output::lines(output::table(["NAME", "RUNS", "TOOLS", "DESCRIPTION"], folder.agents().iter().map(row)))?;
    }
    Ok(!folder.problems().iter().any(|problem| problem.is_error))
}

fn to_json(file: &AgentFile) -> Value {
    let spec = file.spec();
    json!({
        "name": spec.name(), "description": spec.description(), "instructions": spec.get_instructions(),
        "model": spec.get_model(), "tools": file.tools(), "file": file.path().to_string_lossy(),
    })
}

fn row(file: &AgentFile) -> [String; 4] {
    let spec = file.spec();
    let runs = match spec.get_command() {
        [] if !spec.get_acp().is_empty() => format!("acp {}", spec.get_acp().join(" ")),
        [] => format!("model {}", spec.get_model().unwrap_or("inherit")),
        words => words.join(" "),
    };
    let tools = match file.tools() {
        None => "all".into(),
        Some([]) => "none".into(),
        Some(tools) => tools.join(", "),
    };
    [brief(spec.name(), 100), brief(&runs, 24), brief(&tools, 24), brief(spec.description(), 60)]
}
