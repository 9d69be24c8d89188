//! The ways to ask a person.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::wait_call::{WaitCall, approval_prompt, with_checked_depth};
use crate::{
    Ask, AskId, Error, Message, Result, Text, Turn,
    lifecycle::{Caller, Command, Reply, Verb, WaitEnd, WaitRequest, WaitTime, saved_name},
    time::millis,
};

/// # Asking a person
///
/// These methods store a question for a person. Each is a form of the one [durable wait](#waiting).
impl Turn {
    /// Asks a person to approve `subject`, which they are shown as JSON.
    ///
    /// The person is asked once: a later run of this turn gets the saved answer. The answer is bound to its subject, so a
    /// later run that comes here with another subject is [blocked](crate::QueueReason::Blocked).
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use subagents::{Approval, Turn, TurnResult};
    /// async fn publish(turn: Turn) -> TurnResult {
    ///     let two_days = Duration::from_secs(2 * 86_400);
    ///     Ok(match turn.approve("publish", turn.task()).timeout(two_days).or_message().await? {
    ///         Approval::Yes => "published".into(),
    ///         Approval::No(why) => format!("refused: {}", why.unwrap_or_default()),
    ///         Approval::Expired => "nobody answered".into(),
    ///         Approval::Message(message) => format!("to be changed: {}", message.text()),
    ///     })
    /// }
    /// ```
    ///
    /// # Errors
    /// [`Error::Refused`] for a no, or for no answer in time, unless an option has made those an [`Approval`].
    /// [`Error::NotAllowed`] unless this is the root or a spec [escalates](crate::AgentSpec::escalate).
    /// [`Error::NameReused`].
    pub fn approve<N: AsRef<str>, T: Serialize + ?Sized>(&self, name: N, subject: &T) -> PendingApproval<'_> {
        let name = name.as_ref();
        let ask = self.to_json("the subject", subject).map(|json| {
            let mut ask = Ask::confirm(approval_prompt(name, &json));
            ask.subject = Some(Box::new(serde_json::from_str(&json).unwrap_or_default()));
            ask
        });
        PendingApproval { name: name.into(), call: WaitCall::named(self, name).ask(ask), read: yes_or_error }
    }

    /// Stores a question whose answer comes as a message. Return from the runner after this: the agent is suspended, and
    /// runs again with the answer as its input.
    ///
    /// [`approve`](Self::approve) and [`question`](Self::question) ask and read the answer in one line.
    ///
    /// # Errors
    /// [`Error::NotAllowed`] as for [`approve`](Self::approve), or [`Error::Invalid`] for a bad schema.
    pub async fn ask(&self, ask: Ask) -> Result<AskId> {
        let request = WaitRequest { ask: Some(with_checked_depth(ask)?), ..WaitRequest::default() };
        let begun = self.session().act(Verb::BeginWait { name: None, request: Box::new(request) }).await?.wait()?;
        Ok(AskId(begun.wait.as_ref().ok_or_else(Reply::mismatch)?.id))
    }

    /// Asks a person, and keeps the runner alive until they answer. Use this in a runner that holds a process or a
    /// connection. The agent stays `running`, and its default deadline stops. It lends its slot to a sibling, as long as
    /// its parent has fewer than twice `max_running` runners.
    ///
    /// The ask ends if the future is dropped or the run is lost.
    ///
    /// # Errors
    /// [`Error::Refused`] with the prompt as its name if nobody answers in time, and
    /// [`Error::NotAllowed`] as for [`approve`](Self::approve).
    pub async fn ask_in_place(&self, ask: Ask) -> Result<Value> {
        let unanswered = Error::unanswered(ask.prompt());
        match self.end_of_ask_in_place(ask).await? {
            Some(WaitEnd::Answer { json, .. }) => Ok(serde_json::from_str(&json).unwrap_or_default()),
            _ => Err(unanswered),
        }
    }

    /// Like [`ask_in_place`](Self::ask_in_place), for a [question of yes or no](Ask::confirm). A no has the person's reason.
    ///
    /// # Errors
    /// [`Error::NotAllowed`] as for [`approve`](Self::approve).
    pub async fn approve_in_place(&self, ask: Ask) -> Result<Approval> {
        Ok(self.end_of_ask_in_place(ask).await?.map_or(Approval::Expired, approval_in))
    }

    async fn end_of_ask_in_place(&self, ask: Ask) -> Result<Option<WaitEnd>> {
        let request = WaitRequest { ask: Some(with_checked_depth(ask)?), in_place: true, ..WaitRequest::default() };
        let name = saved_name::in_place(self.live.request.run.start, self.tree().common().next_number());

        let _hold = self.live.parking.hold();
        let mut open = OpenInPlace { turn: self, name: Some(name.clone()) };
        let begun = self.session().act(Verb::BeginWait { name: Some(name.clone()), request: Box::new(request) }).await;
        let ended = match begun {
            Ok(_) => self.session().caller.wait(Verb::AwaitEnd(name)).await,
            Err(error) => Err(error),
        };
        open.name = None;
        Ok(ended?.wait()?.end.clone())
    }
}

