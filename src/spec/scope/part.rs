//! Taking one call of a tool apart into the things that rules are about.

use std::path::PathBuf;

use super::{
    Takes,
    files::{Files, Folders},
    programs,
    shell::{Invocation, Script},
    word::Word,
};

/// Each `cd` of a line adds one.
const MAX_WORKING_FOLDERS: usize = 8;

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
        (Some(Takes::Command), Some(line)) => match Script::parse(line) {
            Some(script) if !script.invocations.is_empty() => return parts_of_script(tools, line, script, folders),
            _ => return vec![Part { tools, subject: Subject::Unknown, is_incidental: false }, unknown_file()],
        },
        (Some(Takes::Path), Some(path)) => match folders.locate(&folders.working, path) {
            Some(file) => Subject::Files(Files { folders, list: vec![file] }),
            None => Subject::Unknown,
        },
        (Some(Takes::Url), Some(url)) => host_of(url).map_or(Subject::Unknown, Subject::Name),
        (Some(Takes::Name), Some(name)) => Subject::Name(name.into()),
        _ => Subject::Unknown,
    };
    vec![Part { tools, subject, is_incidental: false }]
}

fn unknown_file() -> Part<'static> {
    Part { tools: &["Edit"], subject: Subject::Unknown, is_incidental: true }
}

fn parts_of_script<'a>(tools: &'a [&'a str], line: &'a str, script: Script, folders: &'a Folders) -> Vec<Part<'a>> {
    let mut read = Named::new(&["Read"], folders);
    let mut written = Named::new(&["Edit"], folders);
    let working = working_folders(&script, folders);
    for redirect in &script.redirects {
        let named = if redirect.writes { &mut written } else { &mut read };
        named.add(&redirect.file, &working, true);
    }
    for command in &script.invocations {
        let program = programs::unwrapped(&command.words);
        for word in program.iter().skip(1) {
            // What may not be read may not be written either, so this covers a copy's source.
            if programs::writes_files(program) {
                written.add(word, &working, true);
            } else if !programs::ignores_files(program) {
                read.add(word, &working, programs::reads_files(program));
            }
        }
    }

    let mut parts = vec![read.into_part(), written.into_part()];
    for command in script.invocations {
        let is_incidental = command.is_nested;
        let subject = Subject::Command { command, line, is_plain: script.is_plain };
        parts.push(Part { tools, subject, is_incidental });
    }
    parts
}

/// Where the line starts, and each folder that it may have changed to.
fn working_folders(script: &Script, folders: &Folders) -> Vec<PathBuf> {
    let mut working = vec![folders.working.clone()];
    for command in &script.invocations {
        let [program, .., target] = &command.words[..] else { continue };
        if ["cd", "pushd"].contains(&&*program.text) && working.len() < MAX_WORKING_FOLDERS {
            let reached = working.iter().filter_map(|from| folders.locate(from, &target.text));
            working.extend(reached.map(|folder| folder.real).collect::<Vec<PathBuf>>());
        }
    }
    working
}

/// The files that a line reads, or those that it writes.
struct Named<'a> {
    tools: &'static [&'static str],
    files: Files<'a>,
    has_unknown: bool,
}

impl<'a> Named<'a> {
    fn new(tools: &'static [&'static str], folders: &'a Folders) -> Self {
        Self { tools, files: Files { folders, list: Vec::new() }, has_unknown: false }
    }

    fn add(&mut self, word: &Word, working: &[PathBuf], is_surely_a_file: bool) {
        for from in working {
            match self.files.folders.expand(from, word) {
                Some(files) => self.files.list.extend(files),
                None => self.has_unknown |= is_surely_a_file,
            }
        }
    }

    fn into_part(self) -> Part<'a> {
        let subject = if self.has_unknown { Subject::Unknown } else { Subject::Files(self.files) };
        Part { tools: self.tools, subject, is_incidental: true }
    }
}

/// `None` unless the URL is so plain that every client reads the same host in it.
fn host_of(url: &str) -> Option<String> {
    let authority = url.split_once("://")?.1.split(['/', '?', '#']).next()?;
    let (host, port) = authority.split_once(':').unwrap_or((authority, ""));
    let is_name = host.chars().all(|character| character.is_ascii_alphanumeric() || "-.".contains(character));
    let is_port = port.chars().all(|character| character.is_ascii_digit());
    (is_name && is_port && !host.is_empty()).then(|| host.trim_end_matches('.').into())
}
