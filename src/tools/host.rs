//! What a toolbox remembers of the MCP host to which it is served.

use crate::OpenAsk;

/// The asks that a host's waits have shown.
#[derive(Debug, Default)]
pub(super) struct HostAsks {
    /// How the command that answers an ask starts, if not with `subagents`.
    pub program: Option<String>,
    /// The id of the newest ask that a wait has shown.
    pub latest_shown: u64,
    /// The asks that have been shown to the model, and not yet put to the person.
    pub fresh: Vec<OpenAsk>,
}

impl HostAsks {
    /// Notes that a wait shows these asks, of which the oldest is first.
    pub fn note_shown(&mut self, open: &[OpenAsk]) {
        for ask in open {
            if ask.id.0 > self.latest_shown {
                self.latest_shown = ask.id.0;
                self.fresh.push(ask.clone());
            }
        }
    }
}
