//! The merge queue.
//!
//! The `queue` runs in its caller, and keeps nothing that it cannot read again. It has `choosing` pick a `batch` of tasks, and
//! spawns a merger for it. The `merger` is a lead: it has a commit made of each task (`committing`), has children check those
//! commits, moves the target, and returns a report. The queue then closes the merged tasks, sends the others back, and closes
//! the merger. So a merger that is still open is one whose report has not been acted on.

mod batch;
mod choosing;
mod committing;
mod merger;
mod queue;
mod request;

pub use self::request::{LeftOut, Merge, MergeOutcome};
pub(super) use self::{
    merger::{run_checker, run_merger},
    queue::run_queue,
};
