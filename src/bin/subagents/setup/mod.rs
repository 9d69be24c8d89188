//! From the flags to a store, agents and a Runtime.

pub mod agent_files;
pub mod default_store;
pub mod gaps;
pub mod joining;
mod limits;
pub mod offer;
pub mod remembered;
pub mod runners;
pub mod runtime;
pub mod store;
