//! What goes into the core, and what comes out. All of it can be serialized, since a call may cross processes.

mod command;
mod effect;
mod env;
mod exit;
mod reply;
mod rules;
mod saving;
mod verb;

pub(crate) use self::{
    command::{Caller, Command, Open},
    effect::{CallId, Decision, Effect, TurnRequest},
    env::{Env, RunReport, SLOW_MS},
    exit::{Exit, LateResults, Park, RunClock},
    reply::{Novelty, Reply, Selection},
    rules::Blocking,
    saving::{FailedTry, Save, WaitRequest, WaitTime},
    verb::{CheckRun, GateWait, Reading, Receipt, Verb},
};
pub(super) use self::{
    effect::EarlierRuns,
    rules::{Callers, Needs},
};
