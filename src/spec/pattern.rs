//! Matching one pattern, such as `Read`, `mcp__*` or `Bash(git diff:*)`, against a tool or a part of a call.

use super::scope::{Grammar, Part, Scoped};
use crate::{Error, Result, text::quote};

/// How closely a pattern fits a tool's name. An exact name beats a longer prefix, which beats a shorter one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Closeness {
    Prefix { bytes: usize },
    Exact,
}

/// Gives `None` if the pattern does not have the whole tool.
pub(super) fn closeness(pattern: &str, tool: &str) -> Option<Closeness> {
    match pattern.strip_suffix('*') {
        Some(prefix) if tool.starts_with(prefix) => Some(Closeness::Prefix { bytes: prefix.len() }),
        None if pattern == tool => Some(Closeness::Exact),
        _ => None,
    }
}

pub(super) fn has_tool(pattern: &str, tool: &str) -> bool {
    closeness(pattern, tool).is_some()
}

/// Whether the pattern surely has this part of a call.
pub(super) fn grants(pattern: &str, part: &Part<'_>, grammar: Grammar) -> bool {
    match Scoped::read(pattern) {
        Some(scoped) => scoped.surely_covers(part, grammar),
        None => !part.is_incidental && part.tools.iter().any(|tool| has_tool(pattern, tool)),
    }
}

/// Whether the pattern may have this part of a call.
pub(super) fn restricts(pattern: &str, part: &Part<'_>, grammar: Grammar) -> bool {
    match Scoped::read(pattern) {
        Some(scoped) => scoped.may_cover(part, grammar),
        None => !part.is_incidental && part.tools.iter().any(|tool| has_tool(&normalise(pattern), &normalise(tool))),
    }
}

/// Agents write a tool's name in their own letter case, and with `_` for the characters that a model would not take.
fn normalise(name: &str) -> String {
    name.to_lowercase().replace(['.', ':', '/', '-'], "_").replace("__", "_")
}

pub(super) fn validate(pattern: &str, grammar: Grammar) -> Result<()> {
    let scoped = Scoped::read(pattern);
    let name = match scoped {
        Some(scoped) => scoped.tool,
        None => pattern.strip_suffix('*').unwrap_or(pattern),
    };
    let is_forbidden = |letter: char| "*()".contains(letter) || letter.is_whitespace() || letter.is_control();
    if pattern.is_empty() || name.contains(is_forbidden) {
        return Err(Error::invalid(format!(
            "{} is not a tool pattern; write an exact name, `*`, or a name that ends in `*`",
            quote(pattern)
        )));
    }
    if let Some(scoped) = scoped
        && let Err(why) = scoped.check(grammar)
    {
        return Err(Error::invalid(format!("the rule {} cannot be understood: {why}", quote(pattern))));
    }
    Ok(())
}
