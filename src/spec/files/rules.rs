//! The keys that say which tools an agent has, in each harness's shape.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    harness::Harness,
    keys::{Draft, UNENFORCED_WARNING},
    values::{names, text, tools, typed},
};
use crate::{Permission, Tools, text::quote};

/// OpenCode's tool that lists a folder. To have it gives `Glob`, but to lack it does not take `Glob` away.
const LIST: &str = "list";

type Warn<'a> = &'a mut dyn FnMut(String);

/// What a file says of Claude Code's `Agent` tool, which was once `Task`.
#[derive(Default)]
pub(super) struct Spawning {
    pub is_granted: bool,
    pub is_denied: bool,
    /// It may be one of that harness's own, so the file loads without it.
    pub types: Vec<String>,
    pub denied_types: BTreeSet<String>,
}

impl Spawning {
    /// For a rule of OpenCode's `task` tool, whose scope is a type.
    fn apply(&mut self, rule: &OpenCodeRule) {
        let is_denied = rule.permission == Permission::Deny;
        if rule.scope == "*" {
            self.is_denied = is_denied;
            self.types.clear();
            self.denied_types.clear();
        } else if is_denied {
            self.denied_types.insert(rule.scope.clone());
        } else {
            self.denied_types.remove(&rule.scope);
            if self.is_denied || !self.types.is_empty() {
                self.is_denied = false;
                self.is_granted = true;
                self.types.push(rule.scope.clone());
            }
        }
    }
}

/// The types in `Agent(a, b)`, or none for a bare `Agent`. `None` for any other tool.
fn agent_types(tool: &str) -> Option<Vec<String>> {
    match tool.strip_prefix("Agent").or(tool.strip_prefix("Task"))? {
        "" | "(*)" => Some(Vec::new()),
        scope => names(scope.strip_prefix('(')?.strip_suffix(')')?.into()).ok(),
    }
}

impl Draft {
    /// Each as it is written, and by our name.
    fn with_our_names(&self, written: &[String]) -> Vec<String> {
        written.iter().flat_map(|tool| self.harness.translate(tool).into_iter().chain([tool.clone()])).collect()
    }

    pub fn set_tools(&mut self, value: Value, warn: Warn<'_>) -> Result<(), String> {
        let written = match value {
            Value::Object(switches) => match self.switch_tools(switches)? {
                Some(only) => only,
                None => return Ok(()),
            },
            list => tools(list)?,
        };
        let patterns = self.with_our_names(&written);
        for tool in &patterns {
            match agent_types(tool) {
                Some(types) => {
                    self.spawning.is_granted = true;
                    self.spawning.types.extend(types);
                }
                None if tool.contains('(') => {
                    warn(format!(
                        "only a coding agent (`--via`) can be held to {}; any other does without it",
                        quote(tool)
                    ));
                }
                None => {}
            }
        }
        self.want(&written);
        (self.file.spec.tools, self.file.tools) = (Tools::only(patterns), Some(written));
        Ok(())
    }

    fn want(&mut self, written: &[String]) {
        for tool in written {
            let ours = Some(self.harness.translate(tool))
                .filter(|ours| !ours.is_empty())
                .unwrap_or_else(|| vec![tool.clone()]);
            self.file.wanted.extend(ours.into_iter().filter(|tool| tool != "*" && agent_types(tool).is_none()));
        }
    }

    /// A table of `true` and `false` changes the default, which is all tools. With `"*": false` it gives the only ones.
    fn switch_tools(&mut self, switches: serde_json::Map<String, Value>) -> Result<Option<Vec<String>>, String> {
        let mut on = Vec::new();
        let mut off = Vec::new();
        for (tool, switch) in switches {
            match &*switch.to_string().trim_matches('"').to_lowercase() {
                "false" => off.push(Value::from(tool)),
                // Codex's can be a table of the tool's settings.
                switch if switch == "true" || switch.starts_with('{') => on.push(Value::from(tool)),
                _ => return Err(format!("expected true or false for {}", quote(&tool))),
            }
        }
        let on = tools(on.into())?;
        let off = tools(off.into())?;
        if off.iter().any(|tool| tool == "*") {
            return Ok(Some(on));
        }
        let (lists, others): (Vec<String>, Vec<String>) = off.into_iter().partition(|tool| tool == LIST);
        self.rule(Permission::Deny, &others);
        self.file.spec.permissions = self.file.spec.permissions.clone().deny(lists);
        self.want(&on);
        Ok(None)
    }

    pub fn rule(&mut self, permission: Permission, written: &[String]) {
        let rules = self.file.spec.permissions.clone();
        let patterns = self.with_our_names(written);
        for types in patterns.iter().filter(|_| permission == Permission::Deny).filter_map(|tool| agent_types(tool)) {
            self.spawning.is_denied |= types.is_empty();
            self.spawning.denied_types.extend(types);
        }
        self.file.spec.permissions = match permission {
            Permission::Allow => rules.allow(patterns),
            Permission::Ask => rules.ask(patterns),
            Permission::Deny => rules.deny(patterns),
        };
    }

