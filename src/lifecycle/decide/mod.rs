//! `decide`: from a state and a command to records and effects.
//!
//! Each verb checks everything before it emits anything, so a refusal writes nothing. Each record is applied as it
//! is emitted, so the rest of the decision sees its result.

mod ask;
mod blocking;
mod checks;
mod deadline;
mod decider;
mod dispatch;
mod durable_waits;
mod end;
mod exit;
mod groups;
mod hosts;
mod open;
mod order;
mod parking;
mod readers;
mod recover;
mod retry;
mod saving;
mod schedule;
mod send;
mod signals;
mod spawn;
mod speaking;
mod wait;

pub(crate) use self::{dispatch::decide, schedule::start_again};
