//! Leads in straight-line code: the methods of [`Turn`](crate::Turn) that save their result under a name, so that a
//! runner can be run again from the top and do nothing twice.

mod ask_name;
mod name;
mod permit;
mod typed;

// These add methods to `Turn`. Its page shows them in this order, and the empty lines keep rustfmt from sorting them.
mod steps;

mod group;

mod asks;

mod gates;

pub use self::{
    group::{Group, Keyed},
    permit::Permit,
    typed::{AgentType, Call},
};
