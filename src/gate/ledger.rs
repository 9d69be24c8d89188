//! Pure: who holds a gate's permits, who waits, and who is next. The serde names here are a stored format.
//!
//! A worker states all that it holds and wants each time, and never a change. So a write whose answer is lost, or
//! that lands late, does no harm: the next one puts it right.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::{Deserialize, Serialize};

use super::{Gate, Report, UsageLimit};
use crate::{AgentId, Timestamp, WorkerId};

/// No permit is kept for a worker that has not said for this long that it still waits. It may be paused.
const STALE_MS: u64 = 3_000;
/// Times are rounded up by as much as one such part of the period, which bounds the ledger's size whatever the rate.
const TIMES_PER_PERIOD: u64 = 100;
/// How many of a worker's wants, from the most urgent, the others are told of.
const WANTS_LISTED: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Ledger {
    pub gate: Gate,
    paused_until: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<UsageLimit>,
    /// How many permits were given at each time, within the last period.
    given: BTreeMap<Timestamp, u32>,
    workers: BTreeMap<WorkerId, Account>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Account {
    held: u32,
    /// Permits that reach their turns only after this write. They count against the rate until they get their time,
    /// in the worker's next write, so that a slow commit cannot squeeze two periods' worth together.
    untimed: u32,
    wants: Vec<Want>,
    seen: Timestamp,
}

/// One worker's waiters of one tree and priority.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Want {
    pub tree: AgentId,
    pub priority: i16,
    pub count: u32,
    /// When they began to wait, or were last served.
    pub since: Timestamp,
    /// Orders those with the same `since`.
    pub order: u64,
}

/// All that a worker has to say to a gate.
pub(crate) struct Claim {
    pub worker: WorkerId,
    pub held: u32,
    pub wants: Vec<Want>,
    pub paused_until: Timestamp,
    /// Above the `order` of each want.
    pub next_order: u64,
    /// The most new permits that it takes.
    pub room: u32,
    /// One of its permits is the probe's, and its holder has yet to say what it found.
    pub is_probing: bool,
}

impl Ledger {
    /// The other workers that hold or want anything.
    pub fn others(&self, me: WorkerId) -> Vec<WorkerId> {
        self.workers.keys().copied().filter(|&worker| worker != me).collect()
    }

    /// Whether the worker has to write again, even if nothing happens on its side.
    pub fn expects_word_from(&self, worker: WorkerId) -> bool {
        self.workers.get(&worker).is_some_and(|account| account.untimed > 0 || !account.wants.is_empty())
    }

    /// A turn of this worker has met a limit.
    pub fn report_limit(&mut self, report: Report, by_prober: Option<WorkerId>, now: Timestamp) {
        match &mut self.limit {
            None => self.limit = Some(UsageLimit::new(report, now)),
            Some(limit) if by_prober.is_some() && limit.prober == by_prober => limit.renew(report, now),
            Some(limit) => limit.confirm(report, now),
        }
    }

    /// The probe of this worker has found that the service works.
    pub fn lift_limit(&mut self, prober: WorkerId) {
        self.limit.take_if(|limit| limit.prober == Some(prober));
    }

    /// Takes back all that a dead worker holds and wants.
    pub fn forget(&mut self, dead: WorkerId, now: Timestamp) {
        self.close_account(dead, now);
        self.end_probe(dead);
    }

    /// Another turn may try.
    fn end_probe(&mut self, worker: WorkerId) {
        if let Some(limit) = &mut self.limit {
            limit.prober.take_if(|prober| *prober == worker);
        }
    }

