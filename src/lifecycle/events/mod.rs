//! The events of a tree's history, and the one table of what the core knows about each.

mod event;
mod record;
mod rules;

pub(super) use self::rules::{Doing, EventNeeds, Row, StatusChange, Tells};
pub use self::{
    event::{Event, Reads},
    record::Record,
};
