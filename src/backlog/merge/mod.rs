//! The merge queue.
//!
//! The `queue` runs in its caller, and keeps nothing that it cannot read again. It has `choosing` pick a batch of tasks, and
//! `spawning` make the request for its merger. The `merger` is a lead: it has a commit made of each task (`committing`), has
//! children check those commits, moves the target, and returns a report. The queue then closes the merged tasks, sends the
//! others back, and closes the merger. So a merger that is still open is one whose report has not been acted on.

mod choosing;
mod committing;
mod merger;
mod named;
mod outcome;
mod queue;
mod spawning;

pub use self::outcome::{LeftOut, MergeOutcome};
pub(super) use self::{
    merger::{run_checker, run_merger},
    queue::run_queue,
};