    /// Enters the claim, and gives the want that each new permit of this worker's is for.
    pub fn enter(&mut self, claim: Claim, now: Timestamp) -> Vec<Want> {
        let Claim { worker, held, mut wants, paused_until, next_order, room, is_probing } = claim;
        if !is_probing {
            self.end_probe(worker);
        }
        if room == 0 {
            // Others must not leave permits for it.
            wants.clear();
        }
        let seen = self.close_account(worker, now).filter(|&seen| now < seen.plus(STALE_MS / 3)).unwrap_or(now);
        self.paused_until = self.paused_until.max(paused_until);
        let period_ms = self.gate.rate.map_or(0, |rate| rate.period_ms);
        self.given.retain(|at, _| at.plus(period_ms) > now);

        let granted = self.share_out(self.free(held, now).min(room), &mut wants, now, next_order);
        let new = granted.len() as u32;
        if new > 0
            && let Some(limit) = &mut self.limit
        {
            limit.prober = Some(worker);
        }
        wants.retain(|want| want.count > 0);
        wants.sort_by_key(|want| (Reverse(want.priority), want.since, want.order));
        wants.truncate(WANTS_LISTED);
        // A gate that limits nothing costs its users no write.
        let counts_permits = self.gate != Gate::new() || self.limit.is_some();
        if (counts_permits && held + new > 0) || !wants.is_empty() {
            let untimed = if self.gate.rate.is_some() { new } else { 0 };
            let seen = if wants.is_empty() { Timestamp::default() } else { seen };
            self.workers.insert(worker, Account { held: held + new, untimed, wants, seen });
        }
        granted
    }

    /// Takes back all that the worker holds and wants, and gives when it was last seen.
    fn close_account(&mut self, worker: WorkerId, now: Timestamp) -> Option<Timestamp> {
        let account = self.workers.remove(&worker)?;
        if let Some(rate) = self.gate.rate.filter(|_| account.untimed > 0) {
            // Now is rounded down to a millisecond, and the permits were given before its end.
            let latest = self.given.keys().next_back().copied().filter(|&latest| latest > now);
            let at = latest.unwrap_or(now.plus((rate.period_ms / TIMES_PER_PERIOD).max(1)));
            let given = self.given.entry(at).or_default();
            *given = given.saturating_add(account.untimed);
        }
        Some(account.seen)
    }

    fn free(&self, held_here: u32, now: Timestamp) -> u32 {
        let left = |most: u32, used: &mut dyn Iterator<Item = u32>| used.fold(most, u32::saturating_sub);
        let mut held = self.workers.values().map(|account| account.held).chain([held_here]);
        let mut given = self.workers.values().map(|account| account.untimed).chain(self.given.values().copied());
        let at_once = self.gate.at_once.map_or(u32::MAX, |most| left(most, &mut held));
        let in_period = self.gate.rate.map_or(u32::MAX, |rate| left(rate.permits, &mut given));
        let under_limit = self.limit.as_ref().map_or(u32::MAX, |limit| u32::from(limit.wants_probe(now)));
        if now < self.paused_until { 0 } else { at_once.min(in_period).min(under_limit) }
    }

    /// Deals `free` permits to all who wait: by priority, and then to each tree in turn. Those that fall to another
    /// worker are left for it to take.
    fn share_out(&self, mut free: u32, ours: &mut [Want], now: Timestamp, mut order: u64) -> Vec<Want> {
        let fresh = self.workers.values().filter(|account| now < account.seen.plus(STALE_MS));
        let mut theirs: Vec<Want> = fresh.flat_map(|account| account.wants.iter().copied()).collect();
        let mut trees: BTreeMap<(i16, AgentId), Vec<Waiting<'_>>> = BTreeMap::new();
        let all = ours.iter_mut().map(|want| Waiting { want, is_ours: true });
        for waiting in all.chain(theirs.iter_mut().map(|want| Waiting { want, is_ours: false })) {
            trees.entry((waiting.want.priority, waiting.want.tree)).or_default().push(waiting);
        }
        // A tree has one place in the line, however many workers it is on.
        let place = |tree: &[Waiting<'_>]| {
            tree.iter().map(|Waiting { want, .. }| (Reverse(want.priority), want.since, want.order, want.tree)).max()
        };
        let mut line: BTreeMap<_, Vec<Waiting<'_>>> = trees.into_values().map(|tree| (place(&tree), tree)).collect();

        let mut granted = Vec::new();
        while free > 0
            && let Some((_, mut tree)) = line.pop_first()
        {
            let unserved = tree.iter_mut().filter(|waiting| waiting.want.count > 0);
            let Some(next) = unserved.min_by_key(|waiting| (waiting.want.since, waiting.want.order)) else { continue };
            *next.want = Want { count: next.want.count - 1, since: now, order, ..*next.want };
            if next.is_ours {
                granted.push(*next.want);
            }
            (free, order) = (free - 1, order + 1);
            line.insert(place(&tree), tree);
        }
        granted
    }
}

struct Waiting<'a> {
    want: &'a mut Want,
    is_ours: bool,
}
