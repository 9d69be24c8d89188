//! From the flags to a store, agents and a Runtime.

pub mod agent_files;
pub mod default_store;
pub mod host_tools;
pub mod kept_flags;
mod limits;
pub mod open_root;
pub mod program_types;
pub mod programs;
pub mod roots;
pub mod runners;
pub mod runtime;
pub mod spec_warnings;
pub mod specs;
pub mod store;
