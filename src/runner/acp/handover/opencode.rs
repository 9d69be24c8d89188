//! OpenCode takes a table of permissions, in which the last match wins. It overrides the user's own.

use std::process::Command;

use serde_json::{Map, Value, json};

use super::restrictions::{Restrictions, add_gap};
use crate::{Permission, Rule, Tools};

/// Our name and OpenCode's name for each tool that does not ask by itself.
const TOOL_NAMES: [(&str, &str); 4] =
    [("Grep", "grep"), ("Glob", "glob"), ("Glob", "list"), ("WebSearch", "websearch")];

pub(super) fn prepare(restrictions: &Restrictions, held: &Tools, command: &mut Command) {
    // OpenCode sleeps through a limit, and says so only in its log.
    command.args(["--print-logs", "--log-level", "ERROR"]);
    command.env("OPENCODE_PERMISSION", Value::from(permissions(restrictions, held)).to_string());
}

fn permissions(restrictions: &Restrictions, held: &Tools) -> Map<String, Value> {
    let mut table = Map::new();
    let mut set = |name: &str, value: Value| {
        table.insert(name.into(), value);
    };
    // A server's tool is named SERVER_TOOL.
    if !held.is_all() {
        set("*_*", "deny".into());
        set("external_directory", "ask".into());
        for name in held.patterns().filter_map(server_tool_name) {
            set(&name, "allow".into());
        }
    }
    for rule in &restrictions.rules {
        let pattern = if rule.tool() == "*" { "mcp__*" } else { rule.tool() };
        if let Some(name) = server_tool_name(pattern) {
            set(&name, json!(rule.permission));
        }
    }
    set("subagents_*", "allow".into());

    for tool in ["bash", "edit", "webfetch"] {
        set(tool, "ask".into());
    }
    // The requests of OpenCode's own subagents never reach us, so they would hang.
    set("task", "deny".into());
    for (tool, name) in TOOL_NAMES {
        if restrictions.needs(tool) != Permission::Allow {
            set(name, json!(restrictions.needs(tool)));
        }
    }
    match restrictions.needs("Read") {
        Permission::Allow => {}
        Permission::Ask => {
            set("read", restrictions.about("Read").map(|rule| (covering_pattern(rule), "ask")).collect())
        }
        Permission::Deny => set("read", "deny".into()),
    }
    table
}

/// OpenCode's form of a pattern such as `mcp__SERVER__TOOL`. Returns `None` for a pattern of any other tool.
fn server_tool_name(pattern: &str) -> Option<String> {
    let name = pattern.strip_prefix("mcp__")?.replacen("__", "_", 1).replace(['.', ':', '/'], "_");
    Some(if name == "*" { "*_*".into() } else { name })
}

/// A pattern of OpenCode's that fits all the rule's paths, and perhaps more.
fn covering_pattern(rule: &Rule) -> String {
    let scope = rule.scope().filter(|scope| !scope.contains(['[', '{', '\\', '~']) && !scope.starts_with("//"));
    let longest_literal = scope.and_then(|scope| scope.split(['*', '?', '/']).max_by_key(|piece| piece.len()));
    format!("*{}*", longest_literal.unwrap_or_default())
}

pub(super) fn add_gaps(gaps: &mut Vec<String>, restrictions: &Restrictions) {
    if !restrictions.denies("Grep") {
        add_gap(gaps, "does not say which files it searches", restrictions.on_paths_read());
    }
}
