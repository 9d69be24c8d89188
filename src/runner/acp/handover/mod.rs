//! Handing an agent its rules and caps, so that they bind what it does without asking.
//!
//! What an agent cannot be handed, [`unenforced`] reports.

mod claude;
mod codex;
mod gemini;
mod opencode;

use std::{io, process::Command};

use tempfile::TempDir;

pub(super) use self::claude::session_meta as claude_session_meta;
use super::preset::Product;
use crate::{Access, AgentSpec, Permission, Rule, Tools, Turn, text::listing};

/// The tools that every coding agent has in some form, by Claude Code's names.
const TOOLS: [&str; 8] = ["Bash", "Read", "Grep", "Glob", "Edit", "Write", "WebFetch", "WebSearch"];

/// Adds to the command that starts the agent. The folder that it may give must outlive the program.
pub(super) fn prepare(product: Product, turn: &Turn, command: &mut Command) -> io::Result<Option<TempDir>> {
    let restrictions = Restrictions::of(turn.access());
    match product {
        Product::Claude => claude::prepare(command),
        Product::Codex => codex::prepare(&restrictions, command)?,
        Product::Gemini => return gemini::prepare(&restrictions, turn, command),
        Product::OpenCode => opencode::prepare(&restrictions, turn.access().tools(), command),
        Product::Other => {}
    }
    Ok(None)
}

/// What the agent will not be held to, as sentences that follow its name.
pub(super) fn unenforced(product: Product, spec: &AgentSpec, access: &Access) -> Vec<String> {
    let restrictions = Restrictions::of(access);
    let mut gaps = match product {
        Product::Claude => Vec::new(),
        Product::Codex => codex::gaps(&restrictions),
        Product::Gemini => gemini::gaps(&restrictions, spec),
        Product::OpenCode => opencode::gaps(&restrictions),
        Product::Other => gap("is not known to ask before it acts", &restrictions.0).into_iter().collect(),
    };
    if spec.get_max_steps().is_some() && product != Product::Claude {
        gaps.push("takes no cap on its model calls, so `max_steps` does not bind it; give it a `timeout`".into());
    }
    gaps
}

/// `None` if there is no rule for it to miss.
fn gap<'a>(habit: &str, rules: impl IntoIterator<Item = &'a Rule>) -> Option<String> {
    let mut patterns: Vec<&str> = rules.into_iter().map(|rule| &*rule.pattern).collect();
    patterns.sort_by_key(|pattern| (pattern.to_lowercase(), *pattern));
    patterns.dedup_by(|one, other| one.eq_ignore_ascii_case(other));
    (!patterns.is_empty()).then(|| format!("{habit}, so only the rest of its work is held to: {}", listing(&patterns)))
}

/// The value that the program will have for a variable.
fn variable(command: &Command, name: &str) -> Option<String> {
    let value = match command.get_envs().find(|(set, _)| *set == name) {
        Some((_, value)) => value?.to_owned(),
        None => std::env::var_os(name)?,
    };
    value.into_string().ok()
}

struct Restrictions(Vec<Rule>);

impl Restrictions {
    fn of(access: &Access) -> Self {
        Self(access.restrictions(&TOOLS))
    }

    fn about(&self, tool: &str) -> impl Iterator<Item = &Rule> {
        self.0.iter().filter(move |rule| is_about(rule, tool))
    }

    /// `Deny` if no use of the tool can be granted, `Ask` if we must see each, and otherwise `Allow`.
    fn needs(&self, tool: &str) -> Permission {
        let of_rule = |rule: &Rule| if rule.scope().is_some() { Permission::Ask } else { rule.permission };
        self.about(tool).map(of_rule).max().unwrap_or(Permission::Allow)
    }

    fn denies(&self, tool: &str) -> bool {
        self.needs(tool) == Permission::Deny
    }

    fn on_paths_read(&self) -> impl Iterator<Item = &Rule> {
        self.about("Read").filter(|rule| rule.scope().is_some() || rule.permission == Permission::Ask)
    }
}

fn is_about(rule: &Rule, tool: &str) -> bool {
    Tools::only([rule.tool().to_lowercase()]).contains(&tool.to_lowercase())
}
