//! OpenCode's rules, of which the last one that matches wins.

use serde_json::Value;

use super::{
    draft::{Draft, Spawning, Warn},
    harness::Harness,
    key_names::UNENFORCED_WARNING,
    values::{permission, text},
};
use crate::{Permission, Tools, text::quote};

/// OpenCode's tool that lists a folder. To have it gives `Glob`, but to lack it does not take `Glob` away.
pub(super) const LIST: &str = "list";
/// OpenCode has rules under these names, which are no tools.
const NOT_TOOLS: [&str; 2] = ["external_directory", "doom_loop"];

struct OpenCodeRule {
    tool: String,
    scope: String,
    permission: Permission,
}

impl Draft {
    /// Reads OpenCode's `permissions`, which is a list of rules.
    pub fn set_opencode_list(&mut self, list: &[Value], warn: Warn<'_>) -> Result<(), String> {
        self.harness = Harness::OpenCode;
        let mut rules = Vec::new();
        for rule in list {
            rules.push(OpenCodeRule {
                tool: text(rule["action"].clone())?,
                scope: rule["resource"].as_str().unwrap_or("*").into(),
                permission: permission(&rule["effect"])?,
            });
        }
        self.apply_opencode(&rules, warn);
        Ok(())
    }

    /// Reads OpenCode's `permission`: one word for all tools, or for each tool a word or a table of scopes.
    pub fn set_opencode_table(&mut self, value: Value, warn: Warn<'_>) -> Result<(), String> {
        let mut rules = Vec::new();
        for (tool, scopes) in entries(value) {
            for (scope, word) in entries(scopes) {
                rules.push(OpenCodeRule { tool: tool.clone(), scope, permission: permission(&word)? });
            }
        }
        self.apply_opencode(&rules, warn);
        Ok(())
    }

    fn apply_opencode(&mut self, rules: &[OpenCodeRule], warn: Warn<'_>) {
        // A rule for every tool overrides all before it.
        let first = rules.iter().rposition(|rule| rule.tool == "*" && rule.scope == "*").unwrap_or(0);
        let rules = &rules[first..];
        for rule in rules {
            if rule.tool == "*" && rule.permission == Permission::Deny {
                self.hold_only_what_is_let_through(rules);
            } else if !NOT_TOOLS.contains(&rule.tool.as_str()) {
                self.add_opencode_rule(rule);
            } else if rule.permission != Permission::Allow {
                warn(format!("{}: {UNENFORCED_WARNING}", quote(&rule.tool)));
            }
        }
    }

    fn hold_only_what_is_let_through(&mut self, rules: &[OpenCodeRule]) {
        let let_through = rules.iter().filter(|rule| rule.permission != Permission::Deny);
        let written: Vec<String> = let_through.map(|rule| rule.tool.clone()).collect();
        let tools = self.with_our_names(&written);
        self.file.spec.tools = Tools::only(&tools);
        // Each tool starts as denied, since the later rule may let through only a part of it.
        for tool in tools {
            self.file.spec.permissions.add_in_order(tool, Permission::Deny);
        }
    }

    fn add_opencode_rule(&mut self, rule: &OpenCodeRule) {
        let mut tools = self.harness.translate(&rule.tool);
        if rule.tool == LIST && rule.permission != Permission::Allow {
            tools.clear();
        }
        if tools == ["Agent"] {
            apply_task_rule(&mut self.spawning, rule);
        }
        if tools.is_empty() || rule.scope == "*" {
            tools.push(rule.tool.clone());
        }
        let spec = &mut self.file.spec;
        if rule.permission == Permission::Ask {
            spec.escalate = true;
        }
        for tool in tools {
            let pattern = if rule.scope == "*" { tool } else { format!("{tool}({})", rule.scope) };
            spec.permissions.add_in_order(pattern, rule.permission);
        }
    }

    /// OpenCode's agents read files unless they are told not to.
    pub fn allow_opencode_defaults(&mut self) {
        let spec = &mut self.file.spec;
        if self.harness != Harness::OpenCode || !spec.command.is_empty() || !spec.tools.is_all() {
            return;
        }
        let mut readers = vec!["Read", "Grep", "Glob"];
        readers.retain(|tool| spec.permissions.decide(tool) == Permission::Allow);
        spec.permissions.add_patterns(Permission::Allow, readers);
    }
}

/// The entries of a table. Any other value stands for a table with that value under `*`.
fn entries(value: Value) -> Vec<(String, Value)> {
    match value {
        Value::Object(table) => table.into_iter().collect(),
        other => vec![("*".into(), other)],
    }
}

/// Applies a rule of OpenCode's `task` tool, whose scope is a type of agent.
fn apply_task_rule(spawning: &mut Spawning, rule: &OpenCodeRule) {
    let is_denied = rule.permission == Permission::Deny;
    if rule.scope == "*" {
        spawning.is_denied = is_denied;
        spawning.types.clear();
        spawning.denied_types.clear();
    } else if is_denied {
        spawning.denied_types.insert(rule.scope.clone());
    } else {
        spawning.denied_types.remove(&rule.scope);
        if spawning.is_denied || !spawning.types.is_empty() {
            spawning.is_denied = false;
            spawning.is_granted = true;
            spawning.types.push(rule.scope.clone());
        }
    }
}
