//! What an agent is: its spec, its Version, its access and its limits.

mod access;
mod agent;
mod brief;
mod envelope;
#[cfg(feature = "agent-files")]
pub mod files;
pub(crate) mod launch;
pub(crate) mod limits;
mod pattern;
mod permissions;
mod policy;
pub(crate) mod sandbox;
mod scope;
mod shell;
mod tools;
mod validation;
mod version;

pub use self::{
    access::Access,
    agent::AgentSpec,
    brief::Brief,
    envelope::Envelope,
    limits::{Limit, Limits},
    permissions::{Permission, Permissions, Rule},
    policy::{Isolation, OnCrash, Replies, Retry, ToolSet},
    sandbox::Sandbox,
    shell::Shell,
    tools::{Tools, narrow},
    version::Version,
};
pub(crate) use self::{
    scope::{Folders, is_within},
    version::Pinned,
};
