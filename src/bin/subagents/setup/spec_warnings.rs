//! Warning before a run of what an agent will not be given, or will not be held to.

use std::collections::BTreeSet;

use subagents::{
    Access, AcpRunner, AgentSpec, HostTool, Isolation, Permission, Rule,
    files::{AgentFile, Folder},
};

use super::{
    agent_files,
    host_tools::Offer,
    specs::{RunsOn, is_in_a_repository},
};
use crate::{
    shared_flags::{Budget, TurnFlags},
    terminal::output,
};

/// Checks agents against what this process can give them.
pub struct SpecChecker<'a> {
    pub folder: &'a Folder,
    pub turn_flags: &'a TurnFlags,
    pub tools: &'a [HostTool],
}

impl SpecChecker<'_> {
    /// Warns about this agent, and about all in its roster.
    pub fn warn_about(&self, spec: &AgentSpec) {
        self.warn_of_lacking_tools(spec, None);

        let mut warnings = BTreeSet::new();
        self.collect_gaps(spec, &Access::of(spec), &mut warnings);
        for warning in warnings {
            output::note(format_args!("warning: {warning}"));
        }
    }

    fn warn_of_lacking_tools(&self, spec: &AgentSpec, parent_access: Option<&Access>) {
        let access = match parent_access {
            Some(parent_access) => parent_access.of_child(spec),
            None => Access::of(spec),
        };
        if let Some(file) = agent_files::find(self.folder, spec.name())
            && let Some(offer) = Offer::of(file, spec, &access, self.tools)
            && !offer.lacks.is_empty()
        {
            let lacking = offer.lacks.join(", ");
            let remedies = remedies_for(&offer.lacks, parent_access).join("; ");
            output::note(format_args!("warning: the agent {:?} runs without {lacking}; {remedies}", spec.name()));
        }
        for member in spec.roster() {
            self.warn_of_lacking_tools(member, Some(&access));
        }
    }

    /// A gap is something that the agent's file or the flags ask for, and that its runner cannot do.
    fn collect_gaps(&self, spec: &AgentSpec, access: &Access, warnings: &mut BTreeSet<String>) {
        let mut gaps = AcpRunner::unenforced(spec, access);
        if spec.get_setup().is_some() && spec.get_isolation() != Isolation::Worktree {
            gaps.push("its set-up does not run, since it has no workspace; add --worktree".into());
        }
        if let Some(policy) = spec.get_sandbox()
            && RunsOn::of(spec) == RunsOn::CodingAgent
            && !is_in_a_repository()
            && !policy.writes_to(&std::env::current_dir().unwrap_or_default())
        {
            gaps.push("it can change no file here, since it is confined and this is no git repository".into());
        }
        match RunsOn::of(spec) {
            RunsOn::CodingAgent => gaps.extend(self.gaps_of_coding_agent(spec)),
            RunsOn::Model if access.restrictions(&[]).iter().any(denies_reading_a_path) => gaps.push(
                "only a coding agent (--via) can be kept from one path, so it runs without its file tools".into(),
            ),
            RunsOn::Model | RunsOn::Command => {}
        }
        for gap in gaps {
            warnings.insert(format!("the agent {:?}: {gap}", spec.name()));
        }
        for member in spec.roster() {
            self.collect_gaps(member, &access.of_child(member), warnings);
        }
    }

    fn gaps_of_coding_agent(&self, spec: &AgentSpec) -> Vec<String> {
        let mut gaps = Vec::new();
        if !self.turn_flags.mcp_config.is_empty() {
            gaps.push("--mcp-config is for model agents; give a coding agent its servers in its own settings".into());
        }
        if let Some(file) = agent_files::find(self.folder, spec.name()) {
            let unknown = tools_unknown_to_coding_agents(file);
            if !unknown.is_empty() {
                let unknown = unknown.join(", ");
                gaps.push(format!("it runs without {unknown}; a coding agent's tools go by Claude Code's names"));
            }
        }
        gaps
    }
}

fn remedies_for(lacking_tools: &[String], parent_access: Option<&Access>) -> Vec<&'static str> {
    let mut remedies = vec!["a coding agent (--via claude) has tools that edit and run"];
    if lacking_tools.iter().any(|tool| is_mcp_tool(tool)) {
        remedies.push("--mcp-config offers an MCP server's");
    }
    if let Some(parent_access) = parent_access
        && lacking_tools.iter().any(|tool| !parent_access.tools().contains(tool))
    {
        remedies.push("a child has only tools that its parent has");
    }
    remedies
}

fn is_mcp_tool(name: &str) -> bool {
    name.starts_with("mcp__")
}

/// All of Claude Code's own tools start with a capital.
fn tools_unknown_to_coding_agents(file: &AgentFile) -> Vec<&str> {
    file.named_tools().filter(|tool| !tool.starts_with(char::is_uppercase) && !is_mcp_tool(tool)).collect()
}

fn denies_reading_a_path(rule: &Rule) -> bool {
    rule.tool() == "Read" && rule.scope().is_some() && rule.permission == Permission::Deny
}

/// Warns of each coding agent that can overrun the budget, since it says what it has used only when its turn ends.
pub fn warn_of_budget(specs: &[AgentSpec], budget: &Budget) {
    let mut coding_agents = BTreeSet::new();
    let mut to_visit: Vec<&AgentSpec> = specs.iter().collect();
    while let Some(spec) = to_visit.pop() {
        if RunsOn::of(spec) == RunsOn::CodingAgent && can_overrun(spec, budget) {
            coding_agents.insert(spec.get_acp().join(" "));
        }
        to_visit.extend(spec.roster());
    }
    for agent in coding_agents {
        output::note(format_args!(
            "warning: the budget counts what {agent} reports at the end of each turn, so a turn that has begun runs to its end"
        ));
    }
}

/// Claude alone can be told when to stop, and only in dollars.
fn can_overrun(coding_agent: &AgentSpec, budget: &Budget) -> bool {
    let is_claude = coding_agent.get_acp() == ["claude"];
    budget.budget_tokens.is_some() || (budget.budget_usd.is_some() && !is_claude)
}
