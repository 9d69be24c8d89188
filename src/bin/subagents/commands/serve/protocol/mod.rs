//! The protocol's messages, as types. A doc comment on one of them is its description in the JSON Schema.
//!
//! This folder uses nothing else of the command line, so that the fuzzer can include it.

pub mod calls;
pub mod errors;
pub mod jobs;
pub mod reading;
pub mod replies;
pub mod schema;
pub mod values;

/// This is raised only for a change that would break a client. New methods and fields keep the version.
pub const VERSION: u32 = 1;
