//! The pure core: statuses, events, and the decisions that lead from one to the next.
//!
//! Nothing here reads a clock, touches a store or knows of tokio. A command and the time go in; records and effects
//! come out. The state changes only by applying records, so [`reconstruct`] of a history is the live state.

mod activity;
mod agent;
mod apply;
mod apply_lead;
mod apply_retry;
mod apply_site;
mod command;
mod decide;
mod ending;
mod event;
mod family;
mod footprint;
mod hosts;
mod keys;
mod lead;
mod message;
mod needs;
mod outcome;
mod outputs;
mod part;
mod profile;
mod questions;
mod queue;
mod reply;
mod request;
mod shelves;
mod site;
mod snapshot;
mod state;
mod status;
mod view;
mod waiters;

pub(crate) use self::{
    agent::Index,
    command::{
        CallId, Caller, Command, Decision, Effect, Env, Exit, LateResults, Novelty, Open, Park, Reply, RunClock,
        RunReport, SLOW_MS, Selection, TurnRequest, Verb,
    },
    decide::decide,
    hosts::WorkerInfo,
    lead::{GateWait, LimitWait, Save, Saved},
    part::{Loaded, Part, Stored, Wanted},
    public::*,
    queue::ticket,
    request::WaitTimeout,
    site::{Location, WorkspaceJob, host_queue_name, queue_name, runner_for_queue},
    view::View,
    waiters::Waiters,
};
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
