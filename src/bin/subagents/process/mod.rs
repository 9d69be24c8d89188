//! This process: its limits, its signals, starting it again in the background, and its log there.

pub mod descriptors;
pub mod detach;
pub mod log;
pub mod signals;
