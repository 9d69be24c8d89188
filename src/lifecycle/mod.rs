//! The pure core: statuses, events, and the decisions that lead from one to the next.
//!
//! Nothing here reads a clock, touches a store or knows of tokio. A command and the time go in; records and effects
//! come out. The state changes only by applying records, so [`reconstruct`] of a history is the live state.

mod activity;
pub(crate) mod agent;
mod apply;
mod apply_lead;
mod apply_retry;
mod apply_site;
pub(crate) mod command;
pub(crate) mod decide;
mod ending;
mod event;
mod family;
mod footprint;
pub(crate) mod hosts;
mod keys;
pub(crate) mod lead;
mod message;
mod needs;
mod outcome;
mod outputs;
pub(crate) mod part;
pub(crate) mod profile;
mod questions;
pub(crate) mod queue;
mod reply;
pub(crate) mod request;
mod shelves;
pub(crate) mod site;
mod snapshot;
mod state;
mod status;
pub(crate) mod view;
pub(crate) mod waiters;

pub(crate) use self::public::*;
pub use self::{
    apply::{reconstruct, reconstruct_children},
    event::{Event, Origin, Record},
    lead::Reads,
    request::SpawnDetails,
    site::Checkout,
    state::TreeState,
};

/// What the crate's root exports.
pub(crate) mod public {
    pub use super::{
        activity::{Activity, ToolState},
        ending::{Ending, StopReason},
        lead::{LimitWait, WaitsFor},
        message::{Ask, AskId, Message, OpenAsk, Source},
        outcome::{Child, Outcome, OutcomeStatus, summarize},
        request::{Input, Spawn, Wait},
        site::Workspace,
        status::{QueueReason, Status},
    };
}
