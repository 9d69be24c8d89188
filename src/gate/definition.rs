//! The limits that a user gives a gate. The serde names here are a stored format.

use std::{str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{Error, Result, text::quote, time::millis};

const MAX_NAME_BYTES: usize = 200;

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
    pub(super) at_once: Option<u32>,
    pub(super) rate: Option<Rate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Rate {
    pub permits: u32,
    pub period_ms: u64,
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

    /// At most this many permits are given in any `period`. A gate has only one rate. To keep to two rates, enter two
    /// gates.
    pub fn per(self, permits: u32, period: Duration) -> Self {
        Self { rate: Some(Rate { permits, period_ms: millis(period) }), ..self }
    }

    fn lets_anybody_pass(&self) -> bool {
        self.at_once != Some(0) && self.rate.is_none_or(|rate| rate.permits > 0 && rate.period_ms > 0)
    }

    pub(crate) fn validate(&self, name: &str) -> Result<()> {
        if !is_gate_name(name) {
            return Err(Error::invalid(format!(
                "{} cannot name a gate, which needs 1 to {MAX_NAME_BYTES} bytes, with no control character",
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
    (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control)
}

impl FromStr for Gate {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match parse_gate(text) {
            Some(gate) if gate.lets_anybody_pass() => Ok(gate),
            _ => Err(Error::invalid(format!(
                "{} is no gate's limit; write 5 for five at once, 60/1m for sixty a minute, or 5,60/1m for both",
                quote(text)
            ))),
        }
    }
}

/// Gives `None` if a part cannot be read, or if two parts set the same limit.
fn parse_gate(text: &str) -> Option<Gate> {
    let mut gate = Gate::new();
    for part in text.split(',') {
        gate = match part.split_once('/') {
            None if gate.at_once.is_none() => gate.at_once(parse_permits(part)?),
            Some((permits, period)) if gate.rate.is_none() => gate.per(parse_permits(permits)?, parse_period(period)?),
            _ => return None,
        };
    }
    Some(gate)
}

fn parse_permits(text: &str) -> Option<u32> {
    text.trim().parse().ok()
}

/// A unit without a number means one of that unit, so `60/m` is `60/1m`.
fn parse_period(text: &str) -> Option<Duration> {
    let text = text.trim();
    match humantime::parse_duration(text) {
        Ok(period) => Some(period),
        Err(_) => humantime::parse_duration(&format!("1{text}")).ok(),
    }
}
