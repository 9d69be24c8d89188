//! The permit that a turn holds at a gate.

use std::{
    fmt,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::Duration,
};

use crate::{
    Text, Turn,
    gate::{Grant, Report, Request, Verdict},
    text::head,
    time::millis,
};

const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// The first pause after "too many requests", if the service names none.
const FIRST_THROTTLED_MS: u64 = 1_000;
/// The first pause after a usage limit, if the service names none.
const FIRST_LIMITED_MS: u64 = 4_000;
/// How much is kept of a service's reason for a limit. The reason is stored with each turn that waits.
const WHY_BYTES: usize = 300;
/// How much is kept of the reason for a refusal.
const REFUSAL_BYTES: usize = 2_000;

/// A turn's right to pass a gate. The permit is given back when it is dropped, or when its process dies.
#[must_use = "a permit is given back when it is dropped"]
pub struct Permit {
    grant: Grant,
    holder: Turn,
    /// The gatekeeper has been told what the holder found out about the service.
    has_verdict: AtomicBool,
}

impl Permit {
    pub(super) fn new(grant: Grant, holder: Turn) -> Self {
        Self { grant, holder, has_verdict: AtomicBool::new(false) }
    }

    /// Pauses the gate, so that it gives no permit to anybody for this long. A pause lasts at most five minutes.
    pub fn pause_gate(&self, time: Duration) {
        self.grant.send(Request::Pause { ms: millis(time.min(LONGEST_PAUSE)) });
    }

    /// Says that the service works. If the service had a limit, the turns that wait for it now follow, without
    /// waiting for this permit to be dropped.
    pub fn succeeded(&self) {
        let had_verdict = self.has_verdict.swap(true, SeqCst);
        if !had_verdict {
            self.holder.live.parking.note_successful_call();
            self.grant.send(Request::Verdict { permit: self.grant.number, verdict: Verdict::Works });
        }
    }

    /// Says that the service has reached a usage limit. Call [`Turn::enter_service`] again to wait for its end.
    ///
    /// The gate pauses for `resets_in`, but at most half an hour. With `None` it pauses for four seconds, and then twice as
    /// long each time, up to five minutes.
    pub fn limited(self, resets_in: Option<Duration>, why: &str) {
        let report = self.report(resets_in, FIRST_LIMITED_MS, why);
        self.give_back(Verdict::Limited(report));
    }

    /// Like [`limited`](Self::limited), for "too many requests". The first pause is a second, and this process then
    /// makes half as many calls at once. Successes raise that number again.
    pub fn throttled(self, retry_after: Option<Duration>, why: &str) {
        let report = self.report(retry_after, FIRST_THROTTLED_MS, why);
        self.give_back(Verdict::Throttled(report));
    }

    /// Says that waiting will not help, as after a failed login. For half a minute, [`Turn::enter_service`] fails with
    /// `why` in this process.
    pub fn refuse_all(self, why: &str) {
        let why = self.mask_and_cut(why, REFUSAL_BYTES);
        self.give_back(Verdict::Refused(why));
    }

    fn report(&self, pause: Option<Duration>, first_guess_ms: u64, why: &str) -> Report {
        Report { why: self.mask_and_cut(why, WHY_BYTES), named_ms: pause.map(millis), first_guess_ms }
    }

    fn mask_and_cut(&self, why: &str, most_bytes: usize) -> Text {
        let masked = self.holder.mask(why);
        head(masked.trim(), most_bytes).into()
    }

    fn give_back(self, verdict: Verdict) {
        self.has_verdict.store(true, SeqCst);
        self.grant.send(Request::Verdict { permit: self.grant.number, verdict });
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        // A turn that was stopped has not found out whether the service works.
        if !self.holder.cancellation().is_cancelled() {
            self.succeeded();
        }
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit").field("gate", &self.grant.gate).finish_non_exhaustive()
    }
}
