//! The URLs of the views. Each is relative to the folder of the token.

use maud::Render;
use serde::{Deserialize, Serialize};
use subagents::AgentId;

/// What an agent's view shows.
#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum Tab {
    Activity,
    Conversation,
    Output,
    Diff,
}

/// What a tree's view lists.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Listing {
    Tasks,
    Agents,
}

/// A URL's query.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Choices {
    /// The words of a search among the roots.
    #[serde(rename = "q")]
    pub search: Option<String>,
    pub list: Option<Listing>,
    /// The one state of the tasks, or status of the agents, that are listed.
    pub state: Option<String>,
    /// The one file of a diff that is shown.
    pub file: Option<String>,
    /// The number of the last record of a journal that is shown.
    pub until: Option<u64>,
    pub page: Option<usize>,
}

impl Choices {
    /// The page's number, from 1.
    pub fn page(&self) -> usize {
        self.page.unwrap_or(1).max(1)
    }
}

#[derive(Clone)]
pub struct Address {
    path: String,
    choices: Choices,
}

impl Address {
    fn at(path: String) -> Self {
        Self { path, choices: Choices::default() }
    }

    pub fn roots() -> Self {
        Self::at(".".into())
    }

    pub fn tree(root: AgentId) -> Self {
        Self::at(format!("tree/{root}"))
    }

    pub fn agent(id: AgentId, tab: Tab) -> Self {
        Self::at(format!("agent/{id}/{}", tab.to_string().to_lowercase()))
    }

    /// All attempts at the task of which this agent is one.
    pub fn attempts(id: AgentId) -> Self {
        Self::at(format!("attempts/{id}"))
    }

    pub fn with(&self, change: impl FnOnce(&mut Choices)) -> Self {
        let mut changed = self.clone();
        change(&mut changed.choices);
        changed
    }
}

impl Render for Address {
    fn render_to(&self, html: &mut String) {
        self.path.render_to(html);
        let query = serde_urlencoded::to_string(&self.choices).unwrap_or_default();
        if !query.is_empty() {
            format!("?{query}").render_to(html);
        }
    }
}
