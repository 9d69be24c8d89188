//! This process: its limits, its signals, and carrying on in the background.

pub mod descriptors;
pub mod detach;
pub mod signals;
