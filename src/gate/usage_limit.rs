//! Pure: a rate or usage limit that a service has reported. The serde names here are a stored format.
//!
//! Nobody passes the gate until the pause has ended. Then one turn, the probe, tries the service, and the others wait for
//! what it finds.

use serde::{Deserialize, Serialize};

use crate::{Text, Timestamp, WorkerId};

/// A pause that the service did not name doubles after each failed probe, up to this length.
const LONGEST_GUESS_MS: u64 = 5 * 60_000;
/// However late the service says that its limit ends, it is tried this often. The user may have raised the limit.
const LONGEST_PAUSE_MS: u64 = 30 * 60_000;
/// A service that says "at once" is not called in a tight loop.
const SHORTEST_PAUSE_MS: u64 = 100;

/// A limit that is in force until a probe finds that the service works.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct UsageLimit {
    /// When the pause ends.
    pub until: Timestamp,
    /// The reason, in the service's own words.
    pub why: Text,
    /// The worker that has the probe's permit.
    pub prober: Option<WorkerId>,
    failed_probes: u32,
}

/// What a turn has been told by the service.
#[derive(Clone, Debug)]
pub(crate) struct Report {
    pub why: Text,
    /// The pause that the service named.
    pub named_ms: Option<u64>,
    /// The length of the first pause, if the service named none.
    pub first_guess_ms: u64,
}

impl UsageLimit {
    pub fn new(report: Report, now: Timestamp) -> Self {
        Self { until: now.plus(report.pause_ms(0)), why: report.why, prober: None, failed_probes: 0 }
    }

    /// The probe has met the limit again.
    pub fn renew(&mut self, report: Report, now: Timestamp) {
        self.failed_probes = self.failed_probes.saturating_add(1);
        self.until = now.plus(report.pause_ms(self.failed_probes));
        self.why = report.why;
        self.prober = None;
    }

    /// A call that began before the limit was known has met the limit too. Its report changes the pause only if the
    /// service has named a later end.
    pub fn confirm(&mut self, report: Report, now: Timestamp) {
        let until = now.plus(report.pause_ms(0));
        if report.named_ms.is_some() && until > self.until {
            self.until = until;
            self.why = report.why;
        }
    }

    /// Whether the pause has ended, and no turn is trying the service yet.
    pub fn wants_probe(&self, now: Timestamp) -> bool {
        self.prober.is_none() && now >= self.until
    }
}

impl Report {
    /// How long the gate pauses, after this many probes have met the limit again.
    fn pause_ms(&self, failed_probes: u32) -> u64 {
        let growth = 2_u64.saturating_pow(failed_probes);
        match self.named_ms {
            Some(named_ms) => {
                let shortest_ms = SHORTEST_PAUSE_MS.saturating_mul(growth).min(self.first_guess_ms);
                named_ms.clamp(shortest_ms, LONGEST_PAUSE_MS)
            }
            None => self.first_guess_ms.saturating_mul(growth).min(LONGEST_GUESS_MS),
        }
    }
}
