//! What model calls have used.

use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize};

const NANODOLLARS_PER_DOLLAR: f64 = 1e9;

/// Tokens, cost and calls, for one model call or a sum of them.
///
/// ```
/// # use subagents::Usage;
/// // The second call has no known price: it is counted, and not priced at zero.
/// let usage = Usage::call(1200, 80).cost(0.004) + Usage::call(300, 20);
/// assert_eq!(Usage::call(1, 1).cost(f64::NAN).unpriced_calls(), 1);
/// assert_eq!((usage.calls(), usage.unpriced_calls(), usage.cost_usd()), (2, 1, 0.004));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    input_tokens: u64,
    output_tokens: u64,
    calls: u64,
    unpriced_calls: u64,
    /// The cost is kept in whole billionths of a dollar, so that sums do not depend on their order.
    #[serde(rename = "cost_usd", with = "dollars")]
    nanodollars: u64,
    #[serde(skip_serializing_if = "crate::json::is_default")]
    uncounted_calls: u64,
    #[serde(skip_serializing_if = "crate::json::is_default")]
    cached_tokens: u64,
}

impl Usage {
    /// One model call, with no known price.
    pub fn call(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, calls: 1, unpriced_calls: 1, ..Self::default() }
    }

    /// One call of which neither the tokens nor the price is known.
    pub fn unknown() -> Self {
        Self { uncounted_calls: 1, ..Self::call(0, 0) }
    }

    /// The calls that [`tokens`](Self::tokens) leaves out.
    pub fn uncounted_calls(&self) -> u64 {
        self.uncounted_calls
    }

    /// Gives these calls a price, in US dollars. One that is negative or not finite leaves them as they are.
    #[must_use]
    pub fn cost(self, usd: f64) -> Self {
        if usd.is_finite() && usd >= 0.0 {
            Self { unpriced_calls: 0, nanodollars: nanodollars(usd), ..self }
        } else {
            self
        }
    }

    /// Says how many of the input tokens were read from the provider's cache.
    #[must_use]
    pub fn cached(self, cached_tokens: u64) -> Self {
        Self { cached_tokens, ..self }
    }

    /// The part of [`input_tokens`](Self::input_tokens) that was read from a cache.
    pub fn cached_tokens(&self) -> u64 {
        self.cached_tokens
    }

    /// Tokens sent to models.
    pub fn input_tokens(&self) -> u64 {
        self.input_tokens
    }

    /// Tokens that models wrote.
    pub fn output_tokens(&self) -> u64 {
        self.output_tokens
    }

    /// Input and output tokens together.
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    /// All calls, priced or not.
    pub fn calls(&self) -> u64 {
        self.calls
    }

    /// The calls that [`cost_usd`](Self::cost_usd) leaves out.
    pub fn unpriced_calls(&self) -> u64 {
        self.unpriced_calls
    }

    /// The cost of the calls that have a price.
    pub fn cost_usd(&self) -> f64 {
        self.nanodollars as f64 / NANODOLLARS_PER_DOLLAR
    }

    pub(crate) fn nanodollars(&self) -> u64 {
        self.nanodollars
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        self += other;
        self
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.calls = self.calls.saturating_add(other.calls);
        self.unpriced_calls = self.unpriced_calls.saturating_add(other.unpriced_calls);
        self.uncounted_calls = self.uncounted_calls.saturating_add(other.uncounted_calls);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.nanodollars = self.nanodollars.saturating_add(other.nanodollars);
    }
}

pub(crate) fn nanodollars(usd: f64) -> u64 {
    (usd * NANODOLLARS_PER_DOLLAR).round() as u64
}

/// Stores a number of nanodollars as dollars.
mod dollars {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(nanodollars: &u64, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_f64(*nanodollars as f64 / super::NANODOLLARS_PER_DOLLAR)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
        f64::deserialize(input).map(super::nanodollars)
    }
}
