//! What holds an agent up.

use serde::{Deserialize, Serialize};

use super::AskId;
use crate::{Text, Timestamp};

/// What a queued or running agent waits for, other than a slot or its children.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum WaitsFor {
    /// The end of a [sleep](crate::Turn::sleep).
    #[non_exhaustive]
    Timer {
        /// When that is.
        until: Timestamp,
    },
    /// A permit.
    #[non_exhaustive]
    Gate {
        /// The gate's name.
        name: Text,
    },
    /// An answer.
    #[non_exhaustive]
    Person {
        /// The agent's oldest open ask.
        ask: AskId,
    },
    /// The end of a rate or usage limit.
    Limit(Box<LimitWait>),
    /// A [signal](crate::Turn::signal).
    #[non_exhaustive]
    Signal {
        /// A signal of any of these names ends the wait.
        names: Vec<Text>,
    },
    /// A message, for which a lead [waits](crate::Turn::wait_for).
    #[non_exhaustive]
    Message {},
    /// Code that fits what the turn has saved. The agent is [blocked](crate::QueueReason::Blocked).
    #[non_exhaustive]
    Code {
        /// Which call does not fit, and how.
        why: Text,
    },
}

impl std::fmt::Display for WaitsFor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Timer { until } => write!(f, "sleeps until {until}"),
            Self::Gate { name } => write!(f, "waits at the gate {name}"),
            Self::Person { ask } => write!(f, "waits for a person to answer ask {ask}"),
            Self::Signal { names } => {
                let names: Vec<&str> = names.iter().map(Text::as_str).collect();
                write!(f, "waits for the signal {}", names.join(" or "))
            }
            Self::Message {} => write!(f, "waits for a message"),
            Self::Code { why } => write!(f, "is blocked: {why}"),
            Self::Limit(limit) => {
                write!(f, "waits until {} for the limit of {}: {}", limit.until, limit.gate, limit.why)
            }
        }
    }
}

/// A rate or usage limit that a turn waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LimitWait {
    /// The gate of the model or the coding agent.
    pub gate: Text,
    /// When the service is tried again.
    pub until: Timestamp,
    /// What the service said.
    pub why: Text,
}
