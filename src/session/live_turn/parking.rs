//! When a run is parked, which means that it is dropped now and run again later.
//!
//! A run is parked once it is in a durable wait or waits for the end of a limit, and has nothing else under way.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    LimitWait, Text,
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
    /// How many holds exist.
    holds: usize,
    /// What each [`ParkableWait`] is for, by its number.
    waits: BTreeMap<u64, Awaited>,
    next_wait: u64,
    /// A call of a service has succeeded in this run.
    had_successful_call: bool,
    /// How the runner does not fit its turn's past.
    mismatch: Option<Text>,
}

/// What a run can be parked for.
pub(crate) enum Awaited {
    /// The end of the durable wait of this name.
    End(Text),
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
        self.add_hold();
        ParkingHold { parking: self }
    }

    pub fn add_hold(&self) {
        self.state.lock().holds += 1;
    }

    pub fn remove_hold(&self) {
        let mut state = self.state.lock();
        state.holds -= 1;
        if state.can_park() {
            self.may_be_ready.notify_one();
        }
    }

    pub fn wait_for(&self, awaited: Awaited) -> ParkableWait<'_> {
        let mut state = self.state.lock();
        let number = state.next_wait;
        state.next_wait += 1;
        state.waits.insert(number, awaited);
        self.may_be_ready.notify_one();
        ParkableWait { parking: self, number }
    }

    /// Has the run be dropped at once, whatever it has under way, and its agent be blocked.
    pub fn block(&self, why: Text) {
        self.state.lock().mismatch.get_or_insert(why);
        self.may_be_ready.notify_one();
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
            if let Some(why) = &state.mismatch {
                return Exit::Blocked(why.clone());
            }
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

    /// The run is woken when any of its waits ends, or when the earliest of its limits does.
    fn to_park(&self) -> Park {
        let mut park = Park::default();
        for awaited in self.waits.values() {
            match awaited {
                Awaited::End(name) => park.waits.push(name.clone()),
                Awaited::Limit(limit) => {
                    if park.limit.as_ref().is_none_or(|other| limit.until < other.until) {
                        park.limit = Some(Box::new(limit.clone()));
                    }
                    park.was_in_vain = !self.had_successful_call;
                }
            }
        }
        park
    }
}

impl Drop for ParkingHold<'_> {
    fn drop(&mut self) {
        self.parking.remove_hold();
    }
}

impl Drop for ParkableWait<'_> {
    fn drop(&mut self) {
        self.parking.state.lock().waits.remove(&self.number);
    }
}
