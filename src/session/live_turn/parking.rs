//! When a run is parked, which means that it is dropped now and run again later.
//!
//! A run is parked once it waits for a timer, a person or the end of a limit, and has nothing else under way.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    LimitWait, Text, Timestamp,
    lifecycle::{Exit, Park},
};

/// Counts what one run is waiting for, and what it has under way.
#[derive(Default)]
pub(crate) struct Parking {
    state: Mutex<ParkingState>,
    may_be_ready: Notify,
}

#[derive(Default)]
struct ParkingState {
    /// How many [`ParkingHold`]s exist.
    holds: usize,
    /// What each [`ParkableWait`] is for, by its number.
    waits: BTreeMap<u64, Awaited>,
    next_wait: u64,
    /// A call of a service has succeeded in this run.
    had_successful_call: bool,
}

/// What a run can be parked for.
pub(crate) enum Awaited {
    Timer(Timestamp),
    /// The answer to the ask of this name.
    Answer(Text),
    Limit(LimitWait),
}

/// Forbids parking while it exists. It stands for work that parking would cut short, such as a step or a call.
pub(crate) struct ParkingHold<'a> {
    parking: &'a Parking,
}

/// Lets the run be parked while it exists, unless there is a hold.
pub(crate) struct ParkableWait<'a> {
    parking: &'a Parking,
    number: u64,
}

impl Parking {
    pub fn hold(&self) -> ParkingHold<'_> {
        self.state.lock().holds += 1;
        ParkingHold { parking: self }
    }

    pub fn wait_for(&self, awaited: Awaited) -> ParkableWait<'_> {
        let mut state = self.state.lock();
        let number = state.next_wait;
        state.next_wait += 1;
        state.waits.insert(number, awaited);
        self.may_be_ready.notify_one();
        ParkableWait { parking: self, number }
    }

    /// Notes that the run has got something done, even if it is later parked for a limit.
    pub fn note_successful_call(&self) {
        self.state.lock().had_successful_call = true;
    }

    /// Completes when the run is to be parked. Poll this only right after the runner, which by then has begun all that it
    /// can.
    pub async fn ready(&self) -> Exit {
        loop {
            self.may_be_ready.notified().await;
            let state = self.state.lock();
            if state.can_park() {
                return Exit::Parked(Box::new(state.to_park()));
            }
        }
    }
}

impl ParkingState {
    fn can_park(&self) -> bool {
        self.holds == 0 && !self.waits.is_empty()
    }

    /// The run is woken by the answer to any of its asks, or at the earliest of its times.
    fn to_park(&self) -> Park {
        let mut park = Park::default();
        let mut times = Vec::new();
        for awaited in self.waits.values() {
            match awaited {
                Awaited::Timer(until) => times.push(*until),
                Awaited::Answer(name) => park.asks.push(name.clone()),
                Awaited::Limit(limit) => {
                    times.push(limit.until);
                    park.limit = Some(Box::new(limit.clone()));
                    park.was_in_vain = !self.had_successful_call;
                }
            }
        }
        park.until = times.into_iter().min();
        park
    }
}

impl Drop for ParkingHold<'_> {
    fn drop(&mut self) {
        let mut state = self.parking.state.lock();
        state.holds -= 1;
        if state.can_park() {
            self.parking.may_be_ready.notify_one();
        }
    }
}

impl Drop for ParkableWait<'_> {
    fn drop(&mut self) {
        self.parking.state.lock().waits.remove(&self.number);
    }
}
