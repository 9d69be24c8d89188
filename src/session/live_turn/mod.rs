//! One run in this process: the state that its tree, its Manager and its own handles all share.

mod environment;
mod exit;
mod named_calls;
mod parking;
mod result_line;
mod result_order;
mod state;
mod unrecorded;
mod work_clock;
mod workspace_lock;

pub(super) use self::environment::folder_within;
pub(crate) use self::{
    named_calls::{CallKind, NameUse, Reached},
    parking::Awaited,
    state::LiveTurn,
};
