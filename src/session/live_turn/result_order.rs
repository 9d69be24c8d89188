//! Giving a lead its results in the order in which they were recorded, so that a `select!` has the same winner in every run.
//!
//! A result is a step's value or failure, the end of a wait or a round, or a read of a group. Each stands in one line, at the
//! position of its record, whether it is new or was saved by an earlier run.

use std::{convert::Infallible, future::poll_fn, task::Poll};

use tokio::time::timeout;

use super::{
    parking::ParkingHold,
    result_line::{Line, POLLS_FOR_A_NEW_RESULT, Polls, Taker},
    state::LiveTurn,
};

/// A call's place in the line. The run is not parked while one exists.
pub(crate) struct Place<'a> {
    live: &'a LiveTurn,
    position: u64,
    is_waiting: bool,
    _hold: ParkingHold<'a>,
}

impl LiveTurn {
    /// Completes when the result of the record at `position` is the next that the lead is to be given.
    pub async fn until_next(&self, position: u64) {
        self.keep_place(position).until_next().await;
    }

    /// Holds later results back while this one is read from the store.
    pub fn keep_place(&self, position: u64) -> Place<'_> {
        self.with_line(|line| line.keep(position));
        Place { live: self, position, is_waiting: false, _hold: self.parking.hold() }
    }

    /// No call is going to wait for this result.
    pub fn give_up_place(&self, position: u64) {
        self.with_line(|line| line.leave(position));
    }

    /// No call is given its result until each such hold is released.
    pub fn hold_results(&self) {
        self.with_line(Line::hold);
    }

    pub fn release_results(&self) {
        self.with_line(Line::release);
    }

    /// Lets the line go on past the results that nobody takes. Poll this right after the runner.
    pub async fn keep_results_coming(&self) -> Infallible {
        loop {
            self.results.has_moved.notified().await;
            // This future is boxed, since most turns are no leads and should not pay for its size.
            Box::pin(self.watch_line()).await;
        }
    }

    async fn watch_line(&self) {
        while self.with_line(|line| line.may_hold_somebody_up()) {
            let moves = self.with_line(|line| line.moves);
            let stands_still = || self.with_line(|line| line.moves == moves);
            // By then a call in the run's own task has taken its result, unless the lead has stopped polling that call.
            for _ in 0..=POLLS_FOR_A_NEW_RESULT {
                yield_once().await;
            }
            if !stands_still() {
                continue;
            }
            let Some(patience) = self.with_line(|line| line.patience()) else { return };
            let moved = self.results.has_moved.notified();
            let has_run_out = patience.is_zero() || timeout(patience, moved).await.is_err();
            if has_run_out && stands_still() {
                self.with_line(Line::pass_over_the_first);
            }
        }
    }

    fn with_line<T>(&self, work: impl FnOnce(&mut Line) -> T) -> T {
        let mut line = self.results.line.lock();
        let line = line.get_or_insert_with(|| Box::new(self.line_of_earlier_runs()));
        let moves = line.moves;
        let value = work(line);
        if line.moves != moves && line.may_hold_somebody_up() {
            self.results.has_moved.notify_one();
        }
        value
    }

    fn line_of_earlier_runs(&self) -> Line {
        let positions = match self.past() {
            Some(past) if self.has_the_first_input() => past.positions_of_results(),
            _ => Vec::new(),
        };
        Line::new(self.request.run.start, positions)
    }
}

impl Place<'_> {
    async fn until_next(mut self) {
        let live = self.live;
        live.with_line(|line| line.waiting += 1);
        self.is_waiting = true;
        let mut polls = Polls::default();
        poll_fn(|context| {
            let waker = context.waker().clone();
            let taker = if live.is_in_another_task() { Taker::InOtherTask(waker) } else { Taker::InOwnTask(waker) };
            live.with_line(|line| line.poll(self.position, taker, &mut polls))
        })
        .await;
        live.calls.note_result();
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.live.with_line(|line| {
            line.waiting -= usize::from(self.is_waiting);
            line.leave(self.position);
        });
    }
}

/// Unlike tokio's yield, this does not wait for the runtime to look at its sockets.
async fn yield_once() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
