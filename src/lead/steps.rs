//! Steps: work whose value, or whose failure, is saved under a name.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use super::step_tries::{RetryPlan, StepRequest, run_step};
use crate::{Retry, Text, Turn, TurnError};

/// # Steps
///
/// A step saves its result under a name, so that a [lead](crate::Runner#leads) that is run again from the top does not
/// repeat it.
impl Turn {
    /// Does `work` and saves its value. If an earlier run of this turn saved a value under `name`, this gives that value
    /// and does not do the work. Work that a crash cuts short is done again.
    ///
    /// A failure is saved too, and frees the name for another try. A later run gets the same failures in the same order, so
    /// it takes the same path. Only a failure that ended the run is tried again, by the turn's next attempt or a retry.
    ///
    /// The messages that the work takes, and the usage that it records, are committed with the value. If the saved value is
    /// no `T`, the lead is [blocked](crate::QueueReason::Blocked).
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use subagents::{Retry, Turn, TurnError, TurnResult};
    /// # async fn charge(_order: &str, _idempotency_key: String) -> Result<String, TurnError> { Ok(String::new()) }
    /// async fn pay(turn: Turn) -> TurnResult {
    ///     let step = turn.step("charge", || charge(turn.task(), turn.key("charge")));
    ///     step.retry(Retry::attempts(5)).timeout(Duration::from_secs(30)).await
    /// }
    /// ```
    ///
    /// # Errors
    /// That of `work`, or [`Error::NameReused`](crate::Error::NameReused) as a [`TurnError`] with its text. The value has
    /// the limits of a [note](Self::note).
    pub fn step<T, W>(&self, name: impl AsRef<str>, work: W) -> Step<'_, W, impl Future<Output = Result<T, TurnError>>>
    where
        T: Serialize + DeserializeOwned,
        W: StepWork<T>,
    {
        let request = StepRequest { turn: self, name: Text::new(name), work, retry: None, timeout: None };
        Step { request: Some(request), start: run_step::<T, W, W::Future>, running: None }
    }

    /// A key for the step `name`, which is the same in every try and every run, and differs from that of any other step,
    /// round, turn or agent. Give it to a service as the idempotency key of the step's call. It has 32 hex digits.
    pub fn key(&self, name: impl AsRef<str>) -> String {
        let name = name.as_ref();
        let path = match self.scope().as_deref() {
            Some(scope) => match &scope.step {
                Some(step) if step.chosen_name == name => step.key_path.clone(),
                _ => format!("{}{name}", scope.key_prefix),
            },
            None => name.to_owned(),
        };
        let hash = Sha256::digest(format!("{} {} {path}", self.agent_id(), self.id()));
        format!("{:032x}", u128::from_be_bytes(hash.first_chunk().copied().unwrap_or_default()))
    }
}

/// The work of a [step](Turn::step): any closure without arguments that gives a future of `Result<T, TurnError>`.
pub trait StepWork<T>: FnOnce() -> <Self as StepWork<T>>::Future {
    /// The future that the closure gives.
    type Future: Future<Output = Result<T, TurnError>>;
}

impl<T, W, F> StepWork<T> for W
where
    W: FnOnce() -> F,
    F: Future<Output = Result<T, TurnError>>,
{
    type Future = F;
}

/// The future of a [step](Turn::step). Set its options before it is awaited.
#[must_use = "a step does nothing until it is awaited"]
pub struct Step<'a, W, F> {
    request: Option<StepRequest<'a, W>>,
    start: fn(StepRequest<'a, W>) -> F,
    running: Option<Pin<Box<F>>>,
}

impl<W, F> Step<'_, W, F> {
    /// Tries the work again when it fails, as often as `policy` allows. The lead leaves memory for each pause, as in a
    /// [sleep](Turn::sleep), and no crash adds a try that was already made.
    ///
    /// Any error is tried again, except a [permanent](TurnError::permanent) one, and one with a
    /// [stop reason](TurnError::stop_reason) such as a spent budget. Each try calls a clone of the closure. The error of the
    /// last try is not transient, so that the spec's own `Retry` does not multiply the tries.
    pub fn retry(mut self, policy: Retry) -> Self
    where
        W: Clone,
    {
        if let Some(request) = &mut self.request {
            request.retry = Some(RetryPlan { policy, clone_work: W::clone });
        }
        self
    }

    /// Drops a try that takes longer than this, and fails it with a transient error. The turn's default deadline stands
    /// still meanwhile, since this limit takes its place.
    pub fn timeout(mut self, time: Duration) -> Self {
        if let Some(request) = &mut self.request {
            request.timeout = Some(time);
        }
        self
    }
}

// The work is only ever moved, and the future that runs it is boxed.
impl<W, F> Unpin for Step<'_, W, F> {}

impl<W, F: Future> Future for Step<'_, W, F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        if let Some(request) = self.request.take() {
            self.running = Some(Box::pin((self.start)(request)));
        }
        match &mut self.running {
            Some(running) => running.as_mut().poll(context),
            None => Poll::Pending,
        }
    }
}

impl<W, F> fmt::Debug for Step<'_, W, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Step").finish_non_exhaustive()
    }
}
