//! How long a runner has really worked: its age, less the time in which it waited or the store held it up.

use std::{collections::BTreeMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::time::millis;

pub(crate) struct WorkClock {
    started: Instant,
    pauses: Mutex<Pauses>,
}

struct Pauses {
    /// How many open pauses begin at each moment. The clock stands from the first of them on.
    open: BTreeMap<Instant, usize>,
    /// All the time that it stood before `counted_until`.
    total: Duration,
    counted_until: Instant,
}

impl Pauses {
    fn count_to_now(&mut self) {
        let now = Instant::now();
        if let Some((&first, _)) = self.open.first_key_value() {
            self.total += now.saturating_duration_since(first.max(self.counted_until));
        }
        self.counted_until = now;
    }
}

impl WorkClock {
    pub fn start() -> Self {
        let started = Instant::now();
        let pauses = Pauses { open: BTreeMap::new(), total: Duration::ZERO, counted_until: started };
        Self { started, pauses: Mutex::new(pauses) }
    }

    pub fn age(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn worked_ms(&self) -> u64 {
        let mut pauses = self.pauses.lock();
        pauses.count_to_now();
        millis(pauses.counted_until.duration_since(self.started).saturating_sub(pauses.total))
    }

    /// Stops the clock `after` from now, until the guard is dropped.
    pub fn pause_after(&self, after: Duration) -> Pause<'_> {
        let from = Instant::now() + after;
        *self.pauses.lock().open.entry(from).or_default() += 1;
        Pause { clock: self, from }
    }
}

pub(crate) struct Pause<'a> {
    clock: &'a WorkClock,
    from: Instant,
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        let mut pauses = self.clock.pauses.lock();
        pauses.count_to_now();
        match pauses.open.get_mut(&self.from) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(pauses.open.remove(&self.from)),
        }
    }
}
