//! The plain values that users see: statuses, endings, messages, requests and outcomes.

mod activity;
mod ask;
mod check;
mod child;
mod ending;
mod message;
mod outcome;
pub(crate) mod saved_name;
mod spawn;
mod status;
mod wait;
mod waits_for;
mod workspace;

pub use self::{
    activity::{Activity, ToolState},
    ask::{Ask, AskId, OpenAsk},
    check::Check,
    child::Child,
    ending::{Ending, StopReason},
    message::{Input, Message, Source},
    outcome::{Outcome, OutcomeStatus, summarize},
    spawn::{Origin, Spawn, SpawnDetails},
    status::{QueueReason, Status},
    wait::Wait,
    waits_for::{LimitWait, WaitsFor},
    workspace::{Checkout, Merged, Workspace},
};
pub(crate) use self::{
    ending::{MAX_ERROR_BYTES, cut_error},
    spawn::References,
    wait::WaitTimeout,
};

#[cfg(test)]
mod tests;
