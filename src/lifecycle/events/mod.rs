//! The events of a tree's history, and the one table of what the core knows about each.

mod event;
mod parts;
mod record;
mod rules;

pub(super) use self::rules::{Doing, EventNeeds, Row, StatusChange, Tells};
pub use self::{
    event::Event,
    parts::{Reads, SignalCase, StepFailure, WaitCases, WokenBy},
    record::Record,
};
