//! A patch from git as a review page: a card for each file, with both line numbers.

use maud::{Markup, html};

use crate::terminal::{
    hints,
    text::{first_bytes, safe},
};

const MAX_LINES: usize = 5000;
const MAX_LINE_BYTES: usize = 2000;
const STARTS_OF_NOTES: [&str; 5] = ["new ", "deleted ", "rename from ", "GIT binary", "Binary "];

#[derive(Default)]
struct File<'a> {
    name: &'a str,
    /// The lines of git's header that say that the file is new, deleted, renamed or binary.
    notes: Vec<&'a str>,
    lines: Vec<Line<'a>>,
}

/// Each kind is a class in the style sheet.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum LineKind {
    Added,
    Removed,
    Same,
    /// The head of a hunk, or a remark of git's within it.
    Hunk,
}

struct Line<'a> {
    kind: LineKind,
    /// The line's numbers before and after the change.
    old: Option<usize>,
    new: Option<usize>,
    text: &'a str,
}

pub fn show(patch: &str) -> Markup {
    html! {
        @if patch.is_empty() { p .quiet { "It has changed nothing." } }
        @for file in files(patch) {
            @let count = |kind| file.lines.iter().filter(|line| line.kind == kind).count();
            details .card.diff open {
                summary {
                    b { (safe(file.name)) } " " span .completed { "+" (count(LineKind::Added)) } " " span .failed { "−" (count(LineKind::Removed)) }
                    " " span .quiet { (safe(&file.notes.join(", "))) }
                }
                table { tbody {
                    @for Line { kind, old, new, text } in &file.lines {
                        tr .(kind) {
                            td { @if let Some(old) = old { (old) } } td { @if let Some(new) = new { (new) } }
                            td { (safe(first_bytes(text, MAX_LINE_BYTES))) @if text.len() > MAX_LINE_BYTES { span .quiet { " … cut" } } }
                        }
                    }
                } }
            }
        }
        @if patch.lines().nth(MAX_LINES).is_some() {
            p .failed { "Only the first " (MAX_LINES) " lines are shown. " code { (hints::program()) " diff ID" } " has all." }
        }
    }
}

fn files(patch: &str) -> Vec<File<'_>> {
    let mut files = Vec::<File<'_>>::new();
    let mut old = 0;
    let mut new = 0;
    for text in patch.lines().take(MAX_LINES) {
        if let Some(paths) = text.strip_prefix("diff --git ") {
            files.push(File { name: paths.rsplit_once(" b/").map_or(paths, |(_, name)| name), ..File::default() });
            continue;
        }
        let Some(file) = files.last_mut() else { continue };
        if text.starts_with("@@ ") {
            // A hunk's head reads `@@ -OLD,COUNT +NEW,COUNT @@`.
            let mut ranges = text.split(' ').skip(1);
            old = ranges.next().and_then(first_line_of).unwrap_or(0);
            new = ranges.next().and_then(first_line_of).unwrap_or(0);
            file.lines.push(Line { kind: LineKind::Hunk, old: None, new: None, text });
        } else if !file.lines.is_empty() {
            let line = match text.as_bytes().first() {
                Some(b'+') => Line { kind: LineKind::Added, old: None, new: Some(new), text },
                Some(b'-') => Line { kind: LineKind::Removed, old: Some(old), new: None, text },
                Some(b'\\') => Line { kind: LineKind::Hunk, old: None, new: None, text },
                _ => Line { kind: LineKind::Same, old: Some(old), new: Some(new), text },
            };
            if line.old.is_some() {
                old += 1;
            }
            if line.new.is_some() {
                new += 1;
            }
            file.lines.push(line);
        } else if STARTS_OF_NOTES.iter().any(|start| text.starts_with(start)) {
            file.notes.push(text);
        }
    }
    files
}

/// Reads 12 from a range such as `-12,7` or `+12`.
fn first_line_of(range: &str) -> Option<usize> {
    let unsigned = range.get(1..)?;
    unsigned.split(',').next()?.parse().ok()
}
