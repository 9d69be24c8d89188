//! The asks that wait for a person, and return the answer.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{ask_name::AskName, name::ClaimedName};
use crate::{
    Ask, Error, Result, Text, Turn, json,
    lifecycle::{Caller, Command, Saved, Verb},
    session::Awaited,
    text::quote,
};

/// # Asking a person
///
/// These methods store a question, wait until a person has answered it, and return the answer.
impl Turn {
    /// Asks a person to approve `name`, and shows them `subject` as JSON.
    ///
    /// The person is asked once: a later run of this turn gets the saved answer. While the ask is open, the turn is
    /// suspended as in a [`sleep`](Self::sleep).
    ///
    /// # Errors
    /// [`Error::Refused`] for a no, or for no answer in time; [`Error::NotAllowed`] unless this is the root or a spec
    /// [escalates](crate::AgentSpec::escalate); [`Error::NameReused`].
    pub fn approve<N: AsRef<str>, T: Serialize + ?Sized>(
        &self,
        name: N,
        subject: &T,
    ) -> impl Future<Output = Result<()>> + Send + use<'_, N, T> {
        let name = name.as_ref().to_owned();
        let subject = self.to_json("the subject", subject);
        async move {
            let subject = subject?;
            let ask = Ask::confirm(format!("Approve {name}? {subject}"));
            let is_approved: bool = self.ask_once(&name, ask).await?;
            if !is_approved {
                return Err(Error::Refused { name, timed_out: false });
            }
            Ok(())
        }
    }

    /// Asks a person for a `T`. An answer that does not fit the schema of `T` is turned away, and the ask stays open.
    ///
    /// As with [`approve`](Self::approve), the person is asked once, and the turn is suspended meanwhile.
    ///
    /// # Errors
    /// As for [`approve`](Self::approve), or [`Error::TypeMismatch`] if the saved answer is no `T`.
    #[cfg(feature = "schemas")]
    pub async fn question<T: DeserializeOwned + schemars::JsonSchema>(
        &self,
        name: impl AsRef<str>,
        prompt: impl AsRef<str>,
    ) -> Result<T> {
        self.ask_once(name.as_ref(), Ask::new(prompt, json::schema_of::<T>())).await
    }

    /// Asks a person, and keeps the runner alive until they answer. Use this in a runner that holds a process or a
    /// connection. The agent stays `running` and keeps its place under its parent's cap, and its default deadline stops.
    ///
    /// The ask ends if the future is dropped or the run is lost.
    ///
    /// # Errors
    /// [`Error::Refused`] with the prompt as its name if nobody answers in time, and
    /// [`Error::NotAllowed`] as for [`approve`](Self::approve).
    pub async fn ask_in_place(&self, ask: Ask) -> Result<Value> {
        json::check_depth("the JSON Schema", ask.schema())?;
        let name =
            AskName::InPlace { run_start: self.live.request.run.start, number: self.tree().common().next_number() };
        let stored_name = name.to_stored();
        let _hold = self.live.parking.hold();
        let _withdraw = WithdrawOnDrop { turn: self, stored_name: stored_name.clone() };
        let prompt = ask.prompt().to_owned();
        self.session().act(Verb::Save { name: stored_name.clone(), what: name.opening(ask) }).await?;
        let saved = self.await_answer(stored_name).await?;
        read_answer(&prompt, saved)
    }

    /// Opens the ask unless an earlier run did, and gives its answer.
    async fn ask_once<T: DeserializeOwned>(&self, name: &str, ask: Ask) -> Result<T> {
        json::check_depth("the JSON Schema", ask.schema())?;
        let claimed = ClaimedName::claim(self, name)?;
        let ask_name = AskName::Chosen(claimed.text.clone());
        let mut saved = claimed.save(ask_name.opening(ask)).await?;
        let is_still_open = matches!(saved, Saved::Ask(_));
        if is_still_open {
            let _wait = self.live.parking.wait_for(Awaited::Answer(ask_name.to_stored()));
            // Most runs are parked at this point. A run that has more under way goes on, and waits in place.
            tokio::task::yield_now().await;
            saved = self.await_answer(ask_name.to_stored()).await?;
        }
        claimed.keep();
        read_answer(name, saved)
    }

    async fn await_answer(&self, stored_name: Text) -> Result<Saved> {
        self.session().caller.wait(Verb::AwaitAnswer(stored_name)).await?.saved()
    }
}

/// `name` is what the errors call the ask.
fn read_answer<T: DeserializeOwned>(name: &str, saved: Saved) -> Result<T> {
    match saved {
        Saved::Answer(Some(json)) => serde_json::from_str(&json).map_err(|error| Error::TypeMismatch {
            what: format!("the answer to {}", quote(name)),
            reason: format!("{error}; ask again under a new name"),
        }),
        Saved::Answer(None) | Saved::Ask(_) => Err(Error::Refused { name: name.into(), timed_out: true }),
        Saved::Step(_) | Saved::Timer(_) => Err(Error::NameReused { name: name.into() }),
    }
}

/// Withdraws an ask when its caller stops waiting. If the ask has already ended, that does nothing.
struct WithdrawOnDrop<'a> {
    turn: &'a Turn,
    stored_name: Text,
}

impl Drop for WithdrawOnDrop<'_> {
    fn drop(&mut self) {
        let caller = Caller::Turn(self.turn.live.request.run);
        self.turn.tree().cast(Command::Act(caller, Verb::WithdrawAsk(self.stored_name.clone())));
    }
}
