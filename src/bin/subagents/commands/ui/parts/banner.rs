//! What every view of a tree says first: that nothing runs it, or that a button's command has failed.

use maud::{Markup, html};
use subagents::store::RootEntry;

use super::{
    badges::is_abandoned,
    buttons::{Action, Button},
    texts,
};
use crate::{
    commands::ui::background::{Purpose, TreeCommands},
    terminal::describe,
};

pub fn of_tree(root: &RootEntry, commands: &TreeCommands) -> Markup {
    html! {
        @if is_abandoned(root) && commands.under_way.is_empty() {
            div #{ "abandoned-" (root.id) } .banner role="alert" {
                p { b { "No process runs " (describe::root_name(&root.name)) "." } " Nothing in it moves until it is resumed." }
                (Button::new(Action::Resume, root.id, "Resume").primary())
            }
        }
        @if let Some(problem) = &commands.problem {
            div #{ "problem-" (root.id) } .banner role="alert" {
                div {
                    b { @if problem.purpose == Purpose::Run { "It could not be run." } @else { "Not all was merged." } }
                    (texts::block(&problem.why))
                }
                (Button::new(Action::Dismiss, root.id, "Dismiss"))
            }
        }
    }
}
