//! Which tools an agent holds, and whether it may call them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::scope::Scoped;
use crate::{Error, Result, text::quote};

/// A set of tools, given by exact names, `*`, or names with a trailing `*`.
///
/// A name can have a scope, as in `Bash(git diff:*)`. Only a coding agent's requests are matched against that: for any
/// other runner such a pattern grants nothing, and restricts the whole tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tools(BTreeSet<String>);

impl Tools {
    /// Every tool.
    pub fn all() -> Self {
        Self::only(["*"])
    }

    /// No tool.
    pub fn none() -> Self {
        Self(BTreeSet::new())
    }

    /// The tools that match any of `patterns`. No pattern means no tool.
    pub fn only(patterns: impl IntoIterator<Item: Into<String>>) -> Self {
        Self(patterns.into_iter().map(Into::into).collect())
    }

    /// Whether the set has the tool of this name.
    pub fn contains(&self, tool: &str) -> bool {
        self.closest(tool).is_some()
    }

    /// Whether the set has every tool.
    pub fn is_all(&self) -> bool {
        self.0.contains("*")
    }

    /// Whether the set has no tool.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The patterns, sorted.
    pub fn patterns(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    /// Whether a pattern other than `*` has the tool. Beside `*` no other is stored, so none counts.
    pub(crate) fn names(&self, tool: &str) -> bool {
        !self.is_all() && self.contains(tool)
    }

    fn scopes_of(&self, tool: &str) -> impl Iterator<Item = Scoped<'_>> {
        self.patterns().filter_map(Scoped::read).filter(move |scoped| scoped.tool == tool)
    }

    /// Whether the set surely has this use of the tool.
    fn grants(&self, tool: &str, subject: Option<&str>) -> bool {
        self.contains(tool)
            || self.scopes_of(tool).any(|scope| subject.is_some_and(|subject| scope.surely_covers(subject)))
    }

    /// Whether the set may have it.
    fn restricts(&self, tool: &str, subject: Option<&str>) -> bool {
        self.contains(tool) || self.scopes_of(tool).any(|scope| subject.is_none_or(|subject| scope.may_cover(subject)))
    }

    /// How closely the best pattern fits: an exact name beats a longer prefix, which beats a shorter one.
    fn closest(&self, tool: &str) -> Option<usize> {
        self.patterns()
            .filter_map(|pattern| match pattern.strip_suffix('*') {
                Some(prefix) => tool.starts_with(prefix).then_some(prefix.len()),
                None => (pattern == tool).then_some(usize::MAX),
            })
            .max()
    }

    /// Two patterns are either disjoint or one covers the other, so the intersection is those that are covered.
    fn intersection(&self, other: &Self) -> Self {
        let ours = self.patterns().filter(|pattern| other.covers(pattern));
        Self::only(ours.chain(other.patterns().filter(|pattern| self.covers(pattern))))
    }

    fn covers(&self, narrow: &str) -> bool {
        self.patterns().any(|wide| match wide.strip_suffix('*') {
            Some(prefix) => narrow.strip_suffix('*').unwrap_or(narrow).starts_with(prefix),
            None => wide == narrow || Scoped::read(narrow).is_some_and(|scoped| scoped.tool == wide),
        })
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let malformed = |pattern: &&str| {
            let stem = Scoped::read(pattern).map_or(pattern.strip_suffix('*').unwrap_or(pattern), |scoped| scoped.tool);
            pattern.is_empty() || stem.contains(|c: char| c == '*' || c.is_whitespace() || c.is_control())
        };
        match self.patterns().find(malformed) {
            Some(pattern) => Err(Error::invalid(format!(
                "{} is not a tool pattern; write an exact name, `*`, or a name that ends in `*`",
                quote(pattern)
            ))),
            None => Ok(()),
        }
    }
}

/// What a child gets: what was asked for, within the ceiling, within what its parent holds.
///
/// ```
/// # use subagents::{Tools, narrow};
/// let got = narrow(&Tools::only(["read", "write"]), &Tools::all(), &Tools::only(["re*"]));
/// assert_eq!(got, Tools::only(["read"]));
/// assert!(narrow(&Tools::only(["write"]), &Tools::all(), &got).is_empty());
/// ```
pub fn narrow(asked: &Tools, ceiling: &Tools, held: &Tools) -> Tools {
    asked.intersection(ceiling).intersection(held)
}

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
    ask: Tools,
    #[serde(skip_serializing_if = "Tools::is_empty")]
    deny: Tools,
}

