//! What is kept in the journal of a coding agent's session. The serde names here are the stored format.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Result, Turn};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Entry {
    #[serde(rename = "acp_session")]
    Session(SessionPlace),
    /// The inbox message of this id is about to be sent.
    #[serde(rename = "acp_prompt")]
    Prompt {
        message: u64,
        text: String,
        /// With this, no earlier entry needs to be read.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        so_far: Option<SoFar>,
    },
    /// The agent began a call of a tool, so it has the prompt, and may have changed something.
    #[serde(rename = "acp_tool")]
    Tool { title: String },
    #[serde(rename = "acp_reply")]
    Reply { text: String },
    /// The session's cost so far, as the agent gave it.
    #[serde(rename = "acp_cost")]
    Cost { usd: f64 },
    /// The prompt ended with no reply, and what it had used is recorded.
    #[serde(rename = "acp_stopped")]
    Stopped {},
    /// The reply does not stand, since its work could not be saved. The turn has been retried `times` times.
    #[serde(rename = "acp_reopened")]
    Reopened { times: u32 },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SessionPlace {
    pub id: String,
    /// Some agents find a session only from the folder in which it began.
    pub cwd: PathBuf,
}

/// A session that has heard every earlier message.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SoFar {
    session: SessionPlace,
    cost_usd: f64,
}

/// How far earlier runs got with a message.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Progress {
    #[default]
    NotSent,
    Sent,
    Acted,
    Replied(String),
}

/// What the entries come to.
#[derive(Default)]
pub(super) struct Past {
    pub session: Option<SessionPlace>,
    /// Whether a new session would lack anything that the agent has done or said.
    pub has_memories: bool,
    pub cost_usd: f64,
    /// The earlier messages that the agent did not begin to answer, and so may not have.
    pub unheard: Vec<String>,
    /// Of this run's message.
    pub progress: Progress,
    /// The agent has worked on it, and what that used was not recorded.
    pub has_lost_usage: bool,
    pub times_reopened: u32,
}

impl Past {
    pub async fn load(turn: &Turn) -> Result<Self> {
        let entries = turn.transcript_from(|entry| matches!(entry, Entry::Prompt { so_far: Some(_), .. })).await?;
        let mut past = Self::default();
        let mut is_of_this_message = false;
        for entry in entries {
            if let Entry::Prompt { message, .. } = &entry {
                is_of_this_message = *message == turn.message().id();
            }
            past.add(entry, is_of_this_message);
        }
        Ok(past)
    }

    fn add(&mut self, entry: Entry, is_of_this_message: bool) {
        if matches!(entry, Entry::Tool { .. } | Entry::Reply { .. }) {
            self.has_memories = true;
            self.unheard.clear();
        }
        match entry {
            Entry::Session(session) => {
                self.session = Some(session);
                self.cost_usd = 0.0;
            }
            Entry::Cost { usd } => self.cost_usd = usd,
            Entry::Prompt { text, so_far, .. } => {
                if let Some(so_far) = so_far {
                    self.session = Some(so_far.session);
                    self.cost_usd = so_far.cost_usd;
                    self.has_memories = true;
                }
                if is_of_this_message {
                    self.progress = Progress::Sent;
                } else {
                    self.unheard.push(text);
                }
            }
            _ if !is_of_this_message => {}
            Entry::Tool { .. } => {
                self.progress = Progress::Acted;
                self.has_lost_usage = true;
            }
            Entry::Reply { text } => {
                self.progress = Progress::Replied(text);
                self.has_lost_usage = false;
            }
            Entry::Stopped {} => self.has_lost_usage = false,
            Entry::Reopened { times } => {
                self.progress = Progress::Acted;
                self.times_reopened = times;
            }
        }
    }

    /// The entry for this run's message.
    pub fn prompt_entry(&self, turn: &Turn) -> Entry {
        let has_heard_all = self.has_memories && self.unheard.is_empty();
        let session = self.session.clone().filter(|_| has_heard_all);
        let so_far = session.map(|session| SoFar { session, cost_usd: self.cost_usd });
        Entry::Prompt { message: turn.message().id(), text: turn.input().into(), so_far }
    }
}

/// The conversation so far, for a new session that takes the place of one which cannot be had.
pub(super) async fn recap(turn: &Turn) -> Result<String> {
    let mut recap = String::from(
        "You are in a new session. All your files are in this folder. This is the conversation so far.\n\n",
    );
    for entry in turn.transcript().await? {
        match entry {
            Entry::Prompt { text, .. } => recap += &format!("You were asked: {text}\n\n"),
            Entry::Tool { title } => recap += &format!("You used a tool: {title}\n\n"),
            Entry::Reply { text } => recap += &format!("You replied: {text}\n\n"),
            _ => {}
        }
    }
    Ok(recap)
}
