//! Sets of tools, given by patterns.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{
    pattern::{self, Closeness},
    scope::{Grammar, Part, Scoped},
};
use crate::Result;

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

    /// Whether a pattern other than `*` has the tool. A set with `*` is stored without its other patterns, so they do
    /// not count.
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
        self.patterns().any(|pattern| pattern::grants(pattern, part, Grammar::Claude))
    }

    /// Whether the set may have this part of a call.
    pub(super) fn restricts(&self, part: &Part<'_>) -> bool {
        self.patterns().any(|pattern| pattern::restricts(pattern, part, Grammar::Claude))
    }

    /// How closely the best pattern fits the tool.
    pub(super) fn closest(&self, tool: &str) -> Option<Closeness> {
        self.patterns().filter_map(|pattern| pattern::closeness(pattern, tool)).max()
    }

    /// The patterns of each set that the other set covers. Of two scopes that only overlap, neither is kept.
    fn intersection(&self, other: &Self) -> Self {
        let ours = self.patterns().filter(|pattern| other.covers(pattern));
        let theirs = other.patterns().filter(|pattern| self.covers(pattern));
        Self::only(ours.chain(theirs))
    }

    /// Whether one pattern of the set has all that the pattern `inner` has.
    fn covers(&self, inner: &str) -> bool {
        self.patterns().any(|outer| match outer.strip_suffix('*') {
            Some(prefix) => inner.strip_suffix('*').unwrap_or(inner).starts_with(prefix),
            None => outer == inner || Scoped::read(inner).is_some_and(|scoped| scoped.is_inside(outer)),
        })
    }

    pub(crate) fn validate(&self) -> Result<()> {
        for pattern in self.patterns() {
            pattern::validate(pattern, Grammar::Claude)?;
        }
        Ok(())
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
