//! How a runner says that its turn failed.

use std::fmt;

use crate::{Error, StopReason, Text, lifecycle::Exit};

/// A failed turn. Its text is stored, and shown to the parent.
///
/// `?` turns any standard error, an `anyhow::Error`, a `Box<dyn Error>` or a string into one. For anything else that
/// can be displayed, write `.map_err(TurnError::new)?`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TurnError {
    message: Text,
    reason: StopReason,
    transient: bool,
    partial: Option<Text>,
}

impl TurnError {
    /// An error that trying again would not mend.
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string().into(), reason: StopReason::Error, transient: false, partial: None }
    }

    /// An error that may pass. The turn is tried again if its spec has a [`Retry`](crate::Retry).
    pub fn transient(message: impl fmt::Display) -> Self {
        Self { transient: true, ..Self::new(message) }
    }

    /// A more exact reason than [`StopReason::Error`]: `MaxTokens`, `MaxSteps`, `OutputLimit` or `BudgetExhausted`.
    /// The others are the runtime's to give, and are ignored.
    #[must_use]
    pub fn stop_reason(self, reason: StopReason) -> Self {
        use StopReason::{BudgetExhausted, MaxSteps, MaxTokens, OutputLimit};
        if matches!(reason, MaxTokens | MaxSteps | OutputLimit | BudgetExhausted) {
            Self { reason, ..self }
        } else {
            self
        }
    }

    /// What the turn had produced. It is kept as its output, marked as cut short.
    #[must_use]
    pub fn partial_output(self, output: impl AsRef<str>) -> Self {
        Self { partial: Some(output.as_ref()).filter(|output| !output.is_empty()).map(Text::new), ..self }
    }

    pub(crate) fn with_reason(self, reason: StopReason) -> Self {
        Self { reason, ..self }
    }

    pub(crate) fn into_exit(self) -> Exit {
        Exit::Failed { error: self.message, reason: self.reason, transient: self.transient, partial: self.partial }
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
        let error: &dyn std::error::Error = &*error.into();
        let chain = || std::iter::successors(Some(error), |error| error.source());
        let plain = Self::new(chain().map(ToString::to_string).collect::<Vec<String>>().join(": "));
        match chain().find_map(|error| error.downcast_ref::<Error>()) {
            Some(Error::BudgetExhausted) => plain.stop_reason(StopReason::BudgetExhausted),
            Some(ours) => Self { transient: ours.is_transient(), ..plain },
            None => plain,
        }
    }
}
