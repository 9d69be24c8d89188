//! The waits that give a value of the lead's own type: signals and questions.

use std::{
    fmt,
    marker::PhantomData,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures_util::FutureExt;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{name::ClaimedName, wait_call::WaitCall};
use crate::{
    Ask, Error, Result, Text, Turn, json,
    lifecycle::{Reply, WaitEnd, WaitTime, saved_name},
    time::millis,
};

/// # Signals and questions
///
/// These methods [wait](#waiting) for a value of your own type.
impl Turn {
    /// Waits for the next signal of this name, which [`Session::signal`](crate::Session::signal) or `subagents signal` sends.
    ///
    /// A signal is kept until it is read, so it may come before the wait, or before the turn. Each call reads one signal,
    /// the oldest first. While the lead waits, a value that is no `T` is refused to its sender.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use subagents::{Turn, TurnResult};
    /// async fn order(turn: Turn) -> TurnResult {
    ///     let cents: Option<u64> = turn.signal("paid").timeout(Duration::from_secs(86_400)).await?;
    ///     Ok(if cents.is_some() { "shipped" } else { "not paid" }.into())
    /// }
    /// ```
    ///
    /// # Errors
    /// [`Error::TypeMismatch`] if a signal that came before the wait is no `T`. A signal that does not fit the
    /// schema of `T` stays unread. The next call waits for one that fits. [`Error::NameReused`] if the lead already waits for this signal.
    pub fn signal<T: DeserializeOwned + JsonSchema>(&self, name: impl AsRef<str>) -> PendingValue<'_, T> {
        self.signal_with_schema(name, json::schema_of::<T>())
    }

    /// Like [`signal`](Self::signal), with a JSON Schema in place of the type's own.
    pub fn signal_with_schema<T: DeserializeOwned>(&self, name: impl AsRef<str>, schema: Value) -> PendingValue<'_, T> {
        let name = name.as_ref();
        let scope = self.scope();
        let stored = saved_name::signal(scope.as_ref().map_or("", |scope| &scope.prefix), name);
        let claimed = ClaimedName::claim_stored(self, name, stored, scope);
        PendingValue::new(name, WaitCall::new(self, claimed).one_of_many().signal(name, schema))
    }

    /// Asks a person for a `T`. An answer that does not fit the schema of `T` is turned away, and the ask stays open.
    ///
    /// As with [`approve`](Self::approve), the person is asked once, and a later run with another prompt is blocked.
    ///
    /// # Errors
    /// As for [`approve`](Self::approve).
    pub fn question<T: DeserializeOwned + JsonSchema>(
        &self,
        name: impl AsRef<str>,
        prompt: impl AsRef<str>,
    ) -> PendingValue<'_, T> {
        let name = name.as_ref();
        PendingValue::new(name, WaitCall::named(self, name).ask(Ok(Ask::new(prompt, json::schema_of::<T>()))))
    }
}

/// The future of [`Turn::signal`] or [`Turn::question`].
#[must_use = "a wait does nothing until it is awaited"]
pub struct PendingValue<'a, T> {
    name: Text,
    call: WaitCall<'a>,
    value: PhantomData<fn() -> T>,
}

impl<'a, T: DeserializeOwned> PendingValue<'a, T> {
    fn new(name: &str, call: WaitCall<'a>) -> Self {
        Self { name: name.into(), call: call.of_type(check_type::<T>), value: PhantomData }
    }

    /// Gives `None` if no value has come this long after the first run that got here. A later signal is kept for the next
    /// wait, and a later answer is refused.
    pub fn timeout(self, time: Duration) -> impl Future<Output = Result<Option<T>>> + Send + use<'a, T> {
        self.call.time(WaitTime::AfterMs(millis(time))).map(read::<T>)
    }
}

fn check_type<T: DeserializeOwned>(json: &str) -> Result<(), String> {
    match serde_json::from_str::<T>(json) {
        Ok(_) => Ok(()),
        Err(error) => Err(format!("it is no `{}`: {error}", std::any::type_name::<T>())),
    }
}

/// Gives `None` if the wait's time was up.
fn read<T: DeserializeOwned>(end: Result<WaitEnd>) -> Result<Option<T>> {
    let json = match end? {
        WaitEnd::Answer { json, .. } => json,
        WaitEnd::Signal(signal) => signal.json,
        _ => return Ok(None),
    };
    // The wait has checked the type.
    serde_json::from_str(&json).map(Some).map_err(|_| Reply::mismatch())
}

impl<T: DeserializeOwned> Future for PendingValue<'_, T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let value = read(ready!(self.call.poll_unpin(context)))?;
        Poll::Ready(value.ok_or_else(|| Error::unanswered(&self.name)))
    }
}

impl<T> fmt::Debug for PendingValue<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PendingValue").field("name", &self.name).finish_non_exhaustive()
    }
}
