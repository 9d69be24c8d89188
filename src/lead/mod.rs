//! Leads in straight-line code: the methods of [`Turn`](crate::Turn) that save their result under a name, so that a
//! runner can be run again from the top and do nothing twice.

mod asks;
mod gates;
mod group;
mod name;
mod permit;
mod steps;
mod typed;

pub use self::{
    group::{Group, Keyed},
    permit::Permit,
    typed::{AgentType, Call},
};
