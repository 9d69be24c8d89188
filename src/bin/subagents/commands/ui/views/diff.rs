//! An agent's change: a list of all its files, and one page of their patches.

use std::sync::Arc;

use maud::{Markup, html};
use subagents::{AgentId, backlog::TaskStatus, observe::FileChange};

use super::reader::Reader;
use crate::{
    commands::ui::{
        address::{Address, Choices, Tab},
        background::Reading,
        parts::{patch, steering, texts},
    },
    terminal::text::safe,
};

const LINES_ON_A_PAGE: usize = 3000;
const LINES_OF_A_FILE_AMONG_OTHERS: usize = 1000;
const LINES_OF_A_FILE_ALONE: usize = 20_000;
/// A file's heading counts for this many lines, so that a page has at most 200 files.
const LINES_FOR_A_HEADING: usize = 15;
const MAX_LISTED_FILES: usize = 1000;

/// Colouring code is slow, so a diff is rendered only when it has changed.
#[derive(Default)]
pub struct DiffView {
    rendered: Option<Rendered>,
    /// The commit of the task when its diff was last read.
    head: Option<String>,
}

struct Rendered {
    files: Arc<Vec<FileChange>>,
    html: Markup,
}

impl DiffView {
    /// `task` is the agent as a task. The Merge button beside the diff has its commit, so the diff must not be older.
    pub async fn show(
        &mut self,
        reader: &mut Reader,
        id: AgentId,
        task: Option<&TaskStatus>,
        choices: &Choices,
    ) -> Markup {
        let head = task.and_then(|task| task.head.clone());
        let reading = if head == self.head { reader.changes.latest(id).await } else { reader.changes.fresh(id).await };
        self.head = head;
        let Reading::Read(files) = reading else { return texts::in_place_of(&reading) };
        if let Some(rendered) = &self.rendered
            && Arc::ptr_eq(&rendered.files, &files)
        {
            return rendered.html.clone();
        }
        let html = tokio::task::block_in_place(|| render(id, &files, choices));
        self.rendered = Some(Rendered { files, html: html.clone() });
        html
    }
}

fn render(id: AgentId, files: &[FileChange], choices: &Choices) -> Markup {
    if files.is_empty() {
        return html! { p .empty { "It has changed nothing." } };
    }
    let address = Address::agent(id, Tab::Diff);
    if let Some(file) = files.iter().find(|file| choices.file.as_ref() == Some(&file.path)) {
        return html! {
            p #all-files { a href=(address) { "All " (texts::counted(files.len(), "file")) } }
            (patch::card(id, file, LINES_OF_A_FILE_ALONE, None))
        };
    }

    let pages = pages_of(files);
    let number = choices.page().min(pages.len());
    html! {
        @if files.len() > 1 { (index(id, files, &pages)) }
        @for file in pages[number - 1] {
            @let alone = address.with(|choices| choices.file = Some(file.path.clone()));
            (patch::card(id, file, LINES_OF_A_FILE_AMONG_OTHERS, Some(&alone)))
        }
        (steering::pager(&address, number, pages.len()))
    }
}

fn pages_of(mut files: &[FileChange]) -> Vec<&[FileChange]> {
    let mut pages = Vec::new();
    while !files.is_empty() {
        let mut lines = 0;
        let fits = |file: &&FileChange| {
            lines += LINES_FOR_A_HEADING + patch::line_count(file).min(LINES_OF_A_FILE_AMONG_OTHERS);
            lines <= LINES_ON_A_PAGE
        };
        let (page, rest) = files.split_at(files.iter().take_while(fits).count().max(1));
        pages.push(page);
        files = rest;
    }
    pages
}

fn index(id: AgentId, files: &[FileChange], pages: &[&[FileChange]]) -> Markup {
    const MOST_UNFOLDED: usize = 12;
    let added = files.iter().map(|file| file.lines_added).sum();
    let removed = files.iter().map(|file| file.lines_removed).sum();
    let numbered = (1..).zip(pages).flat_map(|(number, page)| page.iter().map(move |file| (number, file)));
    html! {
        details #{ "index-" (id) } .index open[files.len() <= MOST_UNFOLDED] {
            summary {
                b { (texts::counted(files.len(), "file")) } " " (texts::line_counts(added, removed))
                @if pages.len() > 1 { span .quiet { " on " (pages.len()) " pages" } }
            }
            ul {
                @for (number, file) in numbered.take(MAX_LISTED_FILES) {
                    @let page = Address::agent(id, Tab::Diff).with(|choices| choices.page = (number > 1).then_some(number));
                    li {
                        a href={ (page) "#" (patch::anchor(id, file)) } { (safe(&file.path)) }
                        @if file.is_binary { small { "binary" } }
                        @else { (texts::line_counts(file.lines_added, file.lines_removed)) }
                    }
                }
                @if files.len() > MAX_LISTED_FILES { li .quiet { "and " (files.len() - MAX_LISTED_FILES) " more" } }
            }
        }
    }
}
