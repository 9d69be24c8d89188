//! The forms that act.
//!
//! A form's id says all that the form acts on. So when that changes, the page gets a new button, which takes no click at first.

use maud::{Markup, Render, html};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use subagents::{AgentId, backlog::TaskStatus};

#[derive(Clone, Copy, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Answer,
    Send,
    Cancel,
    Close,
    Resume,
    Retry,
    Merge,
    /// Takes what has gone wrong with the tree's commands off the page.
    Dismiss,
}

impl Action {
    pub fn url(self, id: AgentId) -> String {
        format!("do/{self}/{id}")
    }
}

/// A form that has one button.
pub struct Button {
    action: Action,
    id: AgentId,
    words: String,
    question: Option<String>,
    is_primary: bool,
    tasks: Option<String>,
}

impl Button {
    pub fn new(action: Action, id: AgentId, words: impl Into<String>) -> Self {
        Self { action, id, words: words.into(), question: None, is_primary: false, tasks: None }
    }

    pub fn cancel(id: AgentId, words: &str) -> Self {
        Self::new(Action::Cancel, id, words).asking("Cancel its work, and all work below it?")
    }

    pub fn merge(root: AgentId, tasks: &[&TaskStatus], words: impl Into<String>) -> Self {
        let shown: Vec<String> = tasks.iter().map(|task| as_shown(task)).collect();
        Self { tasks: Some(shown.join(" ")), ..Self::new(Action::Merge, root, words) }
    }

    /// The person is asked this before anything is done.
    pub fn asking(self, question: impl Into<String>) -> Self {
        Self { question: Some(question.into()), ..self }
    }

    pub fn primary(self) -> Self {
        Self { is_primary: true, ..self }
    }
}

impl Render for Button {
    fn render(&self) -> Markup {
        let url = self.action.url(self.id);
        let meaning = Sha256::digest(format!("{url} {} {:?}", self.words, self.tasks));
        html! {
            form #(format!("button-{meaning:.12x}")) .one-button method="post" action=(url) data-confirm=[&self.question] {
                @if let Some(tasks) = &self.tasks { input type="hidden" name="tasks" value=(tasks); }
                button .primary[self.is_primary] { (self.words) }
            }
        }
    }
}

/// Names a task together with the work that it has now, as `merge` takes it.
pub fn as_shown(task: &TaskStatus) -> String {
    format!("{}@{}", task.id, task.head.as_deref().unwrap_or_default())
}
