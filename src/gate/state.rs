//! Pure: who holds a gate's permits, and who waits for one. The serde names here are a stored format.
//!
//! A worker states all that it holds and wants each time, and never a change. So a write whose answer is lost, or
//! that lands late, does no harm: the next one puts it right.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::{Deserialize, Serialize};

use super::{
    definition::{Gate, Rate},
    usage_limit::{Report, UsageLimit},
    waiting_line::{WaitingLine, Want},
};
use crate::{Timestamp, WorkerId};

/// No permit is kept for a worker that has not said for this long that it still waits. Its process may be paused.
const STALE_MS: u64 = 3_000;
/// A waiting worker says this often that it still waits. To say so on every visit would cost a write each time.
const REFRESH_MS: u64 = STALE_MS / 3;
/// The times of permits are rounded up, so that a period has at most about this many. That bounds the state's size,
/// whatever the rate.
const TIMES_PER_PERIOD: u64 = 100;
/// The state lists only this many of a worker's wants, starting with the most urgent.
const WANTS_LISTED: usize = 64;

/// The whole state of one gate, as the store keeps it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct GateState {
    pub gate: Gate,
    paused_until: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<UsageLimit>,
    /// How many permits were given at each time, within the last period.
    given: BTreeMap<Timestamp, u32>,
    workers: BTreeMap<WorkerId, WorkerEntry>,
}

/// What one worker holds and wants, as of its last write.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct WorkerEntry {
    held: u32,
    /// How many permits reach their turns only after this write. They count against the rate until they get their time,
    /// in the worker's next write, so that a slow commit cannot squeeze two periods' worth together.
    untimed: u32,
    wants: Vec<Want>,
    /// When the worker last said that it still waits.
    seen: Timestamp,
}

/// All that a worker has to say to a gate.
pub(crate) struct Claim {
    pub worker: WorkerId,
    /// How many permits the worker's turns hold.
    pub held: u32,
    pub wants: Vec<Want>,
    /// The end of the longest pause that one of the worker's turns has asked for.
    pub paused_until: Timestamp,
    /// This is above the `order` of each want.
    pub next_order: u64,
    /// The most new permits that the worker takes.
    pub room: u32,
    /// One of the worker's permits is the probe's, and its holder has yet to say what it found.
    pub is_probing: bool,
}

impl GateState {
    /// The other workers that hold or want anything.
    pub fn others(&self, this_worker: WorkerId) -> Vec<WorkerId> {
        self.workers.keys().copied().filter(|&worker| worker != this_worker).collect()
    }

    /// Whether the worker has to write again, even if nothing happens on its side.
    pub fn expects_write_from(&self, worker: WorkerId) -> bool {
        self.workers.get(&worker).is_some_and(|entry| entry.untimed > 0 || !entry.wants.is_empty())
    }

    /// Notes that a turn has met a limit. `by_prober` is the turn's worker, if the turn had the probe's permit.
    pub fn report_limit(&mut self, report: Report, by_prober: Option<WorkerId>, now: Timestamp) {
        match &mut self.limit {
            None => self.limit = Some(UsageLimit::new(report, now)),
            Some(limit) if by_prober.is_some() && limit.prober == by_prober => limit.renew(report, now),
            Some(limit) => limit.confirm(report, now),
        }
    }

    /// Notes that the probe of this worker has found that the service works.
    pub fn lift_limit(&mut self, prober: WorkerId) {
        if self.limit.as_ref().is_some_and(|limit| limit.prober == Some(prober)) {
            self.limit = None;
        }
    }

    /// Takes back all that a dead worker holds and wants.
    pub fn forget(&mut self, dead: WorkerId, now: Timestamp) {
        self.remove_worker(dead, now);
        self.end_probe(dead);
    }

