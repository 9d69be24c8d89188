//! Sleeps, and the wait for several things at once.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures_util::TryFutureExt;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::wait_call::WaitCall;
use crate::{
    Ask, Message, Result, Timestamp, Turn,
    lifecycle::{Reply, WaitEnd, WaitTime},
    time::millis,
};

/// # Waiting
///
/// These methods wait through any crash, and a later run of the turn gets what the first run got.
///
/// Once no step or call of the turn is under way, its runner is dropped, and the agent is `queued` with no actor. When the
/// wait is over, the runner is [run again from the top](crate::Runner#leads). While a step or a call is under way, as it is
/// for a wait inside a step, the runner is kept and waits in place.
impl Turn {
    /// Waits until `time` after the first run that got here.
    ///
    /// # Errors
    /// [`Error::NameReused`](crate::Error::NameReused).
    pub fn sleep(&self, name: impl AsRef<str>, time: Duration) -> impl Future<Output = Result<()>> + Send {
        WaitCall::named(self, name.as_ref()).time(WaitTime::AfterMs(millis(time))).map_ok(drop)
    }

    /// Waits until the moment that the first run which got here named. A moment in the past ends the wait at once.
    ///
    /// # Errors
    /// [`Error::NameReused`](crate::Error::NameReused).
    pub fn sleep_until(
        &self,
        name: impl AsRef<str>,
        time: impl Into<Timestamp>,
    ) -> impl Future<Output = Result<()>> + Send {
        WaitCall::named(self, name.as_ref()).time(WaitTime::At(time.into())).map_ok(drop)
    }

    /// The time by the store's clock, which waits follow. It differs in each run, so read it in a [step](Self::step).
    pub fn now(&self) -> Timestamp {
        self.tree().common().store.now()
    }

    /// Waits for the first of several things. The first to be recorded wins: an ask that loses is closed, and signals and
    /// messages that lose stay unread.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use subagents::{Turn, TurnResult, Woken};
    /// async fn order(turn: Turn) -> TurnResult {
    ///     let day = Duration::from_secs(86_400);
    ///     Ok(match turn.wait_for("payment").signal::<u32>("paid").message().timeout(day).await? {
    ///         Woken::Signal { value, .. } => format!("paid {value}"),
    ///         Woken::Message(message) => format!("the customer wrote: {}", message.text()),
    ///         _ => "not paid".into(),
    ///     })
    /// }
    /// ```
    ///
    /// # Errors
    /// As for [`approve`](Self::approve) and [`signal`](Self::signal), or [`Error::Invalid`](crate::Error::Invalid) if
    /// the wait is given nothing to wait for.
    pub fn wait_for(&self, name: impl AsRef<str>) -> PendingWait<'_> {
        PendingWait(WaitCall::named(self, name.as_ref()))
    }
}

/// What ended a [wait](Turn::wait_for).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Woken {
    /// The wait's time was up, or else its ask ran out of [time](crate::Limits::ask_timeout).
    Time,
    /// A person has answered.
    #[non_exhaustive]
    Answer {
        /// The answer, which fits the ask's schema.
        value: Value,
        /// The person's reason, if they gave one with a no.
        why: Option<String>,
    },
    /// A signal came.
    Signal {
        /// The signal's name.
        name: String,
        /// Its value, which fits the type that the wait named.
        value: Value,
    },
    /// This message came, and has left the inbox.
    Message(Message),
}

/// The future of [`Turn::wait_for`]. Say what it waits for before it is awaited.
#[must_use = "a wait does nothing until it is awaited"]
pub struct PendingWait<'a>(WaitCall<'a>);

impl PendingWait<'_> {
    /// Ends the wait this long after the first run that got here.
    pub fn timeout(self, time: Duration) -> Self {
        Self(self.0.time(WaitTime::AfterMs(millis(time))))
    }

    /// Ends the wait at this moment. It replaces a [`timeout`](Self::timeout).
    pub fn until(self, time: impl Into<Timestamp>) -> Self {
        Self(self.0.time(WaitTime::At(time.into())))
    }

    /// Asks a person. A wait has one ask, so this replaces an earlier one.
    pub fn ask(self, ask: Ask) -> Self {
        Self(self.0.ask(Ok(ask)))
    }

    /// Takes a [signal](Turn::signal) of this name, whose value must fit the schema of `T`. Call this once for each name.
    #[cfg(feature = "schemas")]
    pub fn signal<T: schemars::JsonSchema>(self, name: impl AsRef<str>) -> Self {
        self.signal_with_schema(name, crate::json::schema_of::<T>())
    }

    /// Like [`signal`](Self::signal), with a JSON Schema in place of a type.
    #[cfg(feature = "schemas")]
    pub fn signal_with_schema(self, name: impl AsRef<str>, schema: Value) -> Self {
        Self(self.0.signal(name.as_ref(), schema))
    }

    /// Takes the oldest unread message, from a person, the parent or a child. A child's ending is no message here.
    pub fn message(self) -> Self {
        Self(self.0.message())
    }
}

impl Future for PendingWait<'_> {
    type Output = Result<Woken>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let parse = |json: &str| serde_json::from_str(json).unwrap_or_default();
        Poll::Ready(match ready!(Pin::new(&mut self.0).poll(context))? {
            WaitEnd::Time => Ok(Woken::Time),
            WaitEnd::Answer { json, why } => {
                Ok(Woken::Answer { value: parse(&json), why: why.map(|why| why.to_string()) })
            }
            WaitEnd::Signal(signal) => Ok(Woken::Signal { name: signal.name.to_string(), value: parse(&signal.json) }),
            WaitEnd::Message(message) => Ok(Woken::Message(message)),
            WaitEnd::WrongSignal { .. } | WaitEnd::Dropped => Err(Reply::mismatch()),
        })
    }
}

impl fmt::Debug for PendingWait<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PendingWait").finish_non_exhaustive()
    }
}
