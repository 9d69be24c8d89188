//! Steps and sleeps.

use std::time::Duration;

use serde::{Serialize, de::DeserializeOwned};

use super::name::Name;
use crate::{
    Error, Result, Turn, TurnError,
    lifecycle::{Save, Saved},
    session::{Awaited, step_reads},
    text::quote,
    time::millis,
};

/// The store's clock can jump, so a sleep that has to wait in place does so in parts.
const LONGEST_NAP: Duration = Duration::from_secs(60);

impl Turn {
    /// Does `work` and saves its value, unless an earlier run of this turn saved one under `name`.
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
        let name = Name::claim(self, name.as_ref())?;
        let _hold = self.live.parking.hold();
        let what = || format!("the value of the step {}", quote(&name.text));
        let saved = match name.earlier() {
            Some(saved) => saved,
            None => {
                let (json, reads) =
                    step_reads::tracking(async { Ok::<_, TurnError>(self.to_json(&what(), &work().await?)?) }).await;
                name.save(Save::Step { json: json?, reads }).await?
            }
        };

        // The first run reads the saved form too, so that every run goes on with the same value.
        let Saved::Step(json) = saved else { return Err(name.reused().into()) };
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
    /// It is then [run again from the top](crate::Runner#leads). Until then, as inside a step, it waits in place.
    ///
    /// # Errors
    /// [`Error::NameReused`].
    pub async fn sleep(&self, name: impl AsRef<str>, time: Duration) -> Result<()> {
        let name = Name::claim(self, name.as_ref())?;
        let Saved::Timer(until) = name.save(Save::Timer { ms: millis(time) }).await? else { return Err(name.reused()) };
        loop {
            // The journal's clock never goes back, and it is the one that wakes the agent.
            let left = until.since(self.session().caller.tree.common().store.now().max(self.live.request.at));
            if left.is_zero() {
                name.keep();
                return Ok(());
            }
            let _pause = self.pause_deadline();
            let _wish = self.live.parking.wait_for(Awaited::Timer(until));
            let nap = tokio::time::sleep(left.min(LONGEST_NAP));
            self.cancellation().run_until_cancelled(nap).await.ok_or(Error::TurnEnded)?;
        }
    }
}
