//! The state that all of a Runtime's tasks and actors share.

mod capacity;
mod context;
mod runners;
pub(super) mod telemetry;

pub(super) use self::{
    capacity::{Capacity, Share},
    context::{ALL_WAITING, Busy, Commit, Context, Membership, Post},
    runners::Runners,
};
