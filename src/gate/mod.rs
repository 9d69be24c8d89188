//! Gates: named limits that every tree, process and worker of a store shares.
//!
//! The store keeps one [`GateState`] for each gate. A worker reads the state, updates it, and writes it back only if no
//! other worker has written it meanwhile.

mod definition;
mod messages;
mod restraint;
mod state;
mod usage_limit;
mod waiting_line;

pub use self::definition::Gate;
pub(crate) use self::{
    definition::is_gate_name,
    messages::{Admission, GateMessage, Grant, Request, Verdict, Waiter},
    restraint::Restraint,
    state::{Claim, GateState},
    usage_limit::{Report, UsageLimit},
    waiting_line::Want,
};
