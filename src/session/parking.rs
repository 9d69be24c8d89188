//! When a run may be dropped, to be run again later: it waits for a timer, a person or the end of a limit, and has
//! nothing else under way.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    Text, Timestamp,
    lifecycle::{Exit, LimitWait, Park},
};

#[derive(Default)]
pub(crate) struct Parking {
    book: Mutex<Book>,
    may_be_ready: Notify,
}

#[derive(Default)]
struct Book {
    holds: usize,
    /// By their numbers.
    wishes: BTreeMap<u64, Awaited>,
    next_wish: u64,
    /// A service has done work for this run.
    was_served: bool,
}

/// What a run can be parked for.
pub(crate) enum Awaited {
    Timer(Timestamp),
    /// The answer to the ask of this name.
    Answer(Text),
    Limit(LimitWait),
}

/// Something that dropping the run would cut short, such as a step or a call.
pub(crate) struct Hold<'a> {
    parking: &'a Parking,
}

/// Something that is being awaited.
pub(crate) struct Wish<'a> {
    parking: &'a Parking,
    number: u64,
}

impl Parking {
    pub fn hold(&self) -> Hold<'_> {
        self.book.lock().holds += 1;
        Hold { parking: self }
    }

    pub fn wish(&self, awaited: Awaited) -> Wish<'_> {
        let mut book = self.book.lock();
        let number = book.next_wish;
        book.next_wish += 1;
        book.wishes.insert(number, awaited);
        self.may_be_ready.notify_one();
        Wish { parking: self, number }
    }

    pub fn note_service(&self) {
        self.book.lock().was_served = true;
    }

    /// Poll it only right after the runner, which by then has begun all that it can.
    pub async fn ready(&self) -> Exit {
        loop {
            self.may_be_ready.notified().await;
            let book = self.book.lock();
            if book.holds == 0 && !book.wishes.is_empty() {
                return Exit::Parked(Box::new(book.park()));
            }
        }
    }
}

impl Book {
    fn park(&self) -> Park {
        let mut park = Park::default();
        let mut times = Vec::new();
        for awaited in self.wishes.values() {
            match awaited {
                Awaited::Timer(until) => times.push(*until),
                Awaited::Answer(name) => park.asks.push(name.clone()),
                Awaited::Limit(limit) => {
                    times.push(limit.until);
                    park.limit = Some(Box::new(limit.clone()));
                    park.was_in_vain = !self.was_served;
                }
            }
        }
        park.until = times.into_iter().min();
        park
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        let mut book = self.parking.book.lock();
        book.holds -= 1;
        if book.holds == 0 && !book.wishes.is_empty() {
            self.parking.may_be_ready.notify_one();
        }
    }
}

impl Drop for Wish<'_> {
    fn drop(&mut self) {
        self.parking.book.lock().wishes.remove(&self.number);
    }
}
