//! The eight statuses, and the one table of changes between them.

use serde::{Deserialize, Serialize};

/// Where an agent stands.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    Serialize,
    Deserialize,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", parse_err_ty = crate::Error, parse_err_fn = crate::Error::unknown_word)]
pub enum Status {
    /// Work is owed and no turn exists. A [`QueueReason`] says why.
    Queued,
    /// A live turn exists.
    Running,
    /// The last turn succeeded.
    Completed,
    /// The last turn returned an error or panicked.
    Failed,
    /// The last turn passed its deadline.
    TimedOut,
    /// The last turn was cancelled.
    Cancelled,
    /// The last turn was lost in a crash, and nobody knows what it did. Final.
    Detached,
    /// Put away for good. Final.
    Closed,
}

use Status::{Cancelled, Closed, Completed, Detached, Failed, Queued, Running, TimedOut};

/// Each status, in the order of the enum, with the statuses that it may become.
const TABLE: [(Status, &[Status]); 8] = [
    (Queued, &[Running, Failed, TimedOut, Cancelled, Detached, Closed]),
    (Running, &[Queued, Completed, Failed, TimedOut, Cancelled, Detached]),
    (Completed, &[Queued, Running, Closed]),
    (Failed, &[Queued, Running, Closed]),
    (TimedOut, &[Queued, Running, Closed]),
    (Cancelled, &[Queued, Running, Closed]),
    (Detached, &[]),
    (Closed, &[]),
];

impl Status {
    /// All eight statuses.
    pub const ALL: [Self; 8] = [Queued, Running, Completed, Failed, TimedOut, Cancelled, Detached, Closed];

    /// The statuses in which no work is owed.
    pub const TERMINAL: [Self; 6] = [Completed, Failed, TimedOut, Cancelled, Detached, Closed];

    /// Whether no work is owed.
    pub fn is_terminal(self) -> bool {
        !matches!(self, Queued | Running)
    }

    /// Whether this status can never change again.
    pub fn is_final(self) -> bool {
        self.successors().is_empty()
    }

    /// The statuses that this one may become.
    pub fn successors(self) -> &'static [Self] {
        let (_, successors) = TABLE[self as usize];
        successors
    }

    /// Whether the table allows the change from this status to `next`.
    pub fn can_become(self, next: Self) -> bool {
        self.successors().contains(&next)
    }

    /// The one status that stands for several outcomes. It is never `detached`, since nothing may follow that status.
    pub(crate) fn worst(occurs: impl Fn(Self) -> bool) -> Self {
        if occurs(Failed) || occurs(Detached) {
            Failed
        } else if occurs(TimedOut) {
            TimedOut
        } else if occurs(Cancelled) {
            Cancelled
        } else {
            Completed
        }
    }

    /// Every change that the table allows, as (from, to).
    pub fn transitions() -> impl Iterator<Item = (Self, Self)> {
        TABLE.into_iter().flat_map(|(from, successors)| successors.iter().map(move |&to| (from, to)))
    }
}

/// What a queued agent is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum QueueReason {
    /// Room under the caps, on a worker that has its runner.
    Slot,
    /// A message or an ending: its turn returned while its children were at work.
    Children,
    /// A person's answer.
    Ask,
    /// The end of the pause before its next attempt.
    Retry,
    /// The end of a [sleep](crate::Turn::sleep).
    Timer,
    /// The end of a [rate or usage limit](crate::Turn::enter_service).
    Limit,
    /// A [signal](crate::Turn::signal).
    Signal,
    /// A message, for which a lead [waits](crate::Turn::wait_for).
    Message,
    /// Code that fits what the turn has saved. [`WaitsFor::Code`](crate::WaitsFor::Code) says what does not fit.
    Blocked,
    /// The siblings that it comes [after](crate::Spawn::after), to complete.
    After,
}

impl QueueReason {
    /// Whether the agent has handed back its runner until something comes, and is not merely waiting for its next start.
    pub(crate) fn is_suspension(self) -> bool {
        match self {
            Self::Slot | Self::Retry | Self::After => false,
            Self::Children | Self::Ask | Self::Timer | Self::Limit | Self::Signal | Self::Message | Self::Blocked => {
                true
            }
        }
    }

    /// Whether the agent goes on only when somebody outside its tree acts.
    pub fn needs_somebody(self) -> bool {
        match self {
            Self::Ask | Self::Signal | Self::Message | Self::Blocked => true,
            Self::Slot | Self::Children | Self::Retry | Self::Timer | Self::Limit | Self::After => false,
        }
    }
}
