//! What an agent tells others while it works.

use super::definition::Turn;
use crate::{
    Activity, Error, Result, Text,
    lifecycle::{Report, Verb},
};

/// # What the agent says
///
/// These methods tell the parent, and whoever watches, how the work is going. When a [lead](crate::Runner#leads) is run
/// again, it does not repeat what its earlier runs have said.
impl Turn {
    /// Records something that the agent says on the way. If the turn is cut short, the last such text is kept as its
    /// output.
    ///
    /// # Errors
    /// [`Error::OverLimit`] if the text is too long, or is forwarded to a full inbox.
    pub async fn say(&self, text: impl AsRef<str>) -> Result<()> {
        if self.has_reported(Report::Said(text.as_ref())) {
            return Ok(());
        }
        self.report(Verb::Say(Text::new(text))).await
    }

    /// Records a line of progress, for whoever watches. Secrets in the line are [masked](Self::mask).
    ///
    /// # Errors
    /// [`Error::OverLimit`] if the text is too long.
    pub async fn progress(&self, text: impl AsRef<str>) -> Result<()> {
        let masked = self.mask(text.as_ref());
        if self.has_reported(Report::Progress(&masked)) || self.live.is_catching_up() {
            return Ok(());
        }
        self.report(Verb::Progress(masked.into())).await
    }

    /// Shows what the agent is doing. This never blocks, so it can be called for each token.
    ///
    /// [Subscribers](crate::Session::activity) get the piece at once. About once a second, and before the turn asks, says, spawns or
    /// saves a step, the pieces that have come since the last such record are merged, and the newest 32 KiB of them go to the journal.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the piece has more than [`Activity::MAX_BYTES`].
    pub fn emit(&self, activity: impl Into<Activity>) -> Result<()> {
        let activity = activity.into();
        let bytes = activity.bytes();
        let most = Activity::MAX_BYTES;
        if bytes > most {
            return Err(Error::invalid(format!(
                "a piece of activity has {bytes} bytes, and the limit is {most}; emit it in parts"
            )));
        }
        self.heartbeat();
        if self.live.is_catching_up() {
            return Ok(());
        }
        self.tree().subscribers().publish(self.agent_id(), &activity);
        self.live.unrecorded.add(activity, self.live.secrets(self.tree()));
        Ok(())
    }

    /// Tells [diagnostics](crate::Session::diagnostics) that the runner is alive. This writes nothing to the store, and
    /// does not move a deadline.
    pub fn heartbeat(&self) {
        self.live.heartbeat(self.tree().common().store.now());
    }
}
