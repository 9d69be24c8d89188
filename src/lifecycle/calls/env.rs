//! What the core is told of the world.

use crate::{AgentId, Timestamp, WorkerId, id::RunId};

/// A commit or a call that takes longer than this is taken to be held up by the store.
pub(crate) const SLOW_MS: u64 = 250;

pub(crate) struct Env<'a> {
    pub now: Timestamp,
    /// The worker that decides.
    pub worker: WorkerId,
    /// How many turns that worker can start itself.
    pub free_slots: usize,
    /// Whether that worker serves the queue of this name.
    pub can_run: &'a dyn Fn(&str) -> bool,
    /// How much of the call's timeout was used up before the call got here.
    pub waited_ms: u64,
    pub report_on: &'a dyn Fn(RunId) -> RunReport,
    pub new_id: &'a dyn Fn() -> AgentId,
}

impl<'a> Env<'a> {
    /// A worker that has every runner and no free slot, and whose runs have all used up their time.
    pub fn at(now: Timestamp, worker: WorkerId, new_id: &'a dyn Fn() -> AgentId) -> Self {
        Self {
            now,
            worker,
            free_slots: 0,
            can_run: &|_| true,
            waited_ms: 0,
            report_on: &|_| RunReport::Working { worked_ms: u64::MAX },
            new_id,
        }
    }
}

/// What a process knows of a run that, by the journal, is in that process.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RunReport {
    Working {
        worked_ms: u64,
    },
    /// The run's exit is on the way, and says when the run went.
    Exited,
    /// The run's start is still on the way, or was lost.
    Unknown,
}
