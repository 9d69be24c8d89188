//! What a form sends.

use serde::Deserialize;
use subagents::AskId;

use crate::commands::operate::Verdict;

pub const MAX_BODY_BYTES: usize = 4 << 20;

/// Each action reads the fields that its form has.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fields {
    /// The page makes one for each request, and sends the same again only if it has had no reply.
    pub key: String,
    /// A message, an answer in words, or the reason for a no.
    pub text: String,
    /// A follow-up's comments on lines, as JSON.
    pub comments: Option<String>,
    pub ask: Option<AskId>,
    /// An answer as JSON.
    pub json: Option<String>,
    verdict: Option<VerdictButton>,
    /// The tasks to merge as they were shown, each as `ID@COMMIT`, with spaces between them.
    pub tasks: String,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum VerdictButton {
    Yes,
    Always,
    No,
}

impl Fields {
    /// The reason for a no is what was typed.
    pub fn verdict(&self) -> Option<Verdict> {
        Some(match self.verdict? {
            VerdictButton::Yes => Verdict::Yes,
            VerdictButton::Always => Verdict::Always,
            VerdictButton::No => Verdict::no(&self.typed_text()),
        })
    }

    /// A browser ends each line of a text box with CRLF.
    pub fn typed_text(&self) -> String {
        self.text.replace("\r\n", "\n")
    }
}
