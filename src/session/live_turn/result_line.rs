//! The line in which a lead's results stand, each at the position of its record.

use std::{
    collections::BTreeMap,
    mem::discriminant,
    task::{Poll, Waker},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// After a result's first poll, the other branches of the lead are polled too, and join the line if they have results.
const POLLS_FOR_A_SAVED_RESULT: usize = 2;
/// A new result may have come in the middle of a poll of the lead, with another that an earlier branch has not seen.
pub(super) const POLLS_FOR_A_NEW_RESULT: usize = 3;
/// How long the line stands still for a call that the run has not come to, or that another task polls.
const TIME_TO_COME: Duration = Duration::from_millis(250);
/// How long the line stands still for a result that is being read from the store.
const TIME_TO_FETCH: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct SharedLine {
    /// Most turns are no leads, and never have one.
    pub line: Mutex<Option<Box<Line>>>,
    pub has_moved: Notify,
}

#[derive(Default)]
pub(super) struct Line {
    places: BTreeMap<u64, Taker>,
    /// The position of the record that started the run.
    start: u64,
    /// How many results the run has taken.
    taken: u64,
    /// How often a call has joined the line or left it, or the line has been held or let go.
    pub moves: u64,
    /// How many calls are waiting for their results.
    pub waiting: usize,
    /// While this is above zero, the lead's code is at work in another process, and the line stands still.
    holds: usize,
}

/// How often a call has been polled since the run had taken this many results.
#[derive(Default)]
pub(super) struct Polls {
    since_taken: u64,
    count: usize,
}

/// Who is to take the result at a place in the line.
pub(super) enum Taker {
    /// An earlier run saved the result, and this run has not come to its call.
    NotYetHere,
    Fetching,
    InOwnTask(Waker),
    InOtherTask(Waker),
}

impl Line {
    /// The line of a run whose earlier runs saved results at these positions.
    pub fn new(start: u64, positions: Vec<u64>) -> Self {
        let places = positions.into_iter().map(|position| (position, Taker::NotYetHere));
        Self { places: places.collect(), start, ..Self::default() }
    }

    pub fn keep(&mut self, position: u64) {
        self.places.insert(position, Taker::Fetching);
    }

    /// The first in line gets its result once it has been polled often enough since the last result was taken.
    pub fn poll(&mut self, position: u64, taker: Taker, polls: &mut Polls) -> Poll<()> {
        let was_in_line = self.places.insert(position, taker).is_some_and(|before| before.waker().is_some());
        if !was_in_line {
            self.moves += 1;
        }
        if !was_in_line || polls.since_taken != self.taken || self.holds > 0 {
            *polls = Polls { since_taken: self.taken, count: 0 };
        }
        if self.holds > 0 {
            return Poll::Pending;
        }
        polls.count += 1;

        if self.places.keys().next() != Some(&position) {
            return Poll::Pending;
        }
        let needed = if position < self.start { POLLS_FOR_A_SAVED_RESULT } else { POLLS_FOR_A_NEW_RESULT };
        if polls.count < needed {
            self.wake_the_first();
            return Poll::Pending;
        }
        self.taken += 1;
        Poll::Ready(())
    }

    pub fn leave(&mut self, position: u64) {
        self.moves += 1;
        self.places.remove(&position);
        self.wake_the_first();
    }

    pub fn hold(&mut self) {
        self.moves += 1;
        self.holds += 1;
    }

    pub fn release(&mut self) {
        self.holds -= 1;
        if self.holds == 0 {
            self.moves += 1;
            self.wake_the_first();
        }
    }

    fn wake_the_first(&self) {
        if let Some(waker) = self.places.values().next().and_then(Taker::waker) {
            waker.wake_by_ref();
        }
    }

    pub fn may_hold_somebody_up(&self) -> bool {
        let first_waits = self.places.values().next().and_then(Taker::waker).is_some();
        self.holds == 0 && self.waiting > usize::from(first_waits)
    }

    /// How long the first place may hold up the others. Gives `None` if it holds up nobody.
    pub fn patience(&self) -> Option<Duration> {
        let mut takers = self.places.values();
        let patience = match takers.next()? {
            Taker::NotYetHere | Taker::InOtherTask(_) => TIME_TO_COME,
            Taker::Fetching => TIME_TO_FETCH,
            Taker::InOwnTask(_) => Duration::ZERO,
        };
        if takers.any(|taker| taker.waker().is_some()) { Some(patience) } else { None }
    }

    /// Takes the first place out of the line, with all the others of its kind. A call that is polled again joins again.
    pub fn pass_over_the_first(&mut self) {
        let Some((&first, first_taker)) = self.places.first_key_value() else { return };
        let kind = discriminant(first_taker);
        for (_, taker) in self.places.extract_if(.., |_, taker| discriminant(taker) == kind) {
            if let Some(waker) = taker.waker() {
                waker.wake_by_ref();
            }
        }
        self.leave(first);
    }
}

impl Taker {
    fn waker(&self) -> Option<&Waker> {
        match self {
            Self::InOwnTask(waker) | Self::InOtherTask(waker) => Some(waker),
            Self::NotYetHere | Self::Fetching => None,
        }
    }
}
