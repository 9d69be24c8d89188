//! The commands that only read.

pub mod agents;
pub mod asks;
pub mod diagnostics;
pub mod diff;
pub mod events;
pub mod report;
pub mod roots;
pub mod status;
pub mod tree;
