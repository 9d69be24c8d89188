//! OpenCode takes a table of permissions, in which the last match wins. It overrides the user's own.

use std::process::Command;

use serde_json::{Map, Value, json};

use super::{Restrictions, gap};
use crate::{Permission, Rule, Tools};

/// Its tools that do not ask by themselves, by our names for them.
const NAMES: [(&str, &str); 4] = [("Grep", "grep"), ("Glob", "glob"), ("Glob", "list"), ("WebSearch", "websearch")];

pub(super) fn prepare(restrictions: &Restrictions, held: &Tools, command: &mut Command) {
    // It sleeps through a limit without a word, except in its log.
    command.args(["--print-logs", "--log-level", "ERROR"]);
    command.env("OPENCODE_PERMISSION", Value::from(permissions(restrictions, held)).to_string());
}

fn permissions(restrictions: &Restrictions, held: &Tools) -> Map<String, Value> {
    let mut table = Map::new();
    let mut set = |name: &str, value: Value| table.insert(name.into(), value);
    // A server's tool is named SERVER_TOOL.
    if !held.is_all() {
        set("*_*", "deny".into());
        set("external_directory", "ask".into());
        for name in held.patterns().filter_map(of_a_server) {
            set(&name, "allow".into());
        }
    }
    for rule in &restrictions.0 {
        let pattern = if rule.tool() == "*" { "mcp__*" } else { rule.tool() };
        if let Some(name) = of_a_server(pattern) {
            set(&name, json!(rule.permission));
        }
    }
    set("subagents_*", "allow".into());

    for tool in ["bash", "edit", "webfetch"] {
        set(tool, "ask".into());
    }
    // The requests of its own subagents never reach us, so they would hang.
    set("task", "deny".into());
    for (tool, name) in NAMES {
        if restrictions.needs(tool) != Permission::Allow {
            set(name, json!(restrictions.needs(tool)));
        }
    }
    match restrictions.needs("Read") {
        Permission::Allow => None,
        Permission::Ask => set("read", restrictions.about("Read").map(|rule| (suspect_paths(rule), "ask")).collect()),
        Permission::Deny => set("read", "deny".into()),
    };
    table
}

fn of_a_server(pattern: &str) -> Option<String> {
    let name = pattern.strip_prefix("mcp__")?.replacen("__", "_", 1).replace(['.', ':', '/'], "_");
    Some(if name == "*" { "*_*".into() } else { name })
}

/// A pattern of OpenCode's that has at least the rule's paths.
fn suspect_paths(rule: &Rule) -> String {
    let scope = rule.scope().filter(|scope| !scope.contains(['[', '{', '\\', '~']) && !scope.starts_with("//"));
    let longest_literal = scope.and_then(|scope| scope.split(['*', '?', '/']).max_by_key(|piece| piece.len()));
    format!("*{}*", longest_literal.unwrap_or_default())
}

pub(super) fn gaps(restrictions: &Restrictions) -> Vec<String> {
    if restrictions.denies("Grep") {
        return Vec::new();
    }
    gap("does not say which files it searches", restrictions.on_paths_read()).into_iter().collect()
}
