//! Gemini CLI takes a file of policies, which outrank the user's own.

use std::{io, path::Path, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    environment::variable,
    restrictions::{Restrictions, add_gap},
};
use crate::{AgentSpec, Permission, Rule, Turn, program::temp_folder};

const TRUST_VARIABLE: &str = "GEMINI_CLI_TRUST_WORKSPACE";
/// Our name for each tool, and Gemini's names for it.
const TOOL_NAMES: [(&str, &[&str]); 6] = [
    ("Bash", &["run_shell_command"]),
    ("Read", &["read_file", "read_many_files"]),
    ("Grep", &["grep_search"]),
    ("Glob", &["glob", "list_directory"]),
    ("WebFetch", &["web_fetch"]),
    ("WebSearch", &["google_web_search"]),
];

pub(super) fn prepare(restrictions: &Restrictions, turn: &Turn, command: &mut Command) -> io::Result<Option<TempDir>> {
    let has_roster = turn.spec().roster().next().is_some();
    // Gemini connects to no MCP server in a folder that it does not trust.
    if has_roster && variable(command, TRUST_VARIABLE).is_none() && !has_settings_to_trust(&turn.dir()) {
        command.env(TRUST_VARIABLE, "true");
    }
    if restrictions.rules.is_empty() {
        return Ok(None);
    }
    let folder = temp_folder()?;
    let file = folder.path().join("policy.toml");
    let policy = toml::to_string(&json!({"rule": policies(restrictions)})).map_err(io::Error::other)?;
    std::fs::write(&file, policy)?;
    command.arg("--admin-policy").arg(file);
    Ok(Some(folder))
}

/// Whether trust would have Gemini run something that the folder says.
fn has_settings_to_trust(folder: &Path) -> bool {
    [".gemini", ".env"].iter().any(|name| folder.join(name).exists())
}

fn policies(restrictions: &Restrictions) -> Vec<Value> {
    let ask = |tools: &[&str]| json!({"toolName": tools, "decision": "ask_user", "priority": 998});
    let deny = |tools: &[&str]| json!({"toolName": tools, "decision": "deny", "priority": 999});
    let mut policies = vec![
        ask(&["replace", "write_file"]),
        json!({"toolName": "*", "mcpName": "*", "decision": "ask_user", "priority": 998}),
        // Gemini's own subagents cannot ask us.
        deny(&["invoke_agent", "codebase_investigator"]),
    ];
    for (tool, names) in TOOL_NAMES {
        match restrictions.needs(tool) {
            Permission::Deny => policies.push(deny(names)),
            Permission::Ask => policies.push(ask(names)),
            Permission::Allow => {}
        }
    }
    for prefix in restrictions.about("Bash").filter_map(denied_prefix) {
        policies.push(
            json!({"toolName": "run_shell_command", "commandPrefix": prefix, "decision": "deny", "priority": 999}),
        );
    }
    policies
}

/// The start of the commands that a rule denies, if the rule has a form that Gemini's policies can express.
fn denied_prefix(rule: &Rule) -> Option<&str> {
    let scope = rule.scope()?;
    let prefix = scope.strip_suffix(":*").or(scope.strip_suffix(" *"))?;
    (rule.permission == Permission::Deny && !prefix.contains('*')).then_some(prefix)
}

pub(super) fn add_gaps(gaps: &mut Vec<String>, restrictions: &Restrictions, spec: &AgentSpec) {
    if !restrictions.denies("Bash") {
        let on_commands = restrictions.about("Bash").filter(|rule| denied_prefix(rule).is_none());
        let habit = "does not ask before a command that only reads, such as `cat`";
        add_gap(gaps, habit, on_commands.chain(restrictions.about("Read")));
    }
    if !restrictions.denies("Grep") {
        add_gap(gaps, "does not say which files it searches", restrictions.on_paths_read());
    }
    let has_roster = spec.roster().next().is_some();
    if has_roster && std::env::var_os(TRUST_VARIABLE).is_none() && has_settings_to_trust(Path::new(".")) {
        gaps.push(format!(
            "can spawn only in a folder that it trusts; if you trust this one, set {TRUST_VARIABLE}=true"
        ));
    }
}
