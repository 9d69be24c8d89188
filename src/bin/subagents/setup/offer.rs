//! Which of the host's tools a model agent gets.

use subagents::{
    Access, AgentSpec, HostTool, Permission,
    files::{AgentFile, Folder},
};

use super::agent_files::is_model_agent;
use crate::terminal::output;

/// What a model agent gets of the host's tools, and which of those that its file names it does not.
pub struct Offer {
    pub gets: Vec<String>,
    pub lacks: Vec<String>,
}

impl Offer {
    /// `None` for a command or a coding agent, which has tools of its own.
    pub fn of(file: &AgentFile, spec: &AgentSpec, access: &Access, tools: &[HostTool]) -> Option<Self> {
        if !is_model_agent(spec) {
            return None;
        }
        let offered = tools.iter().filter(|tool| tool.is_for(spec) && tool.permission(access) != Permission::Deny);
        let gets: Vec<String> = offered.map(|tool| tool.name().into()).collect();
        let is_missing = |pattern: &&str| {
            let alone = Access::of(&spec.clone().tools([*pattern]));
            !tools
                .iter()
                .any(|tool| gets.iter().any(|name| name == tool.name()) && tool.permission(&alone) != Permission::Deny)
        };
        let lacks = file.named_tools().filter(is_missing).map(Into::into).collect();
        Some(Self { gets, lacks })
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
