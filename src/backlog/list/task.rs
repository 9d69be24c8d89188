//! One task of a list.

use serde::Serialize;

use crate::text::{head, quote};

const MAX_NAME_BYTES: usize = 100;
const TITLE_BYTES: usize = 200;

/// One task of a [list](super::TaskList). It serializes as an object that a list of JSON can have.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Task {
    /// What the task is known by. Letter case does not tell two names apart.
    pub name: String,
    /// What the agent is given. Its first line is the title of the task's commit.
    #[serde(rename = "body")]
    pub text: String,
    /// The names of the tasks that must complete first.
    pub after: Vec<String>,
    /// The type of agent that does the task, if that is not the [plan](crate::backlog::Plan)'s first.
    pub agent: Option<String>,
}

impl Task {
    /// A task that comes after no other. The name and the text are trimmed.
    pub fn new(name: impl AsRef<str>, text: impl AsRef<str>) -> Self {
        Self { name: name.as_ref().trim().into(), text: text.as_ref().trim().into(), after: Vec::new(), agent: None }
    }

    /// Has the task come after the task of this name.
    #[must_use]
    pub fn after(mut self, name: impl AsRef<str>) -> Self {
        self.after.push(name.as_ref().trim().into());
        self
    }

    /// Gives the task to this type of agent.
    #[must_use]
    pub fn agent(self, name: impl Into<String>) -> Self {
        Self { agent: Some(name.into()), ..self }
    }

    pub(super) fn validate(&self) -> Result<(), String> {
        let name = quote(&self.name);
        if self.name.is_empty() || self.name.len() > MAX_NAME_BYTES || self.name.contains(char::is_control) {
            return Err(format!("the name {name} needs 1 to {MAX_NAME_BYTES} bytes, with no control character"));
        }
        if self.text.trim().is_empty() {
            return Err(format!("the task {name} has no text; write what is to be done, or remove it"));
        }
        Ok(())
    }
}

/// A task's first line, without the marks of a Markdown heading.
pub(in crate::backlog) fn title_of(text: &str) -> String {
    let line = text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default();
    let title = line.trim_start_matches('#').strip_prefix(' ').unwrap_or(line);
    head(title.trim(), TITLE_BYTES).replace(char::is_control, " ")
}
