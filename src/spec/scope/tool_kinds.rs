//! Which tools take a scope, and what kind of thing each scope is matched against.

pub(super) const EDITING_TOOLS: [&str; 4] = ["Edit", "Write", "MultiEdit", "NotebookEdit"];
const READING_TOOLS: [&str; 4] = ["Read", "Grep", "Glob", "LS"];
/// The scope of these tools is a name, or a list of names.
const NAMING_TOOLS: [&str; 5] = ["Agent", "Task", "Skill", "SlashCommand", "WebSearch"];

/// What a tool's scope is matched against.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ScopeKind {
    Command,
    Path,
    Url,
    Name,
}

impl ScopeKind {
    /// Gives `None` for a tool that takes no scope.
    pub fn of(tool: &str) -> Option<Self> {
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

pub(super) fn is_among(tool: &str, tools: &[&str]) -> bool {
    tools.iter().any(|other| other.eq_ignore_ascii_case(tool))
}
