//! This process: its limits, its signals, and starting it again in the background.

pub mod descriptors;
pub mod detach;
pub mod signals;
