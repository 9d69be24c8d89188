//! Asks whose answer is the value of the call.

use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::name::Name;
use crate::{
    Ask, Error, Result, Text, Turn, json,
    lifecycle::{Caller, Command, Save, Saved, Verb},
    session::Awaited,
    text::quote,
};

impl Turn {
    /// Asks a person to approve `name`, and shows them `subject` as JSON. It suspends as [`sleep`](Self::sleep) does.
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
            let is_approved = self.answer_to(&name, Ask::confirm(format!("Approve {name}? {}", subject?))).await?;
            if is_approved { Ok(()) } else { Err(Error::Refused { name, timed_out: false }) }
        }
    }

    /// Asks a person for a `T`. An answer that does not fit its schema is turned away, and the ask stays open.
    ///
    /// # Errors
    /// As for [`approve`](Self::approve), or [`Error::TypeMismatch`] if the saved answer is no `T`.
    pub async fn question<T: DeserializeOwned + JsonSchema>(
        &self,
        name: impl AsRef<str>,
        prompt: impl AsRef<str>,
    ) -> Result<T> {
        self.answer_to(name.as_ref(), Ask::new(prompt, json::schema_of::<T>())).await
    }

    /// Waits for the answer with the runner alive, for one that holds a process or a connection. The agent stays
    /// `running` and keeps its place under its parent's cap, and its default deadline stops.
    ///
    /// The ask ends if the future is dropped or the run is lost.
    ///
    /// # Errors
    /// [`Error::Refused`] with the prompt as its name if nobody answers in time, and
    /// [`Error::NotAllowed`] as for [`approve`](Self::approve).
    pub async fn ask_in_place(&self, ask: Ask) -> Result<Value> {
        json::check_depth("the JSON Schema", ask.schema())?;
        let caller = &self.session().caller;
        // No name of a user's has a control character.
        let name: Text = format!("\t{}.{}", self.live.request.run.start, caller.tree.common().next_number()).into();
        let _hold = self.live.parking.hold();
        let _withdraw = WithdrawOnDrop { turn: self, name: name.clone() };
        let prompt = ask.prompt().to_owned();
        caller.act(Verb::Save { name: name.clone(), what: Save::Ask { ask, in_place: true } }).await?;
        read_answer(&prompt, caller.wait(Verb::AwaitAnswer(name)).await?.saved()?)
    }

    async fn answer_to<T: DeserializeOwned>(&self, name: &str, ask: Ask) -> Result<T> {
        json::check_depth("the JSON Schema", ask.schema())?;
        let claimed = Name::claim(self, name)?;
        let mut saved = claimed.save(Save::Ask { ask, in_place: false }).await?;
        if let Saved::Ask(_) = saved {
            let _wish = self.live.parking.wait_for(Awaited::Answer(claimed.text.clone()));
            // Most runs are dropped here. One that has more under way waits in place.
            tokio::task::yield_now().await;
            saved = self.session().caller.wait(Verb::AwaitAnswer(claimed.text.clone())).await?.saved()?;
        }
        claimed.keep();
        read_answer(name, saved)
    }
}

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

/// To withdraw an ask that has ended does nothing.
struct WithdrawOnDrop<'a> {
    turn: &'a Turn,
    name: Text,
}

impl Drop for WithdrawOnDrop<'_> {
    fn drop(&mut self) {
        let withdraw = Command::Act(Caller::Turn(self.turn.live.request.run), Verb::WithdrawAsk(self.name.clone()));
        self.turn.session().caller.tree.cast(withdraw);
    }
}
