//! Saying before a run what a coding agent will not be given, or held to.

use std::collections::BTreeSet;

use subagents::{Access, AcpRunner, AgentSpec, Permission, Rule, files::Folder};

use super::agent_files::is_model_agent;
use crate::{
    args::{Budget, Work},
    terminal::output,
};

/// For this agent and all in its roster.
pub fn warn(folder: &Folder, spec: &AgentSpec, work: &Work) {
    let mut warnings = BTreeSet::new();
    gather(folder, spec, &Access::of(spec), work, &mut warnings);
    for warning in warnings {
        output::note(format_args!("warning: {warning}"));
    }
}

fn gather(folder: &Folder, spec: &AgentSpec, access: &Access, work: &Work, warnings: &mut BTreeSet<String>) {
    let mut gaps = AcpRunner::unenforced(spec, access);
    if !spec.get_acp().is_empty() {
        if !work.mcp_config.is_empty() {
            gaps.push("--mcp-config is for model agents; give a coding agent its servers in its own settings".into());
        }
        let file = folder.agents().iter().find(|file| file.spec().name() == spec.name());
        let is_known = |tool: &&str| tool.starts_with(char::is_uppercase) || tool.starts_with("mcp__");
        let unknown: Vec<&str> =
            file.into_iter().flat_map(|file| file.named_tools()).filter(|tool| !is_known(tool)).collect();
        if !unknown.is_empty() {
            gaps.push(format!(
                "it runs without {}; a coding agent's tools go by Claude Code's names",
                unknown.join(", ")
            ));
        }
    }
    let is_on_a_path =
        |rule: &Rule| rule.tool() == "Read" && rule.scope().is_some() && rule.permission == Permission::Deny;
    if is_model_agent(spec) && access.restrictions(&[]).iter().any(is_on_a_path) {
        gaps.push("only a coding agent (--via) can be kept from one path, so it runs without its file tools".into());
    }
    warnings.extend(gaps.iter().map(|gap| format!("the agent {:?}: {gap}", spec.name())));
    for member in spec.roster() {
        gather(folder, member, &access.of_child(member), work, warnings);
    }
}

/// A coding agent says what it has used only when its turn ends. Claude alone can be told when to stop, and in dollars.
pub fn warn_of_budget(specs: &[AgentSpec], budget: &Budget) {
    let mut late = BTreeSet::new();
    let mut to_visit: Vec<&AgentSpec> = specs.iter().collect();
    while let Some(spec) = to_visit.pop() {
        let is_unchecked =
            budget.budget_tokens.is_some() || (budget.budget_usd.is_some() && spec.get_acp() != ["claude"]);
        if is_unchecked && !spec.get_acp().is_empty() {
            late.insert(spec.get_acp().join(" "));
        }
        to_visit.extend(spec.roster());
    }
    for agent in late {
        output::note(format_args!(
            "warning: the budget counts what {agent} reports at the end of each turn, so a turn that has begun runs to its end"
        ));
    }
}