impl Default for Permissions {
    fn default() -> Self {
        Self { allow: Tools::none(), ask: Tools::none(), deny: Tools::none() }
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
        self.allow.0.extend(Tools::only(patterns).0);
        self
    }

    /// Has a person approve each call of these tools.
    #[must_use]
    pub fn ask(mut self, patterns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.ask.0.extend(Tools::only(patterns).0);
        self
    }

    /// Refuses these tools.
    #[must_use]
    pub fn deny(mut self, patterns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.deny.0.extend(Tools::only(patterns).0);
        self
    }

    pub(crate) fn names(&self, tool: &str) -> bool {
        self.allow.names(tool) || self.ask.names(tool)
    }

    /// What these rules alone say of a tool, for a runner that knows no scopes.
    pub fn decide(&self, tool: &str) -> Permission {
        match self.ask.closest(tool) {
            _ if self.deny.restricts(tool, None) => Permission::Deny,
            _ if self.ask.scopes_of(tool).next().is_some() => Permission::Ask,
            Some(ask) if Some(ask) >= self.allow.closest(tool) => Permission::Ask,
            _ => Permission::Allow,
        }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        [&self.allow, &self.ask, &self.deny].into_iter().try_for_each(Tools::validate)
    }
}

/// The tools that one agent holds, with its own permissions and those of its ancestors.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    tools: Tools,
    rules: Vec<Permissions>,
}

impl Access {
    pub(crate) fn full() -> Self {
        Self { tools: Tools::all(), rules: Vec::new() }
    }

    /// The access of a child that asks for `tools` under its own `rules`.
    pub(crate) fn for_child(&self, tools: &Tools, rules: &Permissions) -> Self {
        let own = Some(rules).filter(|rules| **rules != Permissions::default());
        Self {
            tools: narrow(tools, &Tools::all(), &self.tools),
            rules: self.rules.iter().chain(own).cloned().collect(),
        }
    }

    /// The tools that the agent holds.
    pub fn tools(&self) -> &Tools {
        &self.tools
    }

    /// Whether the agent may call `tool`. One that it does not hold is denied.
    pub fn permission(&self, tool: &str) -> Permission {
        if self.tools.contains(tool) { self.ruling(tool) } else { Permission::Deny }
    }

    /// For [`Turn::permission_for`](crate::Turn::permission_for). `own` are the agent's own rules.
    pub(crate) fn permission_for(
        &self,
        own: &Permissions,
        names: &[&str],
        subject: Option<&str>,
    ) -> Option<Permission> {
        let grants = |tools: &Tools| names.iter().any(|name| tools.grants(name, subject));
        let restricts = |tools: &Tools| names.iter().any(|name| tools.restricts(name, subject));
        if !grants(&self.tools) || self.rules.iter().any(|rules| restricts(&rules.deny)) {
            Some(Permission::Deny)
        } else if self.rules.iter().any(|rules| restricts(&rules.ask)) {
            Some(Permission::Ask)
        } else {
            grants(&own.allow).then_some(Permission::Allow)
        }
    }

    /// What the rules alone say.
    pub(crate) fn ruling(&self, tool: &str) -> Permission {
        self.rules.iter().map(|rules| rules.decide(tool)).max().unwrap_or(Permission::Allow)
    }

    /// Refuses a child for which some tool comes out as `ask`.
    pub(crate) fn check_never_asks(&self, agent: &str) -> Result<()> {
        for rules in &self.rules {
            for pattern in narrow(&rules.ask, &Tools::all(), &self.tools).patterns() {
                // No pattern holds a control character, so this name stands for the unnamed rest of a prefix.
                if self.permission(&pattern.replace('*', "\0")) == Permission::Ask {
                    return Err(Error::not_allowed(format!(
                        "the child `{agent}` would have to ask before it uses `{pattern}`, and only a root can ask \
                         a person; leave that tool out of the child's tools, or deny it, or set `escalate`"
                    )));
                }
            }
        }
        Ok(())
    }
}
