//! A tree's tasks: the rows of `status`, with filters and buttons.

use maud::{Markup, html};
use subagents::backlog::{TaskState, TaskStatus};

use crate::{
    commands::ui::{
        address::{Address, Choices, Listing},
        parts::{
            buttons::{Action, Button},
            steering::{self, Choice},
            tasks::{self, CLOSED, Desk, can_retry, is_attempt},
            texts,
        },
    },
    html::words::INTERRUPTED,
    terminal::text::{brief, gist},
};

const TASKS_ON_A_PAGE: usize = 100;

/// What most needs a person comes first.
const STATES: [TaskState; 8] = [
    TaskState::Asking,
    TaskState::Ready,
    TaskState::Red,
    TaskState::Failed,
    TaskState::Empty,
    TaskState::Working,
    TaskState::Waiting,
    TaskState::Merged,
];

pub fn show(desk: &Desk<'_>, choices: &Choices) -> Markup {
    let chosen = choices.state.as_deref();
    let listed: Vec<&TaskStatus> =
        desk.tasks.iter().filter(|task| chosen.is_none_or(|state| state == desk.filter_of(task))).collect();
    let page = steering::page_of(&listed, choices.page(), TASKS_ON_A_PAGE);
    html! {
        (steering::filters(&filters(desk, chosen)))
        table #tasks .rows {
            thead { tr {
                th { "Task" } th { "State" } th { "Check" } th .number { "Lines" } th { "Merges" }
                th .number { "Refused" } th .number { "Time" } th .number { "Cost" } th {}
            } }
            tbody #rows data-steady { @for task in page.items { (row(desk, task, chosen)) } }
        }
        @if listed.is_empty() { p #none .empty { "No task is here." } }
        (steering::pager(&tasks_in(desk, chosen), page.number, page.count))
    }
}

/// The buttons for all tasks at once. Of several attempts at a task, a person picks one.
pub fn buttons(desk: &Desk<'_>) -> Vec<Button> {
    let mut buttons = Vec::new();
    if desk.tasks.iter().any(can_retry) {
        buttons.push(Button::new(Action::Retry, desk.root.id, "Retry what did not complete"));
    }
    let ready: Vec<&TaskStatus> = desk.tasks.iter().filter(|task| desk.can_merge(task) && !is_attempt(task)).collect();
    if !ready.is_empty() {
        let names: Vec<&str> = ready.iter().map(|task| task.name.as_str()).collect();
        let count = texts::counted(ready.len(), "ready task");
        let question = format!("Merge {count}? {}", brief(&names.join(", "), 600));
        buttons.push(Button::merge(desk.root.id, &ready, format!("Merge {count}")).asking(question).primary());
    }
    buttons
}

fn tasks_in(desk: &Desk<'_>, state: Option<&str>) -> Address {
    Address::tree(desk.root.id).with(|choices| {
        choices.list = Some(Listing::Tasks);
        choices.state = state.map(String::from);
    })
}

fn filters(desk: &Desk<'_>, chosen: Option<&str>) -> Vec<Choice> {
    let filter = |state: Option<&str>, count: usize| Choice {
        words: state.unwrap_or("all").into(),
        count: Some(count),
        address: tasks_in(desk, state),
        is_chosen: state == chosen,
    };
    let mut filters = vec![filter(None, desk.tasks.len())];
    for state in [INTERRUPTED.into()].into_iter().chain(STATES.map(|state| state.to_string())).chain([CLOSED.into()]) {
        let count = desk.tasks.iter().filter(|task| desk.filter_of(task) == state).count();
        if count > 0 || chosen == Some(&state) {
            filters.push(filter(Some(&state), count));
        }
    }
    filters
}

fn row(desk: &Desk<'_>, task: &TaskStatus, filter: Option<&str>) -> Markup {
    let address = tasks::address(task).with(|choices| choices.state = filter.map(String::from));
    html! {
        tr #(task.id) data-item tabindex="-1" {
            td .main {
                a href=(address) { (brief(&task.name, 200)) }
                @if is_attempt(task) {
                    @if let Some(via) = tasks::via(task) { " " span .label { (via) } }
                    " " a .minor href=(Address::attempts(task.id)) { "Compare attempts" }
                }
                @if !task.after.is_empty() { " " small { "after " (brief(&task.after.join(", "), 80)) } }
                @if let Some(title) = tasks::title(task) { small .title { (title) } }
                @if let Some(error) = &task.error { small .failed.reason { (gist(error, 300)) } }
            }
            td { (desk.state(task)) }
            td .whole { (tasks::check(task.check.as_ref())) }
            td .number { (tasks::lines(task)) }
            td .whole { (tasks::merges(task)) }
            td .number { @if task.refused > 0 { span .cancelled data-unit=" refused" { (task.refused) } } }
            td .number.quiet { (desk.time(task)) }
            td .number.quiet { (tasks::cost(task)) }
            td .actions { @if let Some(button) = desk.next_step(task) { (button) } }
        }
    }
}
