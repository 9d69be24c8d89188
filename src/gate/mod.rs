//! Named limits that every tree, process and worker of a store shares.
//!
//! Each gate is one [`Ledger`] in the store, which a worker reads, updates and swaps back if nobody else has meanwhile.

mod ledger;
mod messages;
mod restraint;
mod usage_limit;

use std::{str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

pub(crate) use self::{
    ledger::{Claim, Ledger, Want},
    messages::{Admission, GateMessage, Grant, Request, Verdict, Waiter},
    restraint::Restraint,
    usage_limit::{Report, UsageLimit},
};
use crate::{Error, Result, text::quote, time::millis};

const MAX_NAME: usize = 200;

/// How many permits a gate gives at once, and how many in any stretch of time. It parses from `5`, `60/1m` and
/// `5,60/1m`.
///
/// ```
/// # use subagents::Gate;
/// # use std::time::Duration;
/// assert_eq!("5,60/1m".parse(), Ok(Gate::new().at_once(5).per(60, Duration::from_secs(60))));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
pub struct Gate {
    at_once: Option<u32>,
    rate: Option<Rate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Rate {
    permits: u32,
    period_ms: u64,
}

impl Gate {
    /// A gate with no limit. It can still be [paused](crate::Permit::pause_gate).
    pub fn new() -> Self {
        Self::default()
    }

    /// At most this many permits are held at any moment.
    pub fn at_once(self, permits: u32) -> Self {
        Self { at_once: Some(permits), ..self }
    }

    /// At most this many permits are given in any `period`. A gate has one rate, so enter two gates for two.
    pub fn per(self, permits: u32, period: Duration) -> Self {
        Self { rate: Some(Rate { permits, period_ms: millis(period) }), ..self }
    }

    fn lets_anybody_pass(&self) -> bool {
        self.at_once != Some(0) && self.rate.is_none_or(|rate| rate.permits > 0 && rate.period_ms > 0)
    }

    pub(crate) fn validate(&self, name: &str) -> Result<()> {
        if !is_gate_name(name) {
            return Err(Error::invalid(format!(
                "{} cannot name a gate, which needs 1 to {MAX_NAME} bytes, with no control character",
                quote(name)
            )));
        }
        if !self.lets_anybody_pass() {
            return Err(Error::invalid(format!(
                "nobody could pass the gate {}; make its numbers and period above zero",
                quote(name)
            )));
        }
        Ok(())
    }
}

pub(crate) fn is_gate_name(name: &str) -> bool {
    (1..=MAX_NAME).contains(&name.len()) && !name.contains(char::is_control)
}

impl FromStr for Gate {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let add = |gate: Self, part: &str| match part.split_once('/') {
            None if gate.at_once.is_none() => Some(gate.at_once(part.trim().parse().ok()?)),
            Some((permits, period)) if gate.rate.is_none() => {
                // `60/m` is `60/1m`.
                let period = humantime::parse_duration(period.trim())
                    .or_else(|_| humantime::parse_duration(&format!("1{}", period.trim())));
                Some(gate.per(permits.trim().parse().ok()?, period.ok()?))
            }
            _ => None,
        };
        text.split(',').try_fold(Self::new(), add).filter(Self::lets_anybody_pass).ok_or_else(|| {
            Error::invalid(format!(
                "{} is no gate's limit; write 5 for five at once, 60/1m for sixty a minute, or 5,60/1m for both",
                quote(text)
            ))
        })
    }
}
