//! The pure core: statuses, events, and the decisions that lead from one to the next.
//!
//! Nothing here reads a clock, touches a store or knows of tokio. A command and the time go in; records and effects
//! come out. The state changes only by applying records, so [`reconstruct`] of a history is the live state.

mod apply;
mod blocked;
mod calls;
mod decide;
mod events;
mod questions;
mod snapshot;
mod state;
pub(crate) mod values;

pub use self::{
    apply::{reconstruct, reconstruct_children},
    events::{Event, Reads, Record, SignalCase, StepFailure, WaitCases, WokenBy},
    state::TreeState,
    values::{Checkout, Origin, SpawnDetails, saved_name::shown as shown_name},
};
pub(crate) use self::{
    blocked::Waiters,
    calls::{
        Blocking, CallId, Caller, CheckRun, Command, Decision, Effect, Env, Exit, FailedTry, GateWait, LateResults,
        Novelty, Open, Park, Reading, Reply, RunClock, RunReport, SLOW_MS, Save, Selection, TurnRequest, Verb,
        WaitRequest, WaitTime,
    },
    decide::{decide, start_again},
    questions::SeenEndings,
    snapshot::Loaded,
    state::{
        DurableWait, Failures, Group, Index, Location, Part, Past, Report, Saved, SavedFailure, SavedLoop, SavedWait,
        Stored, WaitEnd, Wanted, WorkerInfo, WorkspaceJob, call_fingerprint, host_queue_name, machine_queue_name,
        runner_for_queue, ticket,
    },
    values::{WaitTimeout, cut_error, saved_name},
};
