//! One spec's rules for calls of tools.

use serde::{Deserialize, Serialize};

use super::{
    pattern::{self, has_tool},
    scope::{Grammar, Part, Scoped},
    tools::Tools,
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

    /// Like [`allow`](Self::allow), [`ask`](Self::ask) or [`deny`](Self::deny), but in place.
    pub(super) fn add_patterns(&mut self, permission: Permission, patterns: impl IntoIterator<Item: Into<String>>) {
        match permission {
            Permission::Allow => self.allow.extend(patterns),
            Permission::Ask => self.ask.extend(patterns),
            Permission::Deny => self.deny.extend(patterns),
        }
    }

    /// Adds a rule that overrides those that were added in this way before it.
    pub(super) fn add_in_order(&mut self, pattern: String, permission: Permission) {
        self.in_order.push(Rule { pattern, permission });
    }

    pub(super) fn has_scopes(&self) -> bool {
        let in_sets = [&self.allow, &self.ask, &self.deny].into_iter().any(Tools::has_scopes);
        in_sets || self.in_order.iter().any(|rule| rule.pattern != rule.tool())
    }

    /// Whether an `allow` or an `ask` names the tool, other than by `*`.
    pub(super) fn names(&self, tool: &str) -> bool {
        let lets_through =
            |rule: &Rule| rule.permission != Permission::Deny && rule.pattern != "*" && has_tool(&rule.pattern, tool);
        self.allow.names(tool) || self.ask.names(tool) || self.in_order.iter().any(lets_through)
    }

    /// What these rules alone say of a tool, for a runner that knows no scopes.
    pub fn decide(&self, tool: &str) -> Permission {
        self.decide_by_sets(tool).max(self.decide_in_order(tool))
    }

    fn decide_by_sets(&self, tool: &str) -> Permission {
        if self.deny.contains(tool) || self.deny.restricts_some_of(tool) {
            return Permission::Deny;
        }
        let ask_fit = self.ask.closest(tool);
        let is_ask_closest = ask_fit.is_some() && ask_fit >= self.allow.closest(tool);
        if is_ask_closest || self.ask.restricts_some_of(tool) { Permission::Ask } else { Permission::Allow }
    }

    /// A rule for the whole tool overrides the rules before it. A rule with a scope can only make them stricter.
    fn decide_in_order(&self, tool: &str) -> Permission {
        let mut decided = Permission::Allow;
        for rule in &self.in_order {
            match Scoped::read(&rule.pattern) {
                Some(scoped) if scoped.grants_tool(tool) => decided = decided.max(rule.permission),
                None if has_tool(&rule.pattern, tool) => decided = rule.permission,
                _ => {}
            }
        }
        decided
    }

    /// What these rules alone say of one part of a call, if any of them is about that part.
    pub(super) fn decide_part(&self, part: &Part<'_>) -> Option<Permission> {
        self.decide_part_by_sets(part).max(self.decide_part_in_order(part))
    }

    fn decide_part_by_sets(&self, part: &Part<'_>) -> Option<Permission> {
        if self.deny.restricts(part) {
            Some(Permission::Deny)
        } else if self.ask.restricts(part) {
            Some(Permission::Ask)
        } else if self.allow.grants(part) {
            Some(Permission::Allow)
        } else {
            None
        }
    }

    /// The last rule that surely matches ends the search. A rule that only may match hides no stricter one before it.
    fn decide_part_in_order(&self, part: &Part<'_>) -> Option<Permission> {
        let mut strictest = None;
        for rule in self.in_order.iter().rev() {
            if pattern::grants(&rule.pattern, part, Grammar::OpenCode) {
                return strictest.max(Some(rule.permission));
            }
            if rule.permission != Permission::Allow && pattern::restricts(&rule.pattern, part, Grammar::OpenCode) {
                strictest = strictest.max(Some(rule.permission));
            }
        }
        strictest
    }

    /// The `deny` and `ask` rules. A `deny` that has exceptions is given as an `ask`.
    pub(super) fn restrictions(&self) -> Vec<Rule> {
        let mut rules = Vec::new();
        for pattern in self.deny.patterns() {
            rules.push(Rule { pattern: pattern.into(), permission: Permission::Deny });
        }
        for pattern in self.ask.patterns() {
            rules.push(Rule { pattern: pattern.into(), permission: Permission::Ask });
        }
        for (index, rule) in self.in_order.iter().enumerate() {
            let later_rules = &self.in_order[index + 1..];
            if later_rules.iter().any(|later| later.is_exception_to(rule)) {
                rules.push(Rule { permission: Permission::Ask, ..rule.clone() });
            } else if rule.permission != Permission::Allow {
                rules.push(rule.clone());
            }
            if let Some(deeper) = rule.for_deeper_paths() {
                rules.push(deeper);
            }
        }
        rules
    }

    pub(super) fn validate(&self) -> Result<()> {
        for rule in &self.in_order {
            pattern::validate(&rule.pattern, Grammar::OpenCode)?;
        }
        self.allow.validate()?;
        self.ask.validate()?;
        self.deny.validate()
    }
}

impl Rule {
    /// Whether this rule is milder than an earlier one that may be about the same tool.
    fn is_exception_to(&self, earlier: &Self) -> bool {
        let tool = self.tool().to_lowercase();
        let earlier_tool = earlier.tool().to_lowercase();
        self.permission < earlier.permission && (has_tool(&tool, &earlier_tool) || has_tool(&earlier_tool, &tool))
    }

    /// In OpenCode's `a/*.pem` the star also matches `/`, and in Claude Code's grammar it does not. So such a
    /// restriction gets an `ask` beside it, for all that is below the folder.
    fn for_deeper_paths(&self) -> Option<Self> {
        let scope = self.scope()?;
        let is_about_files = ["Read", "Edit"].contains(&self.tool());
        if !is_about_files || !scope.contains('/') || self.permission == Permission::Allow {
            return None;
        }
        let (before_star, _) = scope.split_once('*')?;
        let folder = before_star.rsplit_once('/').map_or("**", |(folder, _)| folder);
        Some(Self { pattern: format!("{}({folder}/**)", self.tool()), permission: Permission::Ask })
    }

    /// The pattern without its scope.
    pub fn tool(&self) -> &str {
        Scoped::read(&self.pattern).map_or(&self.pattern, |scoped| scoped.tool)
    }

    /// What the pattern has in its brackets. `None` if it is about the whole tool.
    pub fn scope(&self) -> Option<&str> {
        let scoped = Scoped::read(&self.pattern)?;
        if scoped.is_whole_tool() { None } else { Some(scoped.scope) }
    }
}
