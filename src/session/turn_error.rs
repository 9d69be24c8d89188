//! How a runner says that its turn failed.

use std::fmt;

use crate::{
    Error, StopReason, Text,
    lifecycle::{Exit, StepFailure},
};

/// A failed turn. Its text is stored, and shown to the parent.
///
/// `?` turns any standard error, an `anyhow::Error`, a `Box<dyn Error>` or a string into a `TurnError`. For anything
/// else that can be displayed, write `.map_err(TurnError::new)?`.
#[derive(Clone, Debug, Eq)]
pub struct TurnError {
    message: Text,
    reason: StopReason,
    transient: bool,
    permanent: bool,
    partial: Option<Text>,
    /// The stored name of the step that gave this error. If the error ends the run, that step is tried again.
    failed_step: Option<Text>,
}

/// Two errors are equal if they say the same, whichever step gave each.
impl PartialEq for TurnError {
    fn eq(&self, other: &Self) -> bool {
        self.to_failure() == other.to_failure()
    }
}

impl TurnError {
    /// An ordinary error. It fails the turn at once, but a step with a [`retry`](crate::Step::retry) is tried again.
    pub fn new(message: impl fmt::Display) -> Self {
        Self {
            message: message.to_string().into(),
            reason: StopReason::Error,
            transient: false,
            permanent: false,
            partial: None,
            failed_step: None,
        }
    }

    /// An error that trying again would not mend, such as a card that was declined. A step's
    /// [`retry`](crate::Step::retry) gives up at once.
    pub fn permanent(message: impl fmt::Display) -> Self {
        Self { permanent: true, ..Self::new(message) }
    }

    /// An error that may pass. The turn is tried again if its spec has a [`Retry`](crate::Retry).
    pub fn transient(message: impl fmt::Display) -> Self {
        Self { transient: true, ..Self::new(message) }
    }

    /// Sets a more exact reason than [`StopReason::Error`]: `MaxTokens`, `MaxSteps`, `OutputLimit` or `BudgetExhausted`.
    /// Any other reason is ignored, since only the runtime gives those.
    #[must_use]
    pub fn stop_reason(self, reason: StopReason) -> Self {
        use StopReason::{BudgetExhausted, MaxSteps, MaxTokens, OutputLimit};
        if matches!(reason, MaxTokens | MaxSteps | OutputLimit | BudgetExhausted) {
            self.with_reason(reason)
        } else {
            self
        }
    }

    /// Adds what the turn had produced. That is kept as the turn's output, marked as cut short.
    #[must_use]
    pub fn partial_output(self, output: impl AsRef<str>) -> Self {
        let output = output.as_ref();
        let partial = if output.is_empty() { None } else { Some(Text::new(output)) };
        Self { partial, ..self }
    }

    /// Whether this is the saved failure of a [step](crate::Turn::step). An error that kept a step from being tried, such as a
    /// name that is used twice, is not.
    pub fn is_saved(&self) -> bool {
        self.failed_step.is_some()
    }

    /// Unlike [`stop_reason`](Self::stop_reason), this takes any reason.
    pub(crate) fn with_reason(self, reason: StopReason) -> Self {
        Self { reason, ..self }
    }

    pub(crate) fn into_exit(self) -> Exit {
        let Self { message, reason, transient, partial, failed_step, .. } = self;
        Exit::Failed { error: message, reason, transient, partial, ended_by: Vec::from_iter(failed_step) }
    }

    pub(crate) fn failed_step(&self) -> Option<&Text> {
        self.failed_step.as_ref()
    }

    pub(crate) fn to_failure(&self) -> StepFailure {
        StepFailure {
            error: self.message.clone(),
            reason: self.reason,
            transient: self.transient,
            permanent: self.permanent,
            partial: self.partial.clone(),
            will_retry: false,
            dropped: false,
        }
    }

    pub(crate) fn of_step(step: &Text, failure: StepFailure) -> Self {
        let StepFailure { error, reason, transient, permanent, partial, .. } = failure;
        Self { message: error, reason, transient, permanent, partial, failed_step: Some(step.clone()) }
    }
}

impl fmt::Display for TurnError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message.fmt(f)
    }
}

// `TurnError` is not itself a standard error, or this would overlap with `From<T> for T`.
impl<E: Into<Box<dyn std::error::Error>>> From<E> for TurnError {
    fn from(error: E) -> Self {
        let error: Box<dyn std::error::Error> = error.into();
        let messages: Vec<String> = with_causes(&*error).map(ToString::to_string).collect();
        let plain = Self::new(messages.join(": "));
        match with_causes(&*error).find_map(|cause| cause.downcast_ref::<Error>()) {
            Some(Error::BudgetExhausted) => plain.stop_reason(StopReason::BudgetExhausted),
            Some(ours) => Self { transient: ours.is_transient(), ..plain },
            // An `anyhow::Error` hides the type of the error that it was made from.
            None if messages.contains(&Error::BudgetExhausted.to_string()) => {
                plain.stop_reason(StopReason::BudgetExhausted)
            }
            None => plain,
        }
    }
}

/// The error, then its source, then the source of that, and so on.
fn with_causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}
