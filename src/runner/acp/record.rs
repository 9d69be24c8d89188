//! What is kept in the journal of a coding agent's session. The serde names here are the stored format.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Result, Turn};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Entry {
    /// Some agents find a session only from the folder in which it began.
    #[serde(rename = "acp_session")]
    Session { id: String, cwd: PathBuf },
    /// The inbox message of this id is about to be sent.
    #[serde(rename = "acp_prompt")]
    Prompt { message: u64, text: String },
    /// The agent began a call of a tool, so it has the prompt, and may have changed something.
    #[serde(rename = "acp_tool")]
    Tool { title: String },
    #[serde(rename = "acp_reply")]
    Reply { text: String },
    /// The session's cost so far, as the agent gave it.
    #[serde(rename = "acp_cost")]
    Cost { usd: f64 },
}

/// How far earlier runs got with a message.
#[derive(Debug, PartialEq)]
pub(super) enum Progress<'a> {
    NotSent,
    Sent,
    Acted,
    Replied(&'a str),
}

pub(super) struct Past(Vec<Entry>);

impl Past {
    pub async fn load(turn: &Turn) -> Result<Self> {
        turn.transcript().await.map(Self)
    }

    pub fn session(&self) -> Option<(&str, &Path)> {
        self.0
            .iter()
            .rev()
            .find_map(|entry| if let Entry::Session { id, cwd } = entry { Some((&**id, &**cwd)) } else { None })
    }

    /// Whether a new session would lack anything that the agent has done or said.
    pub fn has_memories(&self) -> bool {
        self.0.iter().any(|entry| matches!(entry, Entry::Tool { .. } | Entry::Reply { .. }))
    }

    /// The conversation so far, for a new session that takes the place of one which cannot be had.
    pub fn recap(&self) -> String {
        let mut recap = String::from("Your folder has moved, with all its files. This is the conversation so far.\n\n");
        for entry in &self.0 {
            match entry {
                Entry::Prompt { text, .. } => recap += &format!("You were asked: {text}\n\n"),
                Entry::Tool { title } => recap += &format!("You used a tool: {title}\n\n"),
                Entry::Reply { text } => recap += &format!("You replied: {text}\n\n"),
                Entry::Session { .. } | Entry::Cost { .. } => {}
            }
        }
        recap
    }

    pub fn cost_usd(&self) -> f64 {
        self.0
            .iter()
            .rev()
            .find_map(|entry| if let Entry::Cost { usd } = entry { Some(*usd) } else { None })
            .unwrap_or(0.0)
    }

    pub fn progress_of(&self, id: u64) -> Progress<'_> {
        let mut progress = Progress::NotSent;
        for entry in &self.0 {
            progress = match entry {
                Entry::Prompt { message, .. } if *message == id => Progress::Sent,
                Entry::Tool { .. } if progress == Progress::Sent => Progress::Acted,
                Entry::Reply { text } if progress != Progress::NotSent => Progress::Replied(text),
                _ => progress,
            };
        }
        progress
    }
}
