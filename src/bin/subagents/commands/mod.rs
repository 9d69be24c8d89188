//! The commands. `main.rs` chooses one.

pub mod act;
pub mod agents;
pub mod asks;
pub mod carry_on;
pub mod diagnostics;
pub mod enclosed;
pub mod host_config;
mod inputs;
pub mod inspect;
pub mod no_tools;
pub mod project;
pub mod resume;
mod retry;
pub mod run;
pub mod serve;
pub mod ui;
pub mod watch;
