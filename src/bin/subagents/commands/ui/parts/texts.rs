//! Agents' texts, and numbers with their nouns.

use maud::{Markup, html};
use subagents::Workspace;

use crate::{
    commands::ui::background::Reading,
    terminal::text::{first_bytes, safe},
};

const MAX_BLOCK_BYTES: usize = 100_000;

/// A text with its own lines.
pub fn block(text: &str) -> Markup {
    html! {
        pre { (safe(first_bytes(text, MAX_BLOCK_BYTES).trim_end())) }
        @if text.len() > MAX_BLOCK_BYTES {
            small { "This is the first " (MAX_BLOCK_BYTES / 1000) " kB of " (text.len() / 1000) " kB." }
        }
    }
}

/// "1 file" or "2 files".
pub fn counted(count: usize, noun: &str) -> String {
    if count == 1 { format!("1 {noun}") } else { format!("{count} {noun}s") }
}

pub fn line_counts(added: u64, removed: u64) -> Markup {
    html! { span .lines { span .completed { "+" (added) } " " span .failed { "−" (removed) } } }
}

pub fn saved_work(workspace: &Workspace) -> String {
    match &workspace.problem {
        Some(problem) => format!("Not all of its work is saved: {problem}"),
        None => format!("Its work is saved, with {} changed", counted(workspace.files_changed, "file")),
    }
}

/// What stands in the place of something that has not been read.
pub fn in_place_of<T>(reading: &Reading<T>) -> Markup {
    html! {
        @if let Reading::Failed(why) = reading {
            p .empty.failed role="alert" { (safe(why)) }
        } @else {
            p .empty { "Asking git…" }
        }
    }
}