/// Drops an ask in place whose caller has stopped waiting.
struct OpenInPlace<'a> {
    turn: &'a Turn,
    /// `None` once the ask is over.
    name: Option<Text>,
}

impl Drop for OpenInPlace<'_> {
    fn drop(&mut self) {
        if let Some(name) = self.name.take() {
            self.turn.tree().cast(Command::Act(Caller::Turn(self.turn.live.request.run), Verb::DropWait(name)));
        }
    }
}

/// What came of an [approval](Turn::approve).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[must_use = "an approval may be a no"]
pub enum Approval {
    /// A person said yes.
    Yes,
    /// A person said no, with this [reason](crate::Session::refuse) if they gave one.
    No(Option<String>),
    /// Nobody answered in time.
    Expired,
    /// This message came first, and has left the inbox. The ask is closed.
    Message(Message),
}

/// The future of [`Turn::approve`]. It gives `()` for a yes. With an option set, it gives an [`Approval`].
#[must_use = "nobody is asked until the approval is awaited"]
pub struct PendingApproval<'a, T = ()> {
    name: Text,
    call: WaitCall<'a>,
    read: fn(&str, Approval) -> Result<T>,
}

impl<'a, T> PendingApproval<'a, T> {
    /// Closes the ask this long after the first run that got here, in place of the limit `ask_timeout`. A later answer is
    /// refused.
    pub fn timeout(self, time: Duration) -> PendingApproval<'a, Approval> {
        PendingApproval { name: self.name, call: self.call.time(WaitTime::AfterMs(millis(time))), read: as_it_is }
    }

    /// Lets a message end the wait too, so that a person can steer in place of answering.
    pub fn or_message(self) -> PendingApproval<'a, Approval> {
        PendingApproval { name: self.name, call: self.call.message(), read: as_it_is }
    }
}

fn approval_in(end: WaitEnd) -> Approval {
    match end {
        WaitEnd::Answer { json, .. } if json == "true" => Approval::Yes,
        WaitEnd::Answer { why, .. } => Approval::No(why.map(|why| why.to_string())),
        WaitEnd::Message(message) => Approval::Message(message),
        _ => Approval::Expired,
    }
}

fn as_it_is(_name: &str, approval: Approval) -> Result<Approval> {
    Ok(approval)
}

fn yes_or_error(name: &str, approval: Approval) -> Result<()> {
    match approval {
        Approval::Yes => Ok(()),
        Approval::No(why) => Err(Error::Refused { name: name.into(), timed_out: false, why }),
        Approval::Expired | Approval::Message(_) => Err(Error::unanswered(name)),
    }
}

impl<T> Future for PendingApproval<'_, T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let approval = approval_in(std::task::ready!(self.call.poll_unpin(context))?);
        Poll::Ready((self.read)(&self.name, approval))
    }
}

impl<T> fmt::Debug for PendingApproval<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PendingApproval").field("name", &self.name).finish_non_exhaustive()
    }
}
