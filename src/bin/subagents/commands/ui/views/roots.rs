//! The list of roots. The newest is first, so no row changes its place as its tree works.

use maud::{Markup, html};
use subagents::{Result, observe::Overview};

use super::{content::Content, search};
use crate::{
    commands::ui::{
        address::{Address, Choices},
        app::App,
        background::TreeCommands,
        parts::{
            badges,
            buttons::{Action, Button},
            steering::{self, Choice},
        },
    },
    html::{
        parts::{clock, counts},
        words::INTERRUPTED,
    },
    terminal::{describe, text::safe},
};

const ROOTS_ON_A_PAGE: usize = 100;

pub async fn show(app: &App, choices: &Choices) -> Result<Content> {
    let mut trees = Vec::new();
    let mut errors = Vec::new();
    for tree in app.observer.overviews().await?.into_iter().rev() {
        match tree {
            Ok(tree) => trees.push(tree),
            Err(error) => errors.push(error),
        }
    }
    let words = choices.search.as_deref().unwrap_or_default().trim();
    let filters = filters(&trees, words);
    search::keep_matches(&app.observer, &mut trees, words).await?;
    let page = steering::page_of(&trees, choices.page(), ROOTS_ON_A_PAGE);

    let body = html! {
        div #heading .heading {
            h1 { "Roots" }
            form #search role="search" action="." {
                input type="search" name="q" value=(words) data-key="/" aria-label="Search roots"
                    placeholder="Name, id, status or team=web";
                button { "Search" }
            }
        }
        (steering::filters(&filters))
        @for error in errors { p .failed { (safe(&error.to_string())) } }
        table #roots .rows {
            thead { tr { th { "Root" } th { "Status" } th { "Agents" } th .number { "Used" } th .number { "Changed" } th {} } }
            tbody #rows data-steady { @for tree in page.items { (row(tree, &app.commands.of(&tree.root))) } }
        }
        @if trees.is_empty() {
            p #none .empty {
                @if words.is_empty() { "There is no root yet. " code { "subagents run" } " makes one." }
                @else { "No root matches." }
            }
        }
        (steering::pager(&searching(words), page.number, page.count))
    };
    Ok(Content { title: "Roots".into(), body })
}

fn searching(words: &str) -> Address {
    Address::roots().with(|choices| choices.search = (!words.is_empty()).then(|| words.into()))
}

/// Each filter is a search for one word.
fn filters(trees: &[Overview], search: &str) -> Vec<Choice> {
    let filter = |word: &str| Choice {
        words: if word.is_empty() { "all".into() } else { word.into() },
        count: Some(trees.iter().filter(|tree| search::fits(tree, word)).count()),
        address: searching(word),
        is_chosen: word == search,
    };
    ["", search::ASKING, "running", INTERRUPTED, "failed", "completed"].map(filter).into()
}

fn row(tree: &Overview, commands: &TreeCommands) -> Markup {
    let root = &tree.root;
    html! {
        tr #(root.id) data-item tabindex="-1" {
            td .main {
                a href=(Address::tree(root.id)) { (describe::root_name(&root.name)) } " " (badges::labels(&tree.labels))
                @if let Some(failure) = &commands.run_failure { small .failed.reason { (safe(&failure.why)) } }
            }
            td { (badges::tree_status(tree)) }
            td {
                (counts(&tree.statuses, root.is_abandoned()))
                @if tree.open_asks > 0 { span .status.asking { (tree.open_asks) " to answer" } }
            }
            td .number { (describe::usage(tree.usage)) }
            td .number.quiet { (clock(root.updated)) }
            td .actions {
                @if root.is_abandoned() && commands.under_way.is_empty() { (Button::new(Action::Resume, root.id, "Resume")) }
            }
        }
    }
}
