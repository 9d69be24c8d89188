//! The stretches of time in which the store held a tree up.
//!
//! A turn's wait is decided anew after each reload. Every stall that the wait has lived through must then be left out
//! of its timeout.

use std::{collections::VecDeque, ops::Range};

use crate::{Timestamp, time::millis};

const MOST_KEPT: usize = 256;

/// The stalls are in order, and none overlaps another.
#[derive(Default)]
pub(super) struct Stalls(VecDeque<Range<Timestamp>>);

impl Stalls {
    /// Past [`MOST_KEPT`] stalls, the two oldest become one, which can only make a wait longer.
    pub fn add(&mut self, mut stall: Range<Timestamp>) {
        if stall.is_empty() {
            return;
        }
        while let Some(last) = self.0.pop_back_if(|last| last.end >= stall.start) {
            stall = last.start.min(stall.start)..last.end.max(stall.end);
        }
        self.0.push_back(stall);
        if self.0.len() > MOST_KEPT
            && let Some(oldest) = self.0.pop_front()
            && let Some(next) = self.0.front_mut()
        {
            next.start = oldest.start;
        }
    }

    /// The length of `time`, less the stalls in it.
    pub fn unstalled_ms(&self, time: Range<Timestamp>) -> u64 {
        let mut stalled_ms = 0;
        for stall in self.0.iter().rev().take_while(|stall| stall.end > time.start) {
            let overlap_start = stall.start.max(time.start);
            let overlap_end = stall.end.min(time.end);
            stalled_ms += millis(overlap_end.since(overlap_start));
        }
        millis(time.end.since(time.start)).saturating_sub(stalled_ms)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stalls_are_exact_up_to_the_bound_and_then_the_oldest_two_are_joined() {
        let at = |ms: usize| Timestamp::default().plus(ms as u64);
        let mut stalls = Stalls::default();
        for nth in 0..MOST_KEPT {
            stalls.add(at(10 * nth)..at(10 * nth + 1));
        }
        assert_eq!(stalls.unstalled_ms(at(0)..at(10 * MOST_KEPT)), 9 * MOST_KEPT as u64);
        stalls.add(at(10 * MOST_KEPT)..at(10 * MOST_KEPT + 1));
        assert_eq!(stalls.unstalled_ms(at(0)..at(10 * MOST_KEPT)), 9 * (MOST_KEPT as u64 - 1));
    }

    #[test]
    fn the_unstalled_time_is_the_count_of_milliseconds_that_are_in_no_stall() {
        let at = Timestamp::from_millis;
        // Stalls are added in the order of their ends. They may be empty, touch, overlap, or cover earlier ones.
        let added = [2..4, 4..6, 8..10, 9..12, 14..15, 16..17, 13..18, 15..19, 20..20, 21..22];
        let mut stalls = Stalls::default();
        for stall in &added {
            stalls.add(at(stall.start)..at(stall.end));
        }
        for start in 0..24 {
            for end in 0..24 {
                let counted = (start..end).filter(|ms| !added.iter().any(|stall| stall.contains(ms))).count();
                assert_eq!(stalls.unstalled_ms(at(start)..at(end)), counted as u64, "{start}..{end}");
            }
        }
    }
}
