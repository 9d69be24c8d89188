//! Pure: how one process holds back from a service that has refused it.
//!
//! None of this is stored, since another process may have another key.

use crate::{Text, Timestamp};

/// How long after the last "too many requests" the number of calls stays lowered.
const LOWERED_MS: u64 = 5 * 60_000;
/// How long after a failed login no turn tries again.
const REFUSED_MS: u64 = 30_000;

/// What keeps this process from calling one service as often as its gate allows.
#[derive(Default)]
pub(crate) struct Restraint {
    lowered: Option<LoweredConcurrency>,
    refusal: Option<ServiceRefusal>,
}

/// A cap on the calls that run at once, after the service has answered "too many requests".
struct LoweredConcurrency {
    at_once: u32,
    /// How many calls have succeeded since `at_once` last changed.
    successes: u32,
    /// Permits with a lower number were given before `at_once` was last lowered. If their calls are throttled too, that
    /// says nothing about the new cap.
    first_permit: u64,
    until: Timestamp,
}

/// A failure that waiting will not mend, such as a failed login.
struct ServiceRefusal {
    why: Text,
    until: Timestamp,
}

impl Restraint {
    /// Halves the number of calls that may run at once, since the call of `permit` was throttled. `held` is how many
    /// permits this process holds, including that one.
    pub fn throttled(&mut self, permit: u64, next_permit: u64, held: u32, now: Timestamp) {
        let mut at_once = held;
        if let Some(lowered) = &self.lowered {
            if permit < lowered.first_permit {
                return;
            }
            at_once = at_once.min(lowered.at_once);
        }
        self.lowered = Some(LoweredConcurrency {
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

    /// Keeps the turns of this process from trying the service for a while.
    pub fn refuse(&mut self, why: Text, now: Timestamp) {
        self.refusal = Some(ServiceRefusal { why, until: now.plus(REFUSED_MS) });
    }

    /// Lifts each restraint whose time is over.
    pub fn forget_old(&mut self, now: Timestamp) {
        self.lowered.take_if(|lowered| lowered.until <= now);
        self.refusal.take_if(|refusal| refusal.until <= now);
    }

    /// How many more permits this process may take.
    pub fn room(&self, held: u32) -> u32 {
        match &self.lowered {
            Some(lowered) => lowered.at_once.saturating_sub(held),
            None => u32::MAX,
        }
    }

    /// Why no turn of this process may try the service now.
    pub fn refusal(&self) -> Option<&Text> {
        self.refusal.as_ref().map(|refusal| &refusal.why)
    }

    pub fn is_empty(&self) -> bool {
        self.lowered.is_none() && self.refusal.is_none()
    }
}
