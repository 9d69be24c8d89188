//! What records do to a state, and what can then be asked of it.

mod inbox;
mod questions;
mod recount;
mod statuses;
pub mod tree;
mod turns;
