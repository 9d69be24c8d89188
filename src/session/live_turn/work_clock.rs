//! How long a runner has really worked: its age, less the time in which it waited or the store held it up.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::time::millis;

pub(crate) struct WorkClock {
    started: Instant,
    pauses: Mutex<Pauses>,
}

/// A pause whose guard still exists.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct OpenPause {
    began: Instant,
    /// A pause that ends before this time was too short, and counts as work.
    counts_from: Instant,
}

/// Pauses can overlap, and time that several of them cover is left out only once.
#[derive(Default)]
struct Pauses {
    /// The open pauses, oldest first, each with the number of guards that share it.
    open: BTreeMap<OpenPause, usize>,
    /// The times in which the clock stood, as far back as an open pause may yet overlap them. They are in order, and none
    /// overlaps another.
    recent: VecDeque<Range<Instant>>,
    /// How long the clock stood before the times in `recent`.
    earlier: Duration,
    /// How long the runner had worked when its clock was last renewed.
    renewed_at_ms: u64,
}

impl Pauses {
    /// Brings `recent` and `earlier` up to `now`.
    fn count_to(&mut self, now: Instant) {
        let oldest_that_counts = self.open.keys().find(|pause| pause.counts_from <= now);
        if let Some(pause) = oldest_that_counts {
            let mut began = pause.began;
            while let Some(overlapped) = self.recent.pop_back_if(|stood| stood.end >= began) {
                began = began.min(overlapped.start);
            }
            self.recent.push_back(began..now);
        }

        let oldest_open = self.open.keys().next().map_or(now, |pause| pause.began);
        while let Some(stood) = self.recent.pop_front_if(|stood| stood.end < oldest_open) {
            self.earlier += stood.end - stood.start;
        }
    }

    fn total(&self) -> Duration {
        let recent: Duration = self.recent.iter().map(|stood| stood.end - stood.start).sum();
        self.earlier + recent
    }
}

impl WorkClock {
    pub fn start() -> Self {
        Self { started: Instant::now(), pauses: Mutex::default() }
    }

    pub fn age(&self) -> Duration {
        self.started.elapsed()
    }

    /// The time of work since the start, or since the last [`renew`](Self::renew).
    pub fn worked_ms(&self) -> u64 {
        let mut pauses = self.pauses.lock();
        self.worked_in_all_ms(&mut pauses).saturating_sub(pauses.renewed_at_ms)
    }

    /// Starts the count afresh, as the core does for each milestone. Call this before the milestone is sent.
    pub fn renew(&self) {
        let mut pauses = self.pauses.lock();
        pauses.renewed_at_ms = self.worked_in_all_ms(&mut pauses);
    }

    fn worked_in_all_ms(&self, pauses: &mut Pauses) -> u64 {
        let now = Instant::now();
        pauses.count_to(now);
        millis(now.duration_since(self.started).saturating_sub(pauses.total()))
    }

    /// Leaves out all the time until the guard is dropped, if that is `shortest` or more. So quick calls count as work,
    /// and an endless loop of them still times out.
    pub fn pause_if_longer(&self, shortest: Duration) -> Pause<'_> {
        let mut pauses = self.pauses.lock();
        let began = Instant::now();
        let pause = OpenPause { began, counts_from: began + shortest };
        *pauses.open.entry(pause).or_default() += 1;
        Pause { clock: self, pause }
    }
}

/// Ends its pause when it is dropped.
pub(crate) struct Pause<'a> {
    clock: &'a WorkClock,
    pause: OpenPause,
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        let mut pauses = self.clock.pauses.lock();
        pauses.count_to(Instant::now());
        match pauses.open.get_mut(&self.pause) {
            Some(count) if *count > 1 => *count -= 1,
            _ => {
                pauses.open.remove(&self.pause);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_counts_each_millisecond_that_no_long_enough_pause_covers() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let clock = WorkClock::start();
            let mut open = Vec::new();
            let mut worked = Vec::new();
            while worked.len() < 60 || !open.is_empty() {
                match random.u32(..3) {
                    0 if worked.len() < 60 => {
                        let shortest = random.usize(..2) * 5;
                        let pause = clock.pause_if_longer(Duration::from_millis(shortest as u64));
                        open.push((worked.len(), shortest, pause));
                    }
                    1 if !open.is_empty() => {
                        let (began, shortest, _pause) = open.swap_remove(random.usize(..open.len()));
                        if worked.len() - began >= shortest {
                            worked[began..].fill(0);
                        }
                    }
                    _ => {
                        tokio::time::advance(Duration::from_millis(1)).await;
                        worked.push(1);
                    }
                }
            }
            assert_eq!(clock.worked_ms(), worked.iter().sum::<u64>(), "seed {seed}");
        }
    }
}
