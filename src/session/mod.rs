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
pub(crate) mod step_reads;
mod turn;
mod turn_error;
mod verbs;

pub(crate) use self::{
    caller::{SessionCaller, doubting},
    diagnostics::ask_owner,
    handle::{Common, Diagnosis, Envelope, Guard, TreeHandle, TreeMessage, WeakTreeHandle},
    live_turn::{Awaited, LiveTurn},
    retry::retry,
};
pub use self::{
    emitted::Emitted,
    runner::{Runner, TurnResult},
    turn::Turn,
    turn_error::TurnError,
    verbs::Session,
};
