//! Taking one call of a tool apart into the things that rules are about.

use super::{
    Takes,
    files::{Files, Folders},
    shell::{Invocation, Script},
    touched::Touched,
};

pub(in crate::spec) struct Part<'a> {
    /// The names that its tool goes by.
    pub tools: &'a [&'a str],
    pub(super) subject: Subject<'a>,
    /// It is a file or a script that a command names. Only a rule with a scope applies to it, and it needs no grant.
    pub is_incidental: bool,
}

pub(super) enum Subject<'a> {
    /// It could be anything.
    Unknown,
    Command {
        command: Invocation,
        /// The whole line that it is a part of, and whether that is [plain](Script::is_plain).
        line: &'a str,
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
    let subject = match (tools.iter().find_map(|tool| Takes::of(tool)), subject) {
        (Some(Takes::Command), Some(line)) => return parts_of_line(tools, line, folders),
        (Some(Takes::Path), Some(path)) => {
            let mut files = Files::new(folders);
            let is_edit = tools.iter().any(|tool| ["Edit", "Write"].contains(tool));
            files.has_unknown = !files.add_path(&folders.working, path, is_edit);
            Subject::Files(files)
        }
        (Some(Takes::Url), Some(url)) => host_of(url).map_or(Subject::Unknown, Subject::Name),
        (Some(Takes::Name), Some(name)) => Subject::Name(name.into()),
        _ => Subject::Unknown,
    };
    vec![Part { tools, subject, is_incidental: false }]
}

fn parts_of_line<'a>(tools: &'a [&'a str], line: &'a str, folders: &'a Folders) -> Vec<Part<'a>> {
    let Some(mut script) = Script::parse(line) else {
        let any_file = Part { tools: &["Edit"], subject: Subject::Unknown, is_incidental: true };
        return vec![Part { tools, subject: Subject::Unknown, is_incidental: false }, any_file];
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

/// `None` unless the URL is so plain that every client reads the same host in it.
fn host_of(url: &str) -> Option<String> {
    let authority = url.split_once("://")?.1.split(['/', '?', '#']).next()?;
    let (host, port) = authority.split_once(':').unwrap_or((authority, ""));
    let is_name = host.chars().all(|character| character.is_ascii_alphanumeric() || "-.".contains(character));
    let is_port = port.chars().all(|character| character.is_ascii_digit());
    (is_name && is_port && !host.is_empty()).then(|| host.trim_end_matches('.').into())
}
