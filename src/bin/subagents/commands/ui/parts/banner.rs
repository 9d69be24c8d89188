//! What every view of a tree says first: that nothing runs it, or that a button's command has failed.

use maud::{Markup, html};
use subagents::{backlog::TaskState, store::RootEntry};

use super::{
    buttons::{Action, Button},
    tasks::Desk,
    texts,
};
use crate::{
    commands::ui::background::TreeCommands,
    terminal::{describe, tasks::is_set_aside, text::brief},
};

pub fn of_tree(root: &RootEntry, commands: &TreeCommands) -> Markup {
    html! {
        @if root.is_abandoned() && commands.under_way.is_empty() {
            div #{ "abandoned-" (root.id) } .banner role="alert" {
                p { b { "No process runs " (describe::root_name(&root.name)) "." } " Nothing in it moves until it is resumed." }
                (Button::new(Action::Resume, root.id, "Resume").primary())
            }
        }
        @if let Some(failure) = &commands.run_failure { (problem("not-run", root, "It could not be run.", &failure.why)) }
    }
}

/// It also has why a merge has left tasks out, for as long as those are still out.
pub fn of_desk(desk: &Desk<'_>) -> Markup {
    let mut reasons = Vec::new();
    for left_out in &desk.commands.left_out {
        if let Some(task) = desk.task(left_out.id)
            && task.state != TaskState::Merged
            && !is_set_aside(task)
        {
            reasons.push(format!("{}: {}", brief(&task.name, 100), left_out.why));
        }
    }
    html! {
        (of_tree(desk.root, desk.commands))
        @if !reasons.is_empty() { (problem("left-out", desk.root, "Not all was merged.", &reasons.join("\n"))) }
    }
}

fn problem(kind: &str, root: &RootEntry, heading: &str, why: &str) -> Markup {
    html! {
        div #{ (kind) "-" (root.id) } .banner role="alert" {
            div { b { (heading) } (texts::block(why)) }
            (Button::new(Action::Dismiss, root.id, "Dismiss"))
        }
    }
}
