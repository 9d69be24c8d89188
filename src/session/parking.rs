//! When a run may be dropped, to be run again later: it waits for a timer or a person, and has nothing else under way.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{Text, Timestamp, lifecycle::command::Exit};

#[derive(Default)]
pub(crate) struct Parking {
    book: Mutex<Book>,
    may_be_ready: Notify,
}

#[derive(Default)]
struct Book {
    holds: usize,
    /// By the name of the sleep or the ask. A sleep has its end.
    wishes: BTreeMap<Text, Option<Timestamp>>,
}

/// Something that dropping the run would cut short, such as a step or a call.
pub(crate) struct Hold<'a> {
    parking: &'a Parking,
}

/// A sleep or an ask that is being awaited.
pub(crate) struct Wish<'a> {
    parking: &'a Parking,
    name: Text,
}

impl Parking {
    pub fn hold(&self) -> Hold<'_> {
        self.book.lock().holds += 1;
        Hold { parking: self }
    }

    pub fn wish(&self, name: Text, until: Option<Timestamp>) -> Wish<'_> {
        self.book.lock().wishes.insert(name.clone(), until);
        self.may_be_ready.notify_one();
        Wish { parking: self, name }
    }

    /// Poll it only right after the runner, which by then has begun all that it can.
    pub async fn ready(&self) -> Exit {
        loop {
            self.may_be_ready.notified().await;
            let book = self.book.lock();
            if book.holds == 0 && !book.wishes.is_empty() {
                let asks = book.wishes.iter().filter(|(_, until)| until.is_none()).map(|(name, _)| name.clone());
                return Exit::Parked { until: book.wishes.values().flatten().min().copied(), asks: asks.collect() };
            }
        }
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
        self.parking.book.lock().wishes.remove(&self.name);
    }
}
