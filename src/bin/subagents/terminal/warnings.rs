//! The library's warnings, on stderr.

use std::io;

use tracing_subscriber::{filter::Targets, prelude::*};

/// Logs only this crate's warnings. Its dependencies say the same in their own words, and may quote an agent.
pub fn log_warnings() {
    let ours = Targets::new().with_target("subagents", tracing::Level::WARN);
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(io::stderr);
    let _ = tracing_subscriber::registry().with(lines).with(ours).try_init();
}
