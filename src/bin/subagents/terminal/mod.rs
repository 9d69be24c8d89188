//! What the terminal is shown.

pub mod describe;
pub mod hints;
pub mod outage;
pub mod outcome;
pub mod output;
pub mod progress;
pub mod tasks;
pub mod text;
pub mod warnings;
