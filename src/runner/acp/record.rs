//! What is kept in the journal of a coding agent's session. The serde names here are the stored format.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Result, Turn};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum AcpEntry {
    #[serde(rename = "acp_session")]
    Session(SavedSession),
    /// The inbox message of this id is about to be sent.
    #[serde(rename = "acp_prompt")]
    Prompt {
        message: u64,
        text: String,
        /// If this is set, no earlier entry needs to be read.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        so_far: Option<Checkpoint>,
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
pub(super) struct SavedSession {
    pub id: String,
    /// Some agents find a session only from the folder in which it began.
    pub cwd: PathBuf,
}

/// All that the earlier entries come to, once the session has heard every earlier message.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    session: SavedSession,
    cost_usd: f64,
}

/// How far earlier runs got with a message.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Progress {
    #[default]
    NotSent,
    /// The message may have been sent, and no use of a tool has been seen.
    MaybeSent,
    /// The agent has used a tool.
    Acted,
    Replied(String),
}

/// What earlier runs of this agent have done, as the entries tell it.
#[derive(Default)]
pub(super) struct Past {
    pub session: Option<SavedSession>,
    /// Whether a new session would lack anything that the agent has done or said.
    pub has_memories: bool,
    /// The session's total cost, as it was last recorded.
    pub cost_usd: f64,
    /// The earlier messages that the agent did not begin to answer, and so may not have.
    pub unheard: Vec<String>,
    /// How far earlier runs got with this run's message.
    pub progress: Progress,
    /// Whether the agent has worked on this run's message, and what that used was not recorded.
    pub has_lost_usage: bool,
    /// How often the turn had been retried when its reply was last reopened.
    pub times_reopened: u32,
}

impl Past {
    pub async fn load(turn: &Turn) -> Result<Self> {
        let entries = turn.transcript_from(|entry| matches!(entry, AcpEntry::Prompt { so_far: Some(_), .. })).await?;
        let mut past = Self::default();
        let mut is_of_this_message = false;
        for entry in entries {
            if let AcpEntry::Prompt { message, .. } = &entry {
                is_of_this_message = *message == turn.message().id();
            }
            past.add(entry, is_of_this_message);
        }
        Ok(past)
    }

    fn add(&mut self, entry: AcpEntry, is_of_this_message: bool) {
        if matches!(entry, AcpEntry::Tool { .. } | AcpEntry::Reply { .. }) {
            self.has_memories = true;
            self.unheard.clear();
        }
        match entry {
            AcpEntry::Session(session) => {
                self.session = Some(session);
                self.cost_usd = 0.0;
            }
            AcpEntry::Cost { usd } => self.cost_usd = usd,
            AcpEntry::Prompt { text, so_far, .. } => {
                if let Some(so_far) = so_far {
                    self.session = Some(so_far.session);
                    self.cost_usd = so_far.cost_usd;
                    self.has_memories = true;
                }
                if is_of_this_message {
                    self.progress = Progress::MaybeSent;
                } else {
                    self.unheard.push(text);
                }
            }
            _ if !is_of_this_message => {}
            AcpEntry::Tool { .. } => {
                self.progress = Progress::Acted;
                self.has_lost_usage = true;
            }
            AcpEntry::Reply { text } => {
                self.progress = Progress::Replied(text);
                self.has_lost_usage = false;
            }
            AcpEntry::Stopped {} => self.has_lost_usage = false,
            AcpEntry::Reopened { times } => {
                self.progress = Progress::Acted;
                self.times_reopened = times;
            }
        }
    }

    /// The entry for this run's message.
    pub fn prompt_entry(&self, turn: &Turn) -> AcpEntry {
        let has_heard_all = self.has_memories && self.unheard.is_empty();
        let so_far = match &self.session {
            Some(session) if has_heard_all => Some(Checkpoint { session: session.clone(), cost_usd: self.cost_usd }),
            _ => None,
        };
        AcpEntry::Prompt { message: turn.message().id(), text: turn.input().into(), so_far }
    }
}

/// The conversation so far, for a new session that takes the place of one which cannot be loaded.
pub(super) async fn recap(turn: &Turn) -> Result<String> {
    let mut recap = String::from(
        "You are in a new session. All your files are in this folder. This is the conversation so far.\n\n",
    );
    for entry in turn.transcript().await? {
        match entry {
            AcpEntry::Prompt { text, .. } => recap += &format!("You were asked: {text}\n\n"),
            AcpEntry::Tool { title } => recap += &format!("You used a tool: {title}\n\n"),
            AcpEntry::Reply { text } => recap += &format!("You replied: {text}\n\n"),
            _ => {}
        }
    }
    Ok(recap)
}