    /// Our own table, Codex's profiles, or OpenCode's list of rules.
    pub fn set_permissions(&mut self, value: Value, warn: Warn<'_>) -> Result<(), String> {
        if let Value::Array(rules) = value {
            self.harness = Harness::OpenCode;
            let read = |rule: &Value| {
                Ok(OpenCodeRule {
                    tool: text(rule["action"].clone())?,
                    scope: rule["resource"].as_str().unwrap_or("*").into(),
                    permission: effect(&rule["effect"])?,
                })
            };
            self.apply_opencode(rules.iter().map(read).collect::<Result<_, String>>()?, warn);
            return Ok(());
        }
        for (rule, patterns) in typed::<BTreeMap<String, Value>>(value)? {
            match effect(&rule.into()) {
                Err(_) if patterns.is_object() => warn(UNENFORCED_WARNING.into()),
                permission => self.rule(permission?, &tools(patterns)?),
            }
        }
        Ok(())
    }

    /// OpenCode's `permission`: one word for all tools, or for each a word or a table of scopes.
    pub fn set_permission(&mut self, value: Value, warn: Warn<'_>) -> Result<(), String> {
        let table = |value: Value| match value {
            Value::Object(entries) => entries.into_iter().collect(),
            word => vec![("*".to_owned(), word)],
        };
        let mut rules = Vec::new();
        for (tool, scopes) in table(value) {
            for (scope, word) in table(scopes) {
                rules.push(OpenCodeRule { tool: tool.clone(), scope, permission: effect(&word)? });
            }
        }
        self.apply_opencode(rules, warn);
        Ok(())
    }

    /// As in OpenCode, the last rule that matches wins.
    fn apply_opencode(&mut self, rules: Vec<OpenCodeRule>, warn: Warn<'_>) {
        // A rule for every tool overrides all before it.
        let first = rules.iter().rposition(|rule| rule.tool == "*" && rule.scope == "*").unwrap_or(0);
        let rules = &rules[first..];
        for rule in rules {
            if rule.tool == "*" && rule.permission == Permission::Deny {
                self.hold_only_what_is_let_through(rules);
            } else if ["external_directory", "doom_loop"].contains(&&*rule.tool) {
                if rule.permission != Permission::Allow {
                    warn(format!("{}: {UNENFORCED_WARNING}", quote(&rule.tool)));
                }
            } else {
                self.add_opencode_rule(rule);
            }
        }
    }

    fn hold_only_what_is_let_through(&mut self, rules: &[OpenCodeRule]) {
        let let_through = rules.iter().filter(|rule| rule.permission != Permission::Deny);
        let written: Vec<String> = let_through.map(|rule| rule.tool.clone()).collect();
        self.file.spec.tools = Tools::only(self.with_our_names(&written));
        // A later rule may let through only a part of such a tool.
        for tool in self.with_our_names(&written) {
            self.file.spec.permissions.add_in_order(tool, Permission::Deny);
        }
    }

    fn add_opencode_rule(&mut self, rule: &OpenCodeRule) {
        let mut tools = self.harness.translate(&rule.tool);
        if rule.tool == LIST && rule.permission != Permission::Allow {
            tools.clear();
        }
        if tools == ["Agent"] {
            self.spawning.apply(rule);
        }
        if tools.is_empty() || rule.scope == "*" {
            tools.push(rule.tool.clone());
        }
        let spec = &mut self.file.spec;
        spec.escalate |= rule.permission == Permission::Ask;
        for tool in tools {
            let pattern = if rule.scope == "*" { tool } else { format!("{tool}({})", rule.scope) };
            spec.permissions.add_in_order(pattern, rule.permission);
        }
    }

    /// OpenCode's agents read files unless they are told not to.
    pub fn name_default_tools(&mut self) {
        let spec = &self.file.spec;
        let is_on = |tool: &&str| spec.tools.is_all() && spec.permissions.decide(tool) == Permission::Allow;
        let on: Vec<&str> = ["Read", "Grep", "Glob"].into_iter().filter(is_on).collect();
        if self.harness == Harness::OpenCode && spec.command.is_empty() {
            self.file.spec.permissions = spec.permissions.clone().allow(on);
        }
    }
}

struct OpenCodeRule {
    tool: String,
    scope: String,
    permission: Permission,
}

fn effect(word: &Value) -> Result<Permission, String> {
    let word = text(word.clone())?;
    serde_json::from_value(word.to_lowercase().into())
        .map_err(|_| format!("{} is not allow, ask or deny", quote(&word)))
}
