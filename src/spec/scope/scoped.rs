//! One rule that has a scope, and whether it covers a part of a call.

use super::{
    command_pattern::CommandPattern,
    part::{Part, Subject},
    path_pattern::{Grammar, PathPattern},
    tool_kinds::{EDITING_TOOLS, ScopeKind, is_among},
    wildcard,
};

const MAX_SCOPE_BYTES: usize = 2000;

/// A pattern such as `Edit(docs/**)`, split at its brackets.
#[derive(Clone, Copy)]
pub(in crate::spec) struct Scoped<'a> {
    pub tool: &'a str,
    pub scope: &'a str,
}

impl<'a> Scoped<'a> {
    /// Gives `None` for a pattern that has no scope.
    pub fn read(pattern: &'a str) -> Option<Self> {
        let (tool, scope) = pattern.strip_suffix(')')?.split_once('(')?;
        Some(Self { tool, scope: scope.trim() })
    }

    /// Says why the rule cannot be understood.
    pub fn check(self, grammar: Grammar) -> Result<(), String> {
        if self.scope.is_empty() {
            return Err("its brackets are empty; leave them out to mean the whole tool".into());
        }
        if self.scope.len() > MAX_SCOPE_BYTES {
            return Err(format!("its scope is longer than {MAX_SCOPE_BYTES} bytes"));
        }
        if self.is_whole_tool() {
            return Ok(());
        }
        let Some(kind) = ScopeKind::of(self.tool) else {
            return Err("only Bash, Read, Grep, Glob, Edit, Write, WebFetch, Agent and Skill take a scope".into());
        };
        match kind {
            ScopeKind::Command | ScopeKind::Path if !cfg!(feature = "scoped-rules") => {
                return Err(
                    "this build matches no command or path; turn on the feature `scoped-rules` of `subagents`".into()
                );
            }
            ScopeKind::Command => {
                CommandPattern::new(self.scope)?;
            }
            ScopeKind::Path => {
                PathPattern::new(self.scope, grammar)?;
            }
            ScopeKind::Url if !self.scope.starts_with("domain:") => {
                return Err("write it as WebFetch(domain:HOST)".into());
            }
            ScopeKind::Url | ScopeKind::Name => {}
        }
        Ok(())
    }

    pub fn is_whole_tool(self) -> bool {
        self.scope == "*"
    }

    /// Whether the pattern `outer` is this rule's whole tool, or a plain start of this rule's command or path.
    pub fn is_inside(self, outer: &str) -> bool {
        let outer = match Scoped::read(outer) {
            Some(scoped) if scoped.tool == self.tool => scoped,
            _ => return outer == self.tool,
        };
        if outer.is_whole_tool() {
            return true;
        }
        let may_run_more_commands = self.scope.contains(['|', ';', '&', '<', '>', '$', '`', '\n']);
        if may_run_more_commands {
            return false;
        }
        if let Some(command) = outer.scope.strip_suffix(":*").or(outer.scope.strip_suffix(" *")) {
            return self.scope.starts_with(&format!("{command} "));
        }
        match outer.scope.strip_suffix("/**") {
            Some(folder) => self.scope.starts_with(&format!("{folder}/")),
            None => false,
        }
    }

    /// A scope of `Edit` is about every tool that edits.
    pub fn grants_tool(self, tool: &str) -> bool {
        is_among(self.tool, &[tool]) || (is_among(self.tool, &["Edit"]) && is_among(tool, &EDITING_TOOLS))
    }

    /// A file that may not be read may not be searched or edited either.
    pub fn restricts_tool(self, tool: &str) -> bool {
        let takes_path = !self.is_whole_tool() && ScopeKind::of(tool) == Some(ScopeKind::Path);
        let both_edit = is_among(self.tool, &EDITING_TOOLS) && is_among(tool, &EDITING_TOOLS);
        is_among(self.tool, &[tool]) || both_edit || (is_among(self.tool, &["Read"]) && takes_path)
    }

    /// For a rule that grants: the part is inside the scope, and can do nothing beside.
    pub fn surely_covers(self, part: &Part<'_>, grammar: Grammar) -> bool {
        if !part.tools.iter().any(|tool| self.grants_tool(tool)) {
            return false;
        }
        if self.is_whole_tool() {
            return !part.is_incidental;
        }
        match &part.subject {
            Subject::Unknown => false,
            Subject::Command { command, line, is_plain } => {
                let Ok(pattern) = CommandPattern::new(self.scope) else { return false };
                pattern.is_exactly(line) || (*is_plain && pattern.surely_covers(command))
            }
            Subject::Files(files) => {
                let Ok(pattern) = PathPattern::new(self.scope, grammar) else { return false };
                pattern.surely_covers(files)
            }
            Subject::Name(name) => self.has_name(name),
        }
    }

    /// For a rule that restricts: the part could be inside the scope. A scope that cannot be understood covers all.
    pub fn may_cover(self, part: &Part<'_>, grammar: Grammar) -> bool {
        if !part.tools.iter().any(|tool| self.restricts_tool(tool)) {
            return false;
        }
        if self.is_whole_tool() {
            return !part.is_incidental;
        }
        match &part.subject {
            Subject::Unknown => true,
            Subject::Command { command, line, .. } => {
                let Ok(pattern) = CommandPattern::new(self.scope) else { return true };
                pattern.may_cover(command, line)
            }
            Subject::Files(files) => {
                let Ok(pattern) = PathPattern::new(self.scope, grammar) else { return true };
                pattern.may_cover(files)
            }
            Subject::Name(name) => self.check(grammar).is_err() || self.has_name(name),
        }
    }

    fn has_name(self, name: &str) -> bool {
        let names = self.scope.strip_prefix("domain:").unwrap_or(self.scope).to_lowercase();
        names.split(',').any(|pattern| wildcard::matches(pattern.trim(), &name.to_lowercase()))
    }
}
