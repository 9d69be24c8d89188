//! Rules with a scope, such as `Bash(git diff:*)` and `Edit(docs/**)`, in Claude Code's grammar.
//!
//! A call is taken apart into [`Part`]s, and each rule is asked two questions of each part. A rule that grants must
//! *surely* cover the part. A rule that restricts applies if it *may* cover the part. So doubt never grants.

mod command_pattern;
mod files;
mod part;
mod path_pattern;
mod programs;
mod shell;
mod tokens;
mod touched;
mod wildcard;
mod word;

pub(crate) use self::files::Folders;
pub(super) use self::part::{Part, parts_of};
use self::{command_pattern::CommandPattern, part::Subject, path_pattern::PathPattern};

const EDITING_TOOLS: [&str; 4] = ["Edit", "Write", "MultiEdit", "NotebookEdit"];
const READING_TOOLS: [&str; 4] = ["Read", "Grep", "Glob", "LS"];
/// Their scope is a name, or a list of names.
const NAMING_TOOLS: [&str; 5] = ["Agent", "Task", "Skill", "SlashCommand", "WebSearch"];
const MAX_SCOPE_BYTES: usize = 2000;

/// What a tool's scope is matched against.
#[derive(Clone, Copy, PartialEq)]
enum Takes {
    Command,
    Path,
    Url,
    Name,
}

impl Takes {
    fn of(tool: &str) -> Option<Self> {
        if is_among(tool, &["Bash"]) {
            Some(Self::Command)
        } else if is_among(tool, &EDITING_TOOLS) || is_among(tool, &READING_TOOLS) {
            Some(Self::Path)
        } else if is_among(tool, &["WebFetch"]) {
            Some(Self::Url)
        } else if is_among(tool, &NAMING_TOOLS) {
            Some(Self::Name)
        } else {
            None
        }
    }
}

fn is_among(tool: &str, tools: &[&str]) -> bool {
    tools.iter().any(|other| other.eq_ignore_ascii_case(tool))
}

/// Whose meaning a scope has. In OpenCode's paths, `*` also matches `/`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Grammar {
    Claude,
    OpenCode,
}

#[derive(Clone, Copy)]
pub(super) struct Scoped<'a> {
    pub tool: &'a str,
    pub scope: &'a str,
}

impl<'a> Scoped<'a> {
    /// `None` for a pattern that has no scope.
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
        match Takes::of(self.tool) {
            Some(Takes::Command) => CommandPattern::new(self.scope).map(drop),
            Some(Takes::Path) => PathPattern::new(self.scope, grammar).map(drop),
            Some(Takes::Url) if !self.scope.starts_with("domain:") => Err("write it as WebFetch(domain:HOST)".into()),
            Some(Takes::Url | Takes::Name) => Ok(()),
            None => Err("only Bash, Read, Grep, Glob, Edit, Write, WebFetch, Agent and Skill take a scope".into()),
        }
    }

    pub fn is_whole_tool(self) -> bool {
        self.scope == "*"
    }

    /// Whether `wide` is this rule's whole tool, or a plain start of its command or path.
    pub fn is_inside(self, wide: &str) -> bool {
        let Some(wide) = Scoped::read(wide).filter(|wide| wide.tool == self.tool) else { return wide == self.tool };
        let command = wide.scope.strip_suffix(":*").or(wide.scope.strip_suffix(" *")).map(|start| format!("{start} "));
        let folder = wide.scope.strip_suffix("/**").map(|start| format!("{start}/"));
        let is_a_line = self.scope.contains(['|', ';', '&', '<', '>', '$', '`', '\n']);
        wide.is_whole_tool() || (!is_a_line && command.or(folder).is_some_and(|start| self.scope.starts_with(&start)))
    }

    /// A scope of `Edit` is about every tool that edits.
    pub fn grants_tool(self, tool: &str) -> bool {
        is_among(self.tool, &[tool]) || (is_among(self.tool, &["Edit"]) && is_among(tool, &EDITING_TOOLS))
    }

    /// A file that may not be read may not be searched or edited either.
    pub fn restricts_tool(self, tool: &str) -> bool {
        let takes_path = !self.is_whole_tool() && Takes::of(tool) == Some(Takes::Path);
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
            Subject::Command { command, line, is_plain } => CommandPattern::new(self.scope)
                .is_ok_and(|pattern| pattern.is_exactly(line) || (*is_plain && pattern.surely_covers(command))),
            Subject::Files(files) => {
                PathPattern::new(self.scope, grammar).is_ok_and(|pattern| pattern.surely_covers(files))
            }
            Subject::Name(name) => self.has_name(name),
        }
    }

    /// For a rule that restricts: the part could be inside the scope.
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
                CommandPattern::new(self.scope).ok().is_none_or(|pattern| pattern.may_cover(command, line))
            }
            Subject::Files(files) => {
                PathPattern::new(self.scope, grammar).ok().is_none_or(|pattern| pattern.may_cover(files))
            }
            Subject::Name(name) => self.check(grammar).is_err() || self.has_name(name),
        }
    }

    fn has_name(self, name: &str) -> bool {
        let names = self.scope.strip_prefix("domain:").unwrap_or(self.scope).to_lowercase();
        names.split(',').any(|pattern| wildcard::matches(pattern.trim(), &name.to_lowercase()))
    }
}
