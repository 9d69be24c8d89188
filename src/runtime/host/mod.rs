//! What a host or an operator holds: starting a Runtime, opening a root, acting from outside, and shutting down.

mod builder;
mod deletion;
mod handle;
mod operator;
mod root;
mod shutdown;

pub use self::{builder::RuntimeBuilder, handle::Runtime, operator::Operator, root::Root};
