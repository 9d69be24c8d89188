//! A patch from git as a review page: a card for each file, with both line numbers.

use maud::{Markup, html};

use crate::terminal::{hints, output::safe};

const MOST_LINES: usize = 5000;
const LINE_BYTES: usize = 2000;

#[derive(Default)]
struct File<'a> {
    name: &'a str,
    /// Such as that it is new, renamed or binary.
    notes: Vec<&'a str>,
    lines: Vec<Line<'a>>,
}

struct Line<'a> {
    class: &'static str,
    old: Option<usize>,
    new: Option<usize>,
    text: &'a str,
}

pub fn show(patch: &str) -> Markup {
    html! {
        @if patch.is_empty() { p .quiet { "It has changed nothing." } }
        @for file in files(patch) {
            @let count = |class| file.lines.iter().filter(|line| line.class == class).count();
            details .card.diff open {
                summary {
                    b { (safe(file.name)) } " " span .completed { "+" (count("added")) } " " span .failed { "−" (count("removed")) }
                    " " span .quiet { (safe(&file.notes.join(", "))) }
                }
                table { tbody {
                    @for Line { class, old, new, text } in &file.lines {
                        tr .(class) {
                            td { @if let Some(old) = old { (old) } } td { @if let Some(new) = new { (new) } }
                            td { (safe(&text[..text.floor_char_boundary(LINE_BYTES)])) @if text.len() > LINE_BYTES { span .quiet { " … cut" } } }
                        }
                    }
                } }
            }
        }
        @if patch.lines().nth(MOST_LINES).is_some() {
            p .failed { "Only the first " (MOST_LINES) " lines are shown. " code { (hints::program()) " diff ID" } " has all." }
        }
    }
}

fn files(patch: &str) -> Vec<File<'_>> {
    let mut files = Vec::<File<'_>>::new();
    let mut old = 0;
    let mut new = 0;
    for text in patch.lines().take(MOST_LINES) {
        if let Some(paths) = text.strip_prefix("diff --git ") {
            files.push(File { name: paths.rsplit_once(" b/").map_or(paths, |(_, name)| name), ..File::default() });
            continue;
        }
        let Some(file) = files.last_mut() else { continue };
        if text.starts_with("@@ ") {
            let start = |word: usize| text.split(' ').nth(word)?.get(1..)?.split(',').next()?.parse().ok();
            (old, new) = (start(1).unwrap_or(0), start(2).unwrap_or(0));
            file.lines.push(Line { class: "hunk", old: None, new: None, text });
        } else if !file.lines.is_empty() {
            let (class, in_old, in_new) = match text.as_bytes().first() {
                Some(b'+') => ("added", false, true),
                Some(b'-') => ("removed", true, false),
                Some(b'\\') => ("hunk", false, false),
                _ => ("same", true, true),
            };
            file.lines.push(Line { class, old: in_old.then_some(old), new: in_new.then_some(new), text });
            (old, new) = (old + usize::from(in_old), new + usize::from(in_new));
        } else if ["new ", "deleted ", "rename from ", "GIT binary", "Binary "]
            .iter()
            .any(|start| text.starts_with(start))
        {
            file.notes.push(text);
        }
    }
    files
}
