//! One file of a diff, as a card with both line numbers.

use maud::{Markup, html};
use sha2::{Digest, Sha256};
use subagents::{AgentId, observe::FileChange};

use super::{
    highlight,
    hunks::{self, Hunk, Line, LineKind},
    texts,
};
use crate::{
    commands::ui::address::Address,
    terminal::text::{first_bytes, safe},
};

const MAX_LINE_BYTES: usize = 2000;

const EXECUTABLE: u32 = 0o100_755;
const LINK: u32 = 0o120_000;
const SUBMODULE: u32 = 0o160_000;

pub fn line_count(file: &FileChange) -> usize {
    file.hunks.matches('\n').count()
}

/// The id of the file's card.
pub fn anchor(agent: AgentId, file: &FileChange) -> String {
    format!("file-{:.12x}", Sha256::digest(format!("{agent}{}", file.path)))
}

/// `whole` is where more of the file can be seen than `max_lines`, if it can be anywhere.
pub fn card(agent: AgentId, file: &FileChange, max_lines: usize, whole: Option<&Address>) -> Markup {
    let hunks = hunks::read(&file.hunks, max_lines);
    let marks_crlf = mixes_line_endings(&hunks);
    let hidden_lines = line_count(file).saturating_sub(max_lines);
    html! {
        details #(anchor(agent, file)) .file data-file=(file.path) open {
            summary data-item {
                b { (safe(&file.path)) }
                span .quiet { (notes(file, marks_crlf).join(", ")) }
                @if !file.is_binary { (texts::line_counts(file.lines_added, file.lines_removed)) }
            }
            @if !hunks.is_empty() {
                table { tbody { @for hunk in &hunks { (rows(&file.path, hunk, marks_crlf)) } } }
            } @else if file.lines_added + file.lines_removed > 0 {
                p .cut { "This file is too large to show. " code { "subagents diff" } " has it." }
            }
            @if hidden_lines > 0 {
                p .cut {
                    (texts::counted(hidden_lines, "more line")) " not shown. "
                    @if let Some(whole) = whole { a href=(whole) { "Show this file alone" } }
                    @else { code { "subagents diff" } " has them." }
                }
            }
        }
    }
}

fn mixes_line_endings(hunks: &[Hunk<'_>]) -> bool {
    let lines = || hunks.iter().flat_map(|hunk| &hunk.lines).filter(|line| line.kind != LineKind::Remark);
    lines().any(|line| line.ends_in_crlf) && lines().any(|line| !line.ends_in_crlf)
}

fn notes(file: &FileChange, marks_crlf: bool) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(old_path) = &file.renamed_from {
        notes.push(format!("renamed from {}", safe(old_path)));
    }
    match (file.old_mode, file.new_mode) {
        (None, Some(new)) => notes.push(format!("new {}", kind_of(new))),
        (Some(old), None) => notes.push(format!("deleted {}", kind_of(old))),
        (Some(old), Some(new)) if old != new => notes.push(format!("from {} to {}", kind_of(old), kind_of(new))),
        _ => {}
    }
    if file.is_binary {
        notes.push("binary".into());
    }
    if marks_crlf {
        notes.push("line endings differ".into());
    }
    notes
}

fn kind_of(mode: u32) -> &'static str {
    match mode {
        EXECUTABLE => "executable",
        LINK => "link",
        SUBMODULE => "submodule",
        _ => "file",
    }
}

fn rows(path: &str, hunk: &Hunk<'_>, marks_crlf: bool) -> Markup {
    // Each side of the change is code of its own.
    let side = |has: fn(&Line<'_>) -> bool| {
        let lines = hunk.lines.iter().filter(|line| has(line));
        let texts: Vec<String> = lines.map(|line| safe(first_bytes(line.text, MAX_LINE_BYTES))).collect();
        highlight::lines(path, &texts).into_iter()
    };
    let mut before = side(|line| line.old.is_some());
    let mut after = side(|line| line.new.is_some());
    html! {
        tr .hunk { td colspan="3" { (safe(hunk.head.trim_end())) } }
        @for line in &hunk.lines {
            @let old_code = line.old.and_then(|_| before.next());
            @let new_code = line.new.and_then(|_| after.next());
            @if let Some(code) = new_code.or(old_code) { (row(line, &code, marks_crlf)) }
            @else { tr .no-newline { td colspan="3" { (safe(line.text.trim())) } } }
        }
    }
}

fn row(line: &Line<'_>, code: &Markup, marks_crlf: bool) -> Markup {
    let mark = if line.text.len() > MAX_LINE_BYTES {
        Some("… cut")
    } else if marks_crlf && line.ends_in_crlf {
        Some("CRLF")
    } else {
        None
    };
    html! {
        tr .(line.kind) data-line=[line.new.or(line.old)] data-item[line.kind != LineKind::Same] tabindex="-1" {
            td .at { @if let Some(old) = line.old { (old) } }
            td .at { @if let Some(new) = line.new { (new) } }
            td .code data-mark=[mark] { (code) }
        }
    }
}
