//! What an agent is doing, piece by piece.

use serde::{Deserialize, Serialize};

use crate::{Text, json::is_default};

/// One piece of what an agent is doing. Any string converts into text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Activity {
    /// Some text, such as a token. It goes on from the text before it.
    Text(Text),
    /// A call of a tool has reached this state.
    #[non_exhaustive]
    Tool {
        /// The tool, and whatever says more of the call.
        name: Text,
        /// How far it is.
        state: ToolState,
    },
    /// Only in the journal: this many bytes came too fast to be kept.
    #[non_exhaustive]
    Skipped {
        /// How many.
        #[serde(default, skip_serializing_if = "is_default")]
        bytes: usize,
    },
}

/// How far a call of a tool is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum ToolState {
    /// It is under way.
    Started,
    /// It succeeded.
    Completed,
    /// It ran, and failed.
    Failed,
    /// A rule or a person did not let it run.
    Refused,
}

impl Activity {
    /// The most bytes of one piece.
    pub const MAX_BYTES: usize = 16 << 10;

    /// A call of the tool `name` has reached `state`.
    pub fn tool(name: impl AsRef<str>, state: ToolState) -> Self {
        Self::Tool { name: Text::new(name), state }
    }

    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Text(text) | Self::Tool { name: text, .. } => text.len(),
            Self::Skipped { .. } => 0,
        }
    }
}

impl<T: AsRef<str>> From<T> for Activity {
    fn from(text: T) -> Self {
        Self::Text(Text::new(text))
    }
}

impl std::fmt::Display for Activity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Tool { name, state } => write!(f, "[{name}: {state}]"),
            Self::Skipped { bytes } => write!(f, "[{bytes} bytes skipped]"),
        }
    }
}
