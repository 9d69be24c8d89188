//! The keys that say which tools an agent has: `tools`, `disallowedTools` and `permissions`.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::{
    draft::{Draft, Warn},
    key_names::UNENFORCED_WARNING,
    opencode::LIST,
    values::{names, permission, tools, typed},
};
use crate::{Permission, Tools, text::quote};

impl Draft {
    pub fn set_tools(&mut self, value: Value, warn: Warn<'_>) -> Result<(), String> {
        let Value::Object(table) = value else {
            self.hold_only(tools(value)?, warn);
            return Ok(());
        };
        // A table of `true` and `false` changes the default, which is all tools. With `"*": false` it gives the only ones.
        let Switches { on, off } = Switches::read(table)?;
        if off.iter().any(|tool| tool == "*") {
            self.hold_only(on, warn);
            return Ok(());
        }
        let (lists, others): (Vec<String>, Vec<String>) = off.into_iter().partition(|tool| tool == LIST);
        self.add_rules(Permission::Deny, &others);
        self.file.spec.permissions.add_patterns(Permission::Deny, lists);
        self.add_named_tools(&on);
        Ok(())
    }

    fn hold_only(&mut self, written: Vec<String>, warn: Warn<'_>) {
        let patterns = self.with_our_names(&written);
        for tool in &patterns {
            if let Some(types) = agent_types(tool) {
                self.spawning.is_granted = true;
                self.spawning.types.extend(types);
            } else if tool.contains('(') {
                warn(format!(
                    "only a coding agent (`--via`) can be held to {}; any other does without it",
                    quote(tool)
                ));
            }
        }
        self.add_named_tools(&written);
        self.file.spec.tools = Tools::only(patterns);
        self.file.tools = Some(written);
    }

    fn add_named_tools(&mut self, written: &[String]) {
        for tool in written {
            let mut our_names = self.harness.translate(tool);
            if our_names.is_empty() {
                our_names.push(tool.clone());
            }
            our_names.retain(|name| name != "*" && agent_types(name).is_none());
            self.file.named_tools.extend(our_names);
        }
    }

    pub fn add_rules(&mut self, permission: Permission, written: &[String]) {
        let patterns = self.with_our_names(written);
        if permission == Permission::Deny {
            for types in patterns.iter().filter_map(|tool| agent_types(tool)) {
                if types.is_empty() {
                    self.spawning.is_denied = true;
                }
                self.spawning.denied_types.extend(types);
            }
        }
        self.file.spec.permissions.add_patterns(permission, patterns);
    }

    /// The value is our own table, Codex's table of profiles, or OpenCode's list of rules.
    pub fn set_permissions(&mut self, value: Value, warn: Warn<'_>) -> Result<(), String> {
        if let Value::Array(rules) = value {
            return self.set_opencode_list(&rules, warn);
        }
        for (word, patterns) in typed::<BTreeMap<String, Value>>(value)? {
            match permission(&word.into()) {
                Ok(permission) => self.add_rules(permission, &tools(patterns)?),
                // A table under any other word is one of Codex's profiles.
                Err(_) if patterns.is_object() => warn(UNENFORCED_WARNING.into()),
                Err(why) => return Err(why),
            }
        }
        Ok(())
    }
}

/// The tools that a table turns on, and those that it turns off.
struct Switches {
    on: Vec<String>,
    off: Vec<String>,
}

impl Switches {
    fn read(table: Map<String, Value>) -> Result<Self, String> {
        let mut on = Vec::new();
        let mut off = Vec::new();
        for (tool, switch) in table {
            let switch = switch.to_string().trim_matches('"').to_lowercase();
            // In Codex's files, a table of the tool's settings turns it on too.
            if switch == "true" || switch.starts_with('{') {
                on.push(tool);
            } else if switch == "false" {
                off.push(tool);
            } else {
                return Err(format!("expected true or false for {}", quote(&tool)));
            }
        }
        Ok(Self { on: tools(on.into())?, off: tools(off.into())? })
    }
}

/// The types in `Agent(a, b)`, which are none for a bare `Agent`. Gives `None` for any other tool.
fn agent_types(tool: &str) -> Option<Vec<String>> {
    let scope = tool.strip_prefix("Agent").or(tool.strip_prefix("Task"))?;
    if scope.is_empty() || scope == "(*)" {
        return Some(Vec::new());
    }
    let types = scope.strip_prefix('(')?.strip_suffix(')')?;
    names(types.into()).ok()
}
