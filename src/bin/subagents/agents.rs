//! `agents`, and loading the folder for the commands that run turns.

use std::path::PathBuf;

use serde_json::{Value, json};
use subagents::{
    Access, AgentSpec, HostTool, Permission,
    files::{self, AgentFile, Folder},
};

use crate::{
    Failure, Verdict,
    args::Options,
    output::{self, brief},
    runners,
};

/// The one that was named, or else `agents`, or else those of other harnesses.
pub fn folders(options: &Options) -> Vec<PathBuf> {
    let usual = if options.names_agents || options.agents.exists() { Vec::new() } else { files::usual_folders() };
    if usual.is_empty() { vec![options.agents.clone()] } else { usual }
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

fn no_agents(options: &Options) -> String {
    format!("no agent loaded from {}; add a .toml or .md agent file there", folders(options)[0].display())
}

/// What a model agent gets of the host's tools, and which of those that its file names it does not.
struct Offer {
    gets: Vec<String>,
    lacks: Vec<String>,
}

impl Offer {
    /// `None` for a command or a coding agent, which has tools of its own.
    fn of(file: &AgentFile, spec: &AgentSpec, access: &Access, tools: &[HostTool]) -> Option<Self> {
        let offered = tools.iter().filter(|tool| tool.is_for(spec) && tool.permission(access) != Permission::Deny);
        let gets: Vec<String> = offered.map(|tool| tool.name().into()).collect();
        let is_missing = |pattern: &&str| {
            let alone = Access::of(&spec.clone().tools([*pattern]));
            !tools
                .iter()
                .any(|tool| gets.iter().any(|name| name == tool.name()) && tool.permission(&alone) != Permission::Deny)
        };
        let lacks = file.named_tools().filter(is_missing).map(Into::into).collect();
        (spec.get_command().is_empty() && spec.get_acp().is_empty()).then_some(Self { gets, lacks })
    }
}

/// For this agent and all in its roster. `above` is its parent's access.
pub fn warn_of_lacking_tools(folder: &Folder, spec: &AgentSpec, above: Option<&Access>, tools: &[HostTool]) {
    let access = above.map_or_else(|| Access::of(spec), |above| above.of_child(spec));
    let file = folder.agents().iter().find(|file| file.spec().name() == spec.name());
    if let Some(Offer { lacks, .. }) =
        file.and_then(|file| Offer::of(file, spec, &access, tools)).filter(|offer| !offer.lacks.is_empty())
    {
        let mut remedies = vec!["a coding agent (--via claude) has tools that edit and run"];
        if lacks.iter().any(|tool| tool.starts_with("mcp__")) {
            remedies.push("--mcp-config offers an MCP server's");
        }
        if lacks.iter().any(|tool| above.is_some_and(|above| !above.tools().contains(tool))) {
            remedies.push("a child has only tools that its parent has");
        }
        output::note(format_args!(
            "warning: the agent {:?} runs without {}; {}",
            spec.name(),
            lacks.join(", "),
            remedies.join("; ")
        ));
    }
    spec.roster().for_each(|member| warn_of_lacking_tools(folder, member, Some(&access), tools));
}

pub async fn list(options: &Options, mcp_configs: &[PathBuf]) -> Verdict {
    let (folder, tools) = (load(options, |_, _| true)?, runners::host_tools(mcp_configs).await?);
    let offer = |file: &AgentFile| Offer::of(file, file.spec(), &Access::of(file.spec()), &tools);
    if options.json {
        output::json(&folder.agents().iter().map(|file| to_json(file, offer(file))).collect::<Value>())?;
    } else if folder.agents().is_empty() {
        output::note(no_agents(options));
    } else {
        let rows = folder.agents().iter().map(|file| row(file, offer(file)));
        output::lines(output::table(["NAME", "RUNS", "TOOLS", "DESCRIPTION"], rows))?;
    }
    Ok(!folder.problems().iter().any(|problem| problem.is_error))
}

fn to_json(file: &AgentFile, offer: Option<Offer>) -> Value {
    let spec = file.spec();
    json!({
        "name": spec.name(), "description": spec.description(), "instructions": spec.get_instructions(),
        "model": spec.get_model(), "tools": file.tools(), "file": file.path().to_string_lossy(),
        "gets": offer.as_ref().map(|offer| &offer.gets), "lacks": offer.as_ref().map(|offer| &offer.lacks),
    })
}

fn row(file: &AgentFile, offer: Option<Offer>) -> [String; 4] {
    let spec = file.spec();
    let runs = match spec.get_command() {
        [] if !spec.get_acp().is_empty() => format!("acp {}", spec.get_acp().join(" ")),
        [] => format!("model {}", spec.get_model().unwrap_or("inherit")),
        words => words.join(" "),
    };
    let tools = match (offer, file.tools()) {
        (Some(Offer { gets, lacks }), _) => {
            let gets = if gets.is_empty() { "none".into() } else { brief(&gets.join(", "), 30) };
            if lacks.is_empty() { gets } else { format!("{gets} (not {})", brief(&lacks.join(", "), 30)) }
        }
        (None, None) => "all".into(),
        (None, Some([])) => "none".into(),
        (None, Some(tools)) => brief(&tools.join(", "), 24),
    };
    [brief(spec.name(), 100), brief(&runs, 24), tools, brief(spec.description(), 60)]
}
