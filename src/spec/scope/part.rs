//! Taking one call of a tool apart into the things that rules are about.

use super::{
    files::{Extent, Files, Folders},
    shell::{Invocation, parse_line},
    tool_kinds::ScopeKind,
    touched::Touched,
};

/// One thing that a call does, such as one command of a pipeline, or writing the files that a line names.
pub(in crate::spec) struct Part<'a> {
    /// The names that the part's tool goes by.
    pub tools: &'a [&'a str],
    pub(super) subject: Subject<'a>,
    /// An incidental part is a file or a script that a command names. Only a rule with a scope applies to it, and it
    /// needs no grant.
    pub is_incidental: bool,
}

pub(super) enum Subject<'a> {
    /// The call could be about anything.
    Unknown,
    Command {
        command: Invocation,
        /// The whole line that the command is a part of.
        line: &'a str,
        /// Whether that line is [plain](super::shell::Script::is_plain).
        is_plain: bool,
    },
    Files(Files<'a>),
    /// A host, or another name.
    Name(String),
}

/// There is at least one part that is not incidental.
pub(in crate::spec) fn parts_of<'a>(
    tools: &'a [&'a str],
    subject: Option<&'a str>,
    folders: &'a Folders,
) -> Vec<Part<'a>> {
    let kind = tools.iter().find_map(|tool| ScopeKind::of(tool));
    let subject = match (kind, subject) {
        (Some(ScopeKind::Command), Some(line)) => return parts_of_line(tools, line, folders),
        (Some(ScopeKind::Path), Some(path)) => {
            let mut files = Files::new(folders);
            let is_edit = tools.iter().any(|tool| ["Edit", "Write"].contains(tool));
            let extent = if is_edit { Extent::WithContents } else { Extent::Itself };
            let is_known = files.add_path(&folders.working, path, extent);
            files.has_unknown = !is_known;
            Subject::Files(files)
        }
        (Some(ScopeKind::Url), Some(url)) => host_of(url).map_or(Subject::Unknown, Subject::Name),
        (Some(ScopeKind::Name), Some(name)) => Subject::Name(name.into()),
        _ => Subject::Unknown,
    };
    vec![Part { tools, subject, is_incidental: false }]
}

fn parts_of_line<'a>(tools: &'a [&'a str], line: &'a str, folders: &'a Folders) -> Vec<Part<'a>> {
    let Ok(mut script) = parse_line(line) else {
        let any_command = Part { tools, subject: Subject::Unknown, is_incidental: false };
        let any_file = Part { tools: &["Edit"], subject: Subject::Unknown, is_incidental: true };
        return vec![any_command, any_file];
    };
    let touched = Touched::by(&script, folders);
    let mut parts = vec![
        Part { tools: &["Read"], subject: Subject::Files(touched.read), is_incidental: true },
        Part { tools: &["Edit"], subject: Subject::Files(touched.written), is_incidental: true },
    ];
    if script.invocations.is_empty() {
        script.invocations.push(Invocation::default());
    }
    for command in script.invocations {
        let is_incidental = command.is_nested;
        let subject = Subject::Command { command, line, is_plain: script.is_plain };
        parts.push(Part { tools, subject, is_incidental });
    }
    parts
}

/// Gives `None` unless the URL is so plain that every client reads the same host in it.
fn host_of(url: &str) -> Option<String> {
    let (_scheme, rest) = url.split_once("://")?;
    let authority = rest.split(['/', '?', '#']).next()?;
    let (host, port) = authority.split_once(':').unwrap_or((authority, ""));
    let is_name = host.chars().all(|character| character.is_ascii_alphanumeric() || "-.".contains(character));
    let is_port = port.chars().all(|character| character.is_ascii_digit());
    if host.is_empty() || !is_name || !is_port {
        return None;
    }
    Some(host.trim_end_matches('.').into())
}
