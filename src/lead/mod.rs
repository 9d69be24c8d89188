//! Leads in straight-line code: the methods of [`Turn`](crate::Turn) that save their result under a name, so that a
//! runner can be run again from the top and do nothing twice.

mod group_calls;
mod mismatch;
mod name;
mod one_try;
mod permit;
mod step_tries;
mod typed;
mod wait_call;

// These add methods to `Turn`. Its page shows them in this order, and the empty lines keep rustfmt from sorting them.
mod steps;

mod rounds;

mod waits;

#[cfg(feature = "schemas")]
mod values;

mod group;

mod asks;

mod gates;

mod remote;

#[cfg(feature = "schemas")]
pub use self::values::PendingValue;
pub use self::{
    asks::{Approval, PendingApproval},
    group::{Group, Keyed},
    permit::Permit,
    remote::Hold,
    rounds::Round,
    steps::{Step, StepWork},
    typed::{AgentType, Call},
    waits::{PendingWait, Woken},
};
