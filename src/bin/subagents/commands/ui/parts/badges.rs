//! How a tree stands, and its labels.

use maud::{Markup, html};
use subagents::{Labels, observe::Overview};

use crate::{
    html::parts::status,
    setup::kept_flags::{KeptFlags, TaskMode},
    terminal::text::brief,
};

/// Labels that begin so are the product's own.
const OWN_LABEL_PREFIX: &str = "subagents.";

pub fn tree_status(tree: &Overview) -> Markup {
    html! {
        @if tree.root.is_abandoned() {
            span .status.interrupted { "no process" }
        } @else {
            (status(tree.status, tree.reason))
        }
    }
}

/// Whoever carries on a root that was run with `--merge` also merges, with no click.
pub fn merges_by_itself(tree: &Overview) -> Markup {
    html! {
        @if KeptFlags::in_labels(&tree.labels).tasks == Some(TaskMode::Merge) {
            span .cancelled { "each task is merged as soon as it passes" }
        }
    }
}

pub fn labels(labels: &Labels) -> Markup {
    html! {
        @for (key, value) in labels.iter() {
            @if !key.starts_with(OWN_LABEL_PREFIX) { span .label { (brief(key, 60)) "=" (brief(value, 60)) } " " }
        }
    }
}
