//! The rules that restrict an agent, and the sentences that say which of them it cannot be held to.

use crate::{Access, Permission, Rule, Tools, text::listing};

/// The tools that every coding agent has in some form, by Claude Code's names.
pub(super) const COMMON_TOOLS: [&str; 8] = ["Bash", "Read", "Grep", "Glob", "Edit", "Write", "WebFetch", "WebSearch"];

/// The rules that deny the use of a tool, or make the agent ask first.
pub(super) struct Restrictions {
    pub rules: Vec<Rule>,
}

impl Restrictions {
    pub fn of(access: &Access) -> Self {
        Self { rules: access.restrictions(&COMMON_TOOLS) }
    }

    pub fn about(&self, tool: &str) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(move |rule| is_about(rule, tool))
    }

    /// `Deny` if no use of the tool can be granted, `Ask` if we must see each use, and otherwise `Allow`.
    pub fn needs(&self, tool: &str) -> Permission {
        let of_rule = |rule: &Rule| if rule.scope().is_some() { Permission::Ask } else { rule.permission };
        self.about(tool).map(of_rule).max().unwrap_or(Permission::Allow)
    }

    pub fn denies(&self, tool: &str) -> bool {
        self.needs(tool) == Permission::Deny
    }

    /// The rules that can be kept only if we see which files the agent reads.
    pub fn on_paths_read(&self) -> impl Iterator<Item = &Rule> {
        self.about("Read").filter(|rule| rule.scope().is_some() || rule.permission == Permission::Ask)
    }
}

pub(super) fn is_about(rule: &Rule, tool: &str) -> bool {
    Tools::only([rule.tool().to_lowercase()]).contains(&tool.to_lowercase())
}

/// Adds the sentence that an agent with this habit can escape these rules. With no rules, it adds nothing.
pub(super) fn add_gap<'a>(gaps: &mut Vec<String>, habit: &str, rules: impl IntoIterator<Item = &'a Rule>) {
    let mut patterns: Vec<&str> = rules.into_iter().map(|rule| &*rule.pattern).collect();
    patterns.sort_by_key(|pattern| (pattern.to_lowercase(), *pattern));
    patterns.dedup_by(|one, other| one.eq_ignore_ascii_case(other));
    if !patterns.is_empty() {
        gaps.push(format!("{habit}, so only the rest of its work is held to: {}", listing(&patterns)));
    }
}
