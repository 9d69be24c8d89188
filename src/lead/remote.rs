//! What a runner needs whose lead's code is in another process.

use std::{fmt, sync::Arc};

use super::mismatch::block_because;
use crate::{Turn, TurnError, session::LiveTurn};

/// # Leads in another process
///
/// A runner can stand in for code that runs elsewhere, and make that code's calls for it. `subagents serve` is such a runner.
/// The runtime cannot see what that code is doing, so these methods tell it.
impl Turn {
    /// Keeps the run from being [parked](#waiting) until the guard is dropped. Its waits are then waits in place.
    pub fn stay_in_memory(&self) -> Hold {
        self.live.parking.add_hold();
        Hold { live: self.live.clone(), holds_results: false }
    }

    /// Like [`stay_in_memory`](Self::stay_in_memory), and no named call gives its result meanwhile. Hold the guard from giving
    /// the code a result until the code has made the calls that follow from it. The code then gets its results one at a time,
    /// and in the same order in every run.
    pub fn hold_results(&self) -> Hold {
        self.live.parking.add_hold();
        self.live.hold_results();
        Hold { live: self.live.clone(), holds_results: true }
    }

    /// Has the lead be [blocked](crate::QueueReason::Blocked), since its code does not fit what the turn has saved. The
    /// runner is dropped, so this never returns.
    pub async fn block<T>(&self, why: impl Into<String>) -> T {
        block_because(self, why.into()).await
    }

    /// Gives the error for a [task](Self::task) that the code cannot read. If an earlier run has saved something, that run
    /// could read the task and the code has changed since. The lead is then [blocked](Self::block).
    pub async fn refuse_input(&self, why: impl Into<String>) -> TurnError {
        if self.live.past().is_some() {
            return self.block(why).await;
        }
        TurnError::new(why.into())
    }

    /// Says that the code holds up other agents of its process, and where. [Diagnostics](crate::Session::diagnostics) show
    /// that until the run ends.
    pub fn report_blocking_code(&self, detail: &str) {
        *self.live.stall.lock() = Some(self.mask(detail).into());
    }

    /// The trace context of the call that began this turn, as [`in_trace`](crate::in_trace) takes it.
    pub fn trace(&self) -> Option<&str> {
        self.live.request.trace.as_deref()
    }
}

/// The guard of [`Turn::stay_in_memory`] and [`Turn::hold_results`].
#[must_use = "the hold ends when it is dropped"]
pub struct Hold {
    live: Arc<LiveTurn>,
    holds_results: bool,
}

impl Drop for Hold {
    fn drop(&mut self) {
        if self.holds_results {
            self.live.release_results();
        }
        self.live.parking.remove_hold();
    }
}

impl fmt::Debug for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hold").field("holds_results", &self.holds_results).finish_non_exhaustive()
    }
}
