//! The list of roots, the latest to change first.

use std::cmp::Reverse;

use maud::{Markup, html};
use subagents::{
    Labels, Result,
    observe::{Observer, Overview},
};

use super::content::Content;
use crate::{
    html::parts::{clock, counts, status},
    setup::kept_flags,
    terminal::{
        describe,
        text::{brief, safe},
    },
};

const MAX_SHOWN: usize = 200;

pub async fn list(observer: &Observer, search: &str) -> Result<Content> {
    let mut trees = Vec::new();
    let mut errors = Vec::new();
    for tree in observer.overviews().await? {
        match tree {
            Ok(tree) if matches_search(&tree, search) => trees.push(tree),
            Ok(_) => {}
            Err(error) => errors.push(error),
        }
    }
    trees.sort_by_key(|tree| Reverse(tree.root.updated));
    let body = html! {
        h1 { "Roots" }
        form #search role="search" action="." {
            input type="search" name="q" value=(search) placeholder="A name, or a label such as user=ada" aria-label="Search roots";
            button { "Search" }
        }
        @for error in errors { p .failed { (safe(&error.to_string())) } }
        @if trees.is_empty() {
            p .quiet { @if search.trim().is_empty() { "There is none yet. `subagents run` makes one." } @else { "None matches." } }
        } @else {
            table .roots {
                thead { tr { th { "Root" } th { "Status" } th { "Agents" } th .number { "Used" } th .number { "Changed" } } }
                tbody { @for tree in trees.iter().take(MAX_SHOWN) { (row(tree)) } }
            }
        }
        @if trees.len() > MAX_SHOWN { p .quiet { (trees.len() - MAX_SHOWN) " more are not shown; search to find one." } }
    };
    Ok(Content { title: "Roots".into(), body })
}

fn matches_search(tree: &Overview, search: &str) -> bool {
    let labels: String = tree.labels.iter().map(|(key, value)| format!(" {key}={value}")).collect();
    let text = format!("{}{labels}", tree.root.name).to_lowercase();
    search.to_lowercase().split_whitespace().all(|word| text.contains(word))
}

fn row(tree: &Overview) -> Markup {
    html! {
        tr #(tree.root.id) {
            td { a href={ "tree/" (tree.root.id) } { (describe::root_name(&tree.root.name)) } " " (labels(&tree.labels)) }
            td { (status(tree.status, tree.reason)) }
            td { (counts(&tree.statuses)) @if tree.open_asks > 0 { span .status.asking { (tree.open_asks) " to answer" } } }
            td .number { (describe::usage(tree.usage)) }
            td .number.quiet { (clock(tree.root.updated)) }
        }
    }
}

pub fn labels(labels: &Labels) -> Markup {
    html! {
        @for (key, value) in labels.iter() {
            @if key != kept_flags::LABEL { span .label { (brief(key, 60)) "=" (brief(value, 60)) } " " }
        }
    }
}
