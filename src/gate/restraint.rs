//! Pure: how one process holds back from a service that has refused it.
//!
//! None of this is stored, since another process may have another key.

use crate::{Text, Timestamp};

/// How long after the last "too many requests" the number of calls stays lowered.
const LOWERED_MS: u64 = 5 * 60_000;
/// How long after a failed login no turn tries again.
const REFUSED_MS: u64 = 30_000;

#[derive(Default)]
pub(crate) struct Restraint {
    lowered: Option<Lowered>,
    refusal: Option<Refusal>,
}

struct Lowered {
    at_once: u32,
    /// Since `at_once` last changed.
    successes: u32,
    /// Permits with a lower number were given before it was last lowered, so their refusals are no news.
    first_permit: u64,
    until: Timestamp,
}

struct Refusal {
    why: Text,
    until: Timestamp,
}

impl Restraint {
    /// Halves the calls at once. `held` counts the permit that was throttled.
    pub fn throttled(&mut self, permit: u64, next_permit: u64, held: u32, now: Timestamp) {
        let mut at_once = held;
        if let Some(lowered) = &self.lowered {
            if permit < lowered.first_permit {
                return;
            }
            at_once = at_once.min(lowered.at_once);
        }
        self.lowered = Some(Lowered {
            at_once: (at_once / 2).max(1),
            successes: 0,
            first_permit: next_permit,
            until: now.plus(LOWERED_MS),
        });
    }

    /// One more call may run at once after each full round of successes.
    pub fn succeeded(&mut self) {
        let Some(lowered) = &mut self.lowered else { return };
        lowered.successes += 1;
        if lowered.successes >= lowered.at_once {
            lowered.at_once = lowered.at_once.saturating_add(1);
            lowered.successes = 0;
        }
    }

    pub fn refuse(&mut self, why: Text, now: Timestamp) {
        self.refusal = Some(Refusal { why, until: now.plus(REFUSED_MS) });
    }

    pub fn forget_old(&mut self, now: Timestamp) {
        self.lowered.take_if(|lowered| lowered.until <= now);
        self.refusal.take_if(|refusal| refusal.until <= now);
    }

    /// How many more permits this process may take.
    pub fn room(&self, held: u32) -> u32 {
        self.lowered.as_ref().map_or(u32::MAX, |lowered| lowered.at_once.saturating_sub(held))
    }

    pub fn refusal(&self) -> Option<&Text> {
        self.refusal.as_ref().map(|refusal| &refusal.why)
    }

    pub fn is_empty(&self) -> bool {
        self.lowered.is_none() && self.refusal.is_none()
    }
}
