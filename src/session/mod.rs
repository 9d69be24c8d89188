//! The handles that users hold, and their way to a tree. Nothing here decides anything: a call becomes a message.

mod caller;
mod checkouts;
mod diagnostics;
mod emitted;
mod fill;
mod handle;
mod live_turn;
mod receipts;
mod replay;
mod retry;
mod runner;
mod scope;
mod signal;
mod turn;
mod turn_error;
mod verbs;

pub(crate) use self::{
    caller::{SessionCaller, doubting, in_current_trace},
    diagnostics::ask_owner,
    fill::Fill,
    handle::{Common, Diagnosis, Envelope, Guard, TreeHandle, TreeMessage, WeakTreeHandle},
    live_turn::{Awaited, CallKind, LiveTurn, NameUse, Reached},
    retry::retry,
    scope::Scope,
};
pub use self::{
    emitted::Emitted,
    runner::{Runner, TurnResult},
    signal::SendSignal,
    turn::Turn,
    turn_error::TurnError,
    verbs::Session,
};
