//! The commands. `main.rs` chooses one.

pub mod completions;
pub mod inspect;
pub mod mcp;
pub mod operate;
pub mod running;
pub mod serve;
pub mod ui;
pub mod watch;
pub mod worker;
