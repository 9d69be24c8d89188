//! The facts of a task, as the cells of `status` have them, and what a person can do about it.

use std::time::Duration;

use maud::{Markup, html};
use subagents::{
    AgentId, Check, Status,
    backlog::{TaskState, TaskStatus},
    store::RootEntry,
};

use super::{
    buttons::{Action, Button},
    texts,
};
use crate::{
    commands::ui::{
        address::{Address, Tab},
        background::TreeCommands,
    },
    html::words::{self, INTERRUPTED},
    terminal::{describe, tasks::is_set_aside, text::brief},
};

pub const CLOSED: &str = "closed";

/// A tree's tasks, with all that decides how one of them is shown.
pub struct Desk<'a> {
    pub root: &'a RootEntry,
    pub commands: &'a TreeCommands,
    pub tasks: &'a [TaskStatus],
}

impl Desk<'_> {
    pub fn task(&self, id: AgentId) -> Option<&TaskStatus> {
        self.tasks.iter().find(|task| task.id == id)
    }

    /// All attempts at the task, of which this is one.
    pub fn attempts_at(&self, task: &TaskStatus) -> Vec<&TaskStatus> {
        let is_attempt_too = |other: &TaskStatus| is_attempt(task) && is_attempt(other) && other.task == task.task;
        self.tasks.iter().filter(|other| other.id == task.id || is_attempt_too(other)).collect()
    }

    fn is_interrupted(&self, task: &TaskStatus) -> bool {
        matches!(task.state, TaskState::Working | TaskState::Asking) && self.root.is_abandoned()
    }

    /// The name of the filter that has the task.
    pub fn filter_of(&self, task: &TaskStatus) -> String {
        if is_set_aside(task) {
            CLOSED.into()
        } else if self.is_interrupted(task) {
            INTERRUPTED.into()
        } else {
            task.state.to_string()
        }
    }

    pub fn state(&self, task: &TaskStatus) -> Markup {
        html! {
            @if is_set_aside(task) {
                span .status.queued title=(task.state) { (CLOSED) }
            } @else if self.is_interrupted(task) {
                span .status.interrupted { (INTERRUPTED) }
            } @else if task.state == TaskState::Ready && self.commands.is_merging(task.id) {
                span .status.running { "merging" }
            } @else if task.state.is_at_work() && task.was_sent_back && self.commands.is_merging(task.id) {
                span class={ "status " (task.state) } { (task.state) ", to be merged" }
            } @else if let (TaskState::Waiting, Some(reason)) = (task.state, task.reason) {
                span .status.queued { (words::reason(reason)) }
            } @else {
                span class={ "status " (task.state) } { (task.state) }
            }
        }
    }

    pub fn can_merge(&self, task: &TaskStatus) -> bool {
        task.state == TaskState::Ready && !is_set_aside(task) && !self.commands.is_merging(task.id)
    }

    fn predecessors(&self, task: &TaskStatus) -> Vec<&TaskStatus> {
        self.tasks.iter().filter(|other| task.after.contains(&other.name)).collect()
    }

    /// Whether each task that it comes after is in the target, or has nothing to put there.
    fn is_next_in_line(&self, task: &TaskStatus) -> bool {
        let is_in = |attempts: &[&TaskStatus]| {
            let is_merged = attempts.iter().any(|attempt| attempt.commit.is_some());
            is_merged || attempts.iter().all(|attempt| attempt.state == TaskState::Empty)
        };
        let is_settled = |name: &String| {
            let mut named = self.tasks.iter().filter(|other| other.name == *name);
            named.any(|earlier| is_in(&self.attempts_at(earlier)))
        };
        task.after.iter().all(is_settled)
    }

    /// The tasks that it comes after, each with how it stands.
    pub fn after(&self, task: &TaskStatus) -> Markup {
        html! {
            @for earlier in self.predecessors(task) {
                span { "after " a href=(address(earlier)) { (brief(&earlier.name, 60)) } " " (self.state(earlier)) }
            }
        }
    }

    pub fn time(&self, task: &TaskStatus) -> String {
        // Nobody knows how long it had worked when its process died.
        if task.time_ms == 0 || self.is_interrupted(task) {
            return String::new();
        }
        describe::time(Duration::from_millis(task.time_ms))
    }

    /// The one thing to do next with the task, if there is any.
    pub fn next_step(&self, task: &TaskStatus) -> Option<Button> {
        if self.can_merge(task) && self.is_next_in_line(task) {
            let words = if task.merges_cleanly == Some(false) { "Resolve and merge" } else { "Merge" };
            return Some(Button::merge(self.root.id, &[task], words));
        }
        can_retry(task).then(|| Button::new(Action::Retry, task.id, "Retry"))
    }
}

/// Whether several agents were given its task.
pub fn is_attempt(task: &TaskStatus) -> bool {
    task.name != task.task
}

/// A task whose agent has completed is failed only by what has happened to its branch, which no retry mends.
pub fn can_retry(task: &TaskStatus) -> bool {
    matches!(task.state, TaskState::Red | TaskState::Failed) && !is_set_aside(task) && has_ended_badly(task.status)
}

pub fn has_ended_badly(status: Status) -> bool {
    matches!(status, Status::Failed | Status::TimedOut | Status::Cancelled | Status::Detached)
}

/// Where a person would look first.
pub fn address(task: &TaskStatus) -> Address {
    let tab = if task.state.is_at_work() {
        Tab::Activity
    } else if task.files_changed > 0 {
        Tab::Diff
    } else {
        Tab::Conversation
    };
    Address::agent(task.id, tab)
}

pub fn check(check: Option<&Check>) -> Markup {
    html! {
        @if let Some(check) = check {
            @if check.passed { span .completed { "✓ passed" } } @else { span .failed { "✗ failed" } }
            @if check.attempts > 1 { span .quiet { " (try " (check.attempts) ")" } }
        }
    }
}

/// The task's first line, unless its name is made of that.
pub fn title(task: &TaskStatus) -> Option<String> {
    let name = task.name.lines().next().unwrap_or_default();
    let is_in_name = name == task.title || (name.contains(' ') && task.title.starts_with(name));
    if is_in_name { None } else { Some(brief(&task.title, 300)) }
}

/// The coding agent, which may be given by its path.
pub fn via(task: &TaskStatus) -> Option<String> {
    Some(brief(task.via.as_deref()?.rsplit('/').next()?, 24))
}

pub fn lines(task: &TaskStatus) -> Markup {
    html! { @if task.files_changed > 0 { (texts::line_counts(task.lines_added, task.lines_removed)) } }
}

pub fn merges(task: &TaskStatus) -> Markup {
    html! {
        @if let (TaskState::Merged, Some(target)) = (task.state, &task.target) {
            "in " (brief(target, 48))
        } @else if task.merges_cleanly == Some(true) {
            "cleanly"
        } @else if task.merges_cleanly == Some(false) {
            span .cancelled { "conflict" }
        }
    }
}

pub fn cost(task: &TaskStatus) -> String {
    if task.usage.calls() > 0 { describe::cost(task.usage) } else { String::new() }
}
