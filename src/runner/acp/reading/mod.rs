//! Pure: making sense of what a coding agent writes, from a line of JSON to a finished reply and its cost.

pub(super) mod call;
pub(super) mod extensions;
pub(super) mod failure;
pub(super) mod meter;
pub(super) mod reply;
mod reset_time;
pub(super) mod wire;
