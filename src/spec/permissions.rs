//! One spec's rules for calls of tools.

use serde::{Deserialize, Serialize};

use super::{
    Tools,
    scope::{Grammar, Part, Scoped},
    tools::{check_pattern, closeness, pattern_grants, pattern_restricts},
};
use crate::Result;

/// Whether a call of a tool may go ahead. Later variants are stricter, and there will be no others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Permission {
    /// Go ahead.
    Allow,
    /// A person decides. Only a root can ask, unless a spec [escalates](crate::AgentSpec::escalate).
    Ask,
    /// Refuse.
    Deny,
}

/// What is to become of the calls that fit a pattern.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rule {
    /// A tool, or a tool with a scope, as in [`Tools`].
    pub pattern: String,
    /// What becomes of the calls.
    pub permission: Permission,
}

/// Rules for calls of the tools that an agent holds.
///
/// `deny` always wins. Between `allow` and `ask` the closer pattern wins, and `ask` on a tie. A tool that no rule
/// names is allowed. An agent is bound by its own rules and by those of every ancestor.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Permissions {
    #[serde(skip_serializing_if = "Tools::is_empty")]
    allow: Tools,
    #[serde(skip_serializing_if = "Tools::is_empty")]
    pub(super) ask: Tools,
    #[serde(skip_serializing_if = "Tools::is_empty")]
    deny: Tools,
    /// The rules of an OpenCode file. Of these, the last that matches counts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    in_order: Vec<Rule>,
}

impl Default for Permissions {
    fn default() -> Self {
        Self { allow: Tools::none(), ask: Tools::none(), deny: Tools::none(), in_order: Vec::new() }
    }
}

impl Permissions {
    /// No rules.
    pub fn new() -> Self {
        Self::default()
    }

    /// Exempts these tools from a wider `ask` pattern.
    #[must_use]
    pub fn allow(mut self, patterns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.allow.extend(patterns);
        self
    }

    /// Has a person approve each call of these tools.
    #[must_use]
    pub fn ask(mut self, patterns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.ask.extend(patterns);
        self
    }

    /// Refuses these tools.
    #[must_use]
    pub fn deny(mut self, patterns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.deny.extend(patterns);
        self
    }

    /// Adds a rule that overrides those that were added in this way before it.
    pub(super) fn add_in_order(&mut self, pattern: String, permission: Permission) {
        self.in_order.push(Rule { pattern, permission });
    }

    pub(super) fn has_scopes(&self) -> bool {
        let in_sets = [&self.allow, &self.ask, &self.deny].into_iter().any(Tools::has_scopes);
        in_sets || self.in_order.iter().any(|rule| rule.pattern != rule.tool())
    }

    pub(crate) fn names(&self, tool: &str) -> bool {
        let lets_through = |rule: &Rule| {
            rule.permission != Permission::Deny && rule.pattern != "*" && closeness(&rule.pattern, tool).is_some()
        };
        self.allow.names(tool) || self.ask.names(tool) || self.in_order.iter().any(lets_through)
    }

    /// What these rules alone say of a tool, for a runner that knows no scopes.
    pub fn decide(&self, tool: &str) -> Permission {
        let asks = self.ask.closest(tool);
        let by_sets = if self.deny.contains(tool) || self.deny.restricts_some_of(tool) {
            Permission::Deny
        } else if self.ask.restricts_some_of(tool) || (asks.is_some() && asks >= self.allow.closest(tool)) {
            Permission::Ask
        } else {
            Permission::Allow
        };

        let mut by_order = Permission::Allow;
        for rule in &self.in_order {
            match Scoped::read(&rule.pattern) {
                Some(scoped) if scoped.grants_tool(tool) => by_order = by_order.max(rule.permission),
                None if closeness(&rule.pattern, tool).is_some() => by_order = rule.permission,
                _ => {}
            }
        }
        by_sets.max(by_order)
    }

    /// What these rules alone say of one part of a call, if any of them is about it.
    pub(super) fn decide_part(&self, part: &Part<'_>) -> Option<Permission> {
        let by_sets = if self.deny.restricts(part) {
            Some(Permission::Deny)
        } else if self.ask.restricts(part) {
            Some(Permission::Ask)
        } else {
            self.allow.grants(part).then_some(Permission::Allow)
        };

        // A rule that only may match does not hide a stricter one before it.
        let mut by_order = None;
        for rule in self.in_order.iter().rev() {
            if pattern_grants(&rule.pattern, part, Grammar::OpenCode) {
                by_order = by_order.max(Some(rule.permission));
                break;
            }
            if rule.permission != Permission::Allow && pattern_restricts(&rule.pattern, part, Grammar::OpenCode) {
                by_order = by_order.max(Some(rule.permission));
            }
        }
        by_sets.max(by_order)
    }

    /// The `deny` and `ask` rules. A `deny` that has exceptions is given as an `ask`.
    pub(super) fn restrictions(&self) -> Vec<Rule> {
        let mut rules = Vec::new();
        for (patterns, permission) in [(&self.deny, Permission::Deny), (&self.ask, Permission::Ask)] {
            rules.extend(patterns.patterns().map(|pattern| Rule { pattern: pattern.into(), permission }));
        }
        for (place, rule) in self.in_order.iter().enumerate() {
            let is_exception = |later: &Rule| {
                let ours = rule.tool().to_lowercase();
                let theirs = later.tool().to_lowercase();
                let is_same_tool = closeness(&ours, &theirs).or(closeness(&theirs, &ours)).is_some();
                later.permission < rule.permission && is_same_tool
            };
            if self.in_order[place + 1..].iter().any(is_exception) {
                rules.push(Rule { permission: Permission::Ask, ..rule.clone() });
            } else if rule.permission != Permission::Allow {
                rules.push(rule.clone());
            }
            rules.extend(rule.for_deeper_paths());
        }
        rules
    }

    pub(crate) fn validate(&self) -> Result<()> {
        self.in_order.iter().try_for_each(|rule| check_pattern(&rule.pattern, Grammar::OpenCode))?;
        [&self.allow, &self.ask, &self.deny].into_iter().try_for_each(Tools::validate)
    }
}

impl Rule {
    /// In OpenCode's `a/*.pem` the star also matches `/`. In Claude Code's grammar this `ask` has all such paths.
    fn for_deeper_paths(&self) -> Option<Self> {
        let scope = self.scope().filter(|scope| scope.contains('/') && self.permission != Permission::Allow)?;
        let folder = scope.split_once('*')?.0.rsplit_once('/').map_or("**", |(folder, _)| folder);
        let pattern = format!("{}({folder}/**)", self.tool());
        ["Read", "Edit"].contains(&self.tool()).then_some(Self { pattern, permission: Permission::Ask })
    }

    /// The pattern without its scope.
    pub fn tool(&self) -> &str {
        Scoped::read(&self.pattern).map_or(&self.pattern, |scoped| scoped.tool)
    }

    /// What the pattern has in its brackets. `None` if it is about the whole tool.
    pub fn scope(&self) -> Option<&str> {
        Scoped::read(&self.pattern).filter(|scoped| !scoped.is_whole_tool()).map(|scoped| scoped.scope)
    }
}
