//! Sets of tools, given by patterns.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::scope::{Grammar, Part, Scoped};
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

    pub(super) fn extend(&mut self, patterns: impl IntoIterator<Item: Into<String>>) {
        self.0.extend(patterns.into_iter().map(Into::into));
    }

    pub(super) fn has_scopes(&self) -> bool {
        self.patterns().any(|pattern| Scoped::read(pattern).is_some())
    }

    /// Whether the set has some use of the tool, with a scope.
    pub(super) fn has_scope_for(&self, tool: &str) -> bool {
        self.patterns().filter_map(Scoped::read).any(|scoped| scoped.grants_tool(tool))
    }

    /// Whether a scope in the set keeps back some use of the tool.
    pub(super) fn restricts_some_of(&self, tool: &str) -> bool {
        self.patterns().filter_map(Scoped::read).any(|scoped| scoped.restricts_tool(tool))
    }

    /// Whether the set surely has this part of a call.
    pub(super) fn grants(&self, part: &Part<'_>) -> bool {
        self.patterns().any(|pattern| pattern_grants(pattern, part, Grammar::Claude))
    }

    /// Whether the set may have it.
    pub(super) fn restricts(&self, part: &Part<'_>) -> bool {
        self.patterns().any(|pattern| pattern_restricts(pattern, part, Grammar::Claude))
    }

    /// How closely the best pattern fits: an exact name beats a longer prefix, which beats a shorter one.
    pub(super) fn closest(&self, tool: &str) -> Option<usize> {
        self.patterns().filter_map(|pattern| closeness(pattern, tool)).max()
    }

    /// The patterns of each that the other covers. Of two scopes that only overlap, neither is kept.
    fn intersection(&self, other: &Self) -> Self {
        let ours = self.patterns().filter(|pattern| other.covers(pattern));
        Self::only(ours.chain(other.patterns().filter(|pattern| self.covers(pattern))))
    }

    fn covers(&self, narrow: &str) -> bool {
        self.patterns().any(|wide| match wide.strip_suffix('*') {
            Some(prefix) => narrow.strip_suffix('*').unwrap_or(narrow).starts_with(prefix),
            None => wide == narrow || Scoped::read(narrow).is_some_and(|scoped| scoped.is_inside(wide)),
        })
    }

    pub(crate) fn validate(&self) -> Result<()> {
        self.patterns().try_for_each(|pattern| check_pattern(pattern, Grammar::Claude))
    }
}

/// `None` if the pattern does not have the whole tool.
pub(super) fn closeness(pattern: &str, tool: &str) -> Option<usize> {
    match pattern.strip_suffix('*') {
        Some(prefix) => tool.starts_with(prefix).then_some(prefix.len()),
        None => (pattern == tool).then_some(usize::MAX),
    }
}

pub(super) fn pattern_grants(pattern: &str, part: &Part<'_>, grammar: Grammar) -> bool {
    match Scoped::read(pattern) {
        Some(scoped) => scoped.surely_covers(part, grammar),
        None => !part.is_incidental && part.tools.iter().any(|tool| closeness(pattern, tool).is_some()),
    }
}

pub(super) fn pattern_restricts(pattern: &str, part: &Part<'_>, grammar: Grammar) -> bool {
    if let Some(scoped) = Scoped::read(pattern) {
        return scoped.may_cover(part, grammar);
    }
    // Agents write a tool's name in their own letter case, and with `_` for what a model would not take.
    let plain = |name: &str| name.to_lowercase().replace(['.', ':', '/', '-'], "_").replace("__", "_");
    !part.is_incidental && part.tools.iter().any(|tool| closeness(&plain(pattern), &plain(tool)).is_some())
}

pub(super) fn check_pattern(pattern: &str, grammar: Grammar) -> Result<()> {
    let scoped = Scoped::read(pattern);
    let stem = scoped.map_or(pattern.strip_suffix('*').unwrap_or(pattern), |scoped| scoped.tool);
    if pattern.is_empty() || stem.contains(|c: char| "*()".contains(c) || c.is_whitespace() || c.is_control()) {
        return Err(Error::invalid(format!(
            "{} is not a tool pattern; write an exact name, `*`, or a name that ends in `*`",
            quote(pattern)
        )));
    }
    let checked = scoped.map_or(Ok(()), |scoped| scoped.check(grammar));
    checked.map_err(|why| Error::invalid(format!("the rule {} cannot be understood: {why}", quote(pattern))))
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
