//! Which tools an agent holds, and whether it may call them.

use serde::{Deserialize, Serialize};

use super::{
    agent::AgentSpec,
    permissions::{Permission, Permissions, Rule},
    scope::{Folders, Part, parts_of, rule_for_like},
    tools::{Tools, narrow},
};
use crate::{Error, Result};

const MAX_RULE_BYTES: usize = 2000;

/// The tools that one agent holds, with its own permissions and those of its ancestors.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    tools: Tools,
    rules: Vec<Permissions>,
}

/// A subject that ends in `*` gets no rule, since that would pass for a rule for its like.
fn rule_for_this_alone(names: &[&str], subject: &str) -> Vec<String> {
    let subject = subject.trim();
    match names.first() {
        Some(tool) if subject.len() <= MAX_RULE_BYTES && !subject.ends_with('*') => vec![format!("{tool}({subject})")],
        _ => Vec::new(),
    }
}

impl Access {
    pub(crate) fn full() -> Self {
        Self { tools: Tools::all(), rules: Vec::new() }
    }

    /// The access of a child that asks for `tools` under its own `rules`.
    pub(crate) fn for_child(&self, tools: &Tools, rules: &Permissions) -> Self {
        let mut all_rules = self.rules.clone();
        if *rules != Permissions::default() {
            all_rules.push(rules.clone());
        }
        Self { tools: narrow(tools, &Tools::all(), &self.tools), rules: all_rules }
    }

    /// The access of an agent of this type under a root that has no rules.
    pub fn of(spec: &AgentSpec) -> Self {
        Self::full().of_child(spec)
    }

    /// The access of this agent's child.
    #[must_use]
    pub fn of_child(&self, spec: &AgentSpec) -> Self {
        self.for_child(&spec.tools, &spec.permissions)
    }

    /// What a runner must hand to a program that acts by itself, so that the rules bind it. Calls that fit a `Deny` are
    /// always refused. Calls that fit an `Ask` must be put to [`Turn::permission_for`](crate::Turn::permission_for).
    ///
    /// Each of `tools` that the agent does not wholly hold gets a rule too.
    pub fn restrictions(&self, tools: &[&str]) -> Vec<Rule> {
        let mut rules: Vec<Rule> = self.rules.iter().flat_map(Permissions::restrictions).collect();
        for &tool in tools {
            if !self.tools.contains(tool) && !self.tools.contains(&format!("{tool}(*)")) {
                let permission = if self.tools.has_scope_for(tool) { Permission::Ask } else { Permission::Deny };
                rules.push(Rule { pattern: tool.into(), permission });
            }
        }
        rules
    }

    /// The tools that the agent holds.
    pub fn tools(&self) -> &Tools {
        &self.tools
    }

    /// Whether the agent may call `tool`. One that it does not hold is denied.
    pub fn permission(&self, tool: &str) -> Permission {
        self.permission_by_names(&[tool])
    }

    /// Whether the agent may call a tool that has several names. To hold it under one name is enough, and a restriction
    /// of any name applies.
    pub fn permission_by_names(&self, names: &[&str]) -> Permission {
        if !names.iter().any(|name| self.tools.contains(name)) {
            return Permission::Deny;
        }
        names.iter().map(|name| self.ruling(name)).max().unwrap_or(Permission::Deny)
    }

    /// The answer of [`Turn::permission_for`](crate::Turn::permission_for). `own` are the agent's own rules.
    pub(crate) fn permission_for(
        &self,
        own: &Permissions,
        names: &[&str],
        subject: Option<&str>,
        folders: &Folders,
    ) -> Option<Permission> {
        // Without a scope, the subject need not be taken apart.
        let has_scopes = self.tools.has_scopes() || self.rules.iter().any(Permissions::has_scopes);
        let subject = if has_scopes { subject } else { None };
        let mut is_all_granted = true;
        let mut strictest = None;
        for part in parts_of(names, subject, folders) {
            strictest = strictest.max(self.restriction_of(&part));
            let is_granted = part.is_incidental || own.decide_part(&part) == Some(Permission::Allow);
            if !is_granted {
                is_all_granted = false;
            }
        }
        if strictest.is_none() && is_all_granted { Some(Permission::Allow) } else { strictest }
    }

    /// Whether any `ask` rule is about only some uses of a tool, as `Read(*.pem)` is. A runner that knows no scopes must then
    /// offer no [always](crate::Ask::always) for a whole tool.
    pub fn asks_about_a_scope(&self) -> bool {
        self.restrictions(&[]).iter().any(|rule| rule.permission == Permission::Ask && rule.scope().is_some())
    }

    /// The answer of [`Turn::rules_for_like`](crate::Turn::rules_for_like).
    pub(crate) fn rules_for_like(
        &self,
        own: &Permissions,
        names: &[&str],
        subject: &str,
        folders: &Folders,
    ) -> Vec<String> {
        let mut rules = Vec::new();
        for part in parts_of(names, Some(subject), folders) {
            let is_restricted = self.restriction_of(&part).is_some();
            // A rule for the like of another call must not lift an `ask` that was written for this one.
            if is_restricted && self.asks_about_a_scope() {
                return rule_for_this_alone(names, subject);
            }
            if part.is_incidental || (!is_restricted && own.decide_part(&part) == Some(Permission::Allow)) {
                continue;
            }
            match rule_for_like(&part) {
                Some(rule) if rules.contains(&rule) => {}
                Some(rule) => rules.push(rule),
                None => return rule_for_this_alone(names, subject),
            }
        }
        rules
    }

    /// Gives `Deny` or `Ask` if something restricts the part, and never `Allow`.
    fn restriction_of(&self, part: &Part<'_>) -> Option<Permission> {
        if !part.is_incidental && !self.tools.grants(part) {
            return Some(Permission::Deny);
        }
        let strictest = self.rules.iter().filter_map(|rules| rules.decide_part(part)).max();
        strictest.filter(|&permission| permission != Permission::Allow)
    }

    /// What the rules say of a tool, whether or not the agent holds it.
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