    /// Replaces the worker's entry with its claim, and gives the worker its share of the free permits.
    ///
    /// The result has, for each new permit, the want that the permit is for.
    pub fn enter(&mut self, claim: Claim, now: Timestamp) -> Vec<Want> {
        let Claim { worker, held, mut wants, paused_until, next_order, room, is_probing } = claim;
        if !is_probing {
            self.end_probe(worker);
        }
        if room == 0 {
            // The other workers must not leave permits for a worker that can take none.
            wants.clear();
        }
        let seen = match self.remove_worker(worker, now) {
            Some(earlier) if now < earlier.seen.plus(REFRESH_MS) => earlier.seen,
            _ => now,
        };
        self.paused_until = self.paused_until.max(paused_until);
        self.forget_earlier_periods(now);

        let free = self.free_permits(held, now).min(room);
        let mut wants_of_others = self.fresh_wants(now);
        let granted = WaitingLine::new(&mut wants, &mut wants_of_others).serve(free, now, next_order);
        let new_permits = granted.len() as u32;
        // While there is a limit, the only permit that is given is the probe's.
        if new_permits > 0
            && let Some(limit) = &mut self.limit
        {
            limit.prober = Some(worker);
        }

        keep_most_urgent(&mut wants);
        let entry = WorkerEntry {
            held: held + new_permits,
            untimed: if self.gate.rate.is_some() { new_permits } else { 0 },
            seen: if wants.is_empty() { Timestamp::default() } else { seen },
            wants,
        };
        if self.is_worth_storing(&entry) {
            self.workers.insert(worker, entry);
        }
        granted
    }

    /// A gate that limits nothing does not count the permits that are held, so it costs its users no write.
    fn is_worth_storing(&self, entry: &WorkerEntry) -> bool {
        let counts_permits = self.gate != Gate::new() || self.limit.is_some();
        (counts_permits && entry.held > 0) || !entry.wants.is_empty()
    }

    /// If this worker had the probe's permit, another turn may now try the service.
    fn end_probe(&mut self, worker: WorkerId) {
        if let Some(limit) = &mut self.limit
            && limit.prober == Some(worker)
        {
            limit.prober = None;
        }
    }

    /// Takes out the worker's entry. The permits that it was given last still count against the rate.
    fn remove_worker(&mut self, worker: WorkerId, now: Timestamp) -> Option<WorkerEntry> {
        let entry = self.workers.remove(&worker)?;
        if entry.untimed > 0
            && let Some(rate) = self.gate.rate
        {
            self.count_as_given(entry.untimed, rate, now);
        }
        Some(entry)
    }

    /// Counts permits at a time after `now`. That is because `now` is rounded down to a millisecond, and the permits may
    /// have been given later in that millisecond.
    fn count_as_given(&mut self, permits: u32, rate: Rate, now: Timestamp) {
        let time = match self.given.last_key_value() {
            Some((&latest, _)) if latest > now => latest,
            _ => now.plus((rate.period_ms / TIMES_PER_PERIOD).max(1)),
        };
        let given = self.given.entry(time).or_default();
        *given = given.saturating_add(permits);
    }

    fn forget_earlier_periods(&mut self, now: Timestamp) {
        let period_ms = self.gate.rate.map_or(0, |rate| rate.period_ms);
        self.given.retain(|time, _| time.plus(period_ms) > now);
    }

    /// How many permits the gate can give now. `held_here` are held by the worker whose entry has been taken out.
    fn free_permits(&self, held_here: u32, now: Timestamp) -> u32 {
        if now < self.paused_until {
            return 0;
        }
        let mut free = u32::MAX;
        if let Some(at_once) = self.gate.at_once {
            let held_elsewhere = saturating_sum(self.workers.values().map(|entry| entry.held));
            free = at_once.saturating_sub(held_elsewhere).saturating_sub(held_here);
        }
        if let Some(rate) = self.gate.rate {
            let timed = saturating_sum(self.given.values().copied());
            let untimed = saturating_sum(self.workers.values().map(|entry| entry.untimed));
            free = free.min(rate.permits.saturating_sub(timed).saturating_sub(untimed));
        }
        if let Some(limit) = &self.limit {
            let probes = if limit.wants_probe(now) { 1 } else { 0 };
            free = free.min(probes);
        }
        free
    }

    /// The wants of the workers that have said recently that they still wait.
    fn fresh_wants(&self, now: Timestamp) -> Vec<Want> {
        let fresh = self.workers.values().filter(|entry| now < entry.seen.plus(STALE_MS));
        fresh.flat_map(|entry| entry.wants.iter().copied()).collect()
    }
}

/// Leaves the wants that the other workers are told of.
fn keep_most_urgent(wants: &mut Vec<Want>) {
    wants.retain(|want| want.count > 0);
    wants.sort_by_key(|want| (Reverse(want.priority), want.since, want.order));
    wants.truncate(WANTS_LISTED);
}

fn saturating_sum(counts: impl Iterator<Item = u32>) -> u32 {
    counts.fold(0, u32::saturating_add)
}
