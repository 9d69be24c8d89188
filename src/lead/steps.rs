//! Steps and sleeps.

use std::time::Duration;

use serde::{Serialize, de::DeserializeOwned};

use super::name::ClaimedName;
use crate::{
    Error, Result, Turn, TurnError,
    lifecycle::{Save, Saved},
    session::{Awaited, step_reads},
    text::quote,
    time::millis,
};

/// The store's clock can jump, so a sleep that has to wait in place does so in parts.
const LONGEST_PART: Duration = Duration::from_secs(60);

/// # Steps and sleeps
///
/// These methods save their result under a name, so that a [lead](crate::Runner#leads) that is run again from the top
/// does not repeat them.
impl Turn {
    /// Does `work` and saves its value. If an earlier run of this turn saved a value under `name`, this gives that value
    /// and does not do the work.
    ///
    /// An error is not saved. Work that a crash cuts short, before its value is durable, is done again.
    ///
    /// ```
    /// # use subagents::{Turn, TurnResult};
    /// async fn count(turn: Turn) -> TurnResult {
    ///     let text: String = turn.step("read", || async { Ok(std::fs::read_to_string(turn.task())?) }).await?;
    ///     Ok(text.lines().count().to_string())
    /// }
    /// ```
    ///
    /// # Errors
    /// That of `work`, [`Error::NameReused`], or [`Error::TypeMismatch`] if the saved value is no `T`, each as a
    /// [`TurnError`] with its text. The value has the limits of a [note](Self::note).
    pub async fn step<T, F>(&self, name: impl AsRef<str>, work: impl FnOnce() -> F) -> Result<T, TurnError>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, TurnError>>,
    {
        let name = ClaimedName::claim(self, name.as_ref())?;
        let _hold = self.live.parking.hold();
        let what = || format!("the value of the step {}", quote(&name.text));
        let saved = match name.saved_earlier() {
            Some(saved) => saved,
            None => {
                let work_to_json = async {
                    let value = work().await?;
                    self.to_json(&what(), &value).map_err(TurnError::from)
                };
                let (json, reads) = step_reads::tracking(work_to_json).await;
                name.save(Save::Step { json: json?, reads }).await?
            }
        };

        // The first run reads the saved form too, so that every run goes on with the same value.
        let Saved::Step(json) = saved else { return Err(name.reuse_error().into()) };
        let value = serde_json::from_str(&json).map_err(|error| Error::TypeMismatch {
            what: what(),
            reason: format!("{error}; read it as the type that saved it, or give the step a new name"),
        })?;
        name.keep();
        Ok(value)
    }

    /// Waits until `time` after the first run that got here, through any crash.
    ///
    /// Once no step or call of the turn is under way, its runner is dropped, and the agent is `queued` with no actor.
    /// When the time is over, the runner is [run again from the top](crate::Runner#leads). While a step or a call is under
    /// way, as it is for a sleep inside a step, the runner is kept and waits in place.
    ///
    /// # Errors
    /// [`Error::NameReused`].
    pub async fn sleep(&self, name: impl AsRef<str>, time: Duration) -> Result<()> {
        let name = ClaimedName::claim(self, name.as_ref())?;
        let saved = name.save(Save::Timer { ms: millis(time) }).await?;
        let Saved::Timer(until) = saved else { return Err(name.reuse_error()) };
        loop {
            // The journal's clock wakes the agent, and never goes back. So the time is at least that of this run's start.
            let now = self.tree().common().store.now().max(self.live.request.at);
            let left = until.since(now);
            if left.is_zero() {
                name.keep();
                return Ok(());
            }
            let _pause = self.pause_deadline();
            let _wait = self.live.parking.wait_for(Awaited::Timer(until));
            let part = tokio::time::sleep(left.min(LONGEST_PART));
            self.cancellation().run_until_cancelled(part).await.ok_or(Error::TurnEnded)?;
        }
    }
}
