//! What a lead asks the core to save.

use serde::{Deserialize, Serialize};

use crate::{
    Ask, Text, Timestamp, Usage,
    lifecycle::events::{Reads, SignalCase, StepFailure},
};

/// A value to save under a name. `in_step` says that another step is around it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Save {
    /// `usage` is what the step has recorded, and is committed with its value.
    Step { json: Text, reads: Reads, usage: Usage, in_step: bool },
    /// `usage` is what the round has recorded, if a step is around it. Any other round reports its usage at once.
    Round { round: u64, json: Text, is_last: bool, reads: Reads, usage: Usage, in_step: bool },
}

/// One try of a step that failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FailedTry {
    pub name: Text,
    /// How many tries of the step failed before this one.
    pub number: usize,
    pub failure: StepFailure,
    /// The ids of the messages that the try had read.
    pub messages: Vec<u64>,
    pub usage: Usage,
    /// The names inside the try whose failures ended it.
    pub ended_by: Vec<Text>,
}

/// All that is to end a new wait.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct WaitRequest {
    pub ask: Option<Ask>,
    /// The wait ends with the run that began it.
    pub in_place: bool,
    pub time: Option<WaitTime>,
    pub signals: Vec<SignalCase>,
    pub message: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum WaitTime {
    AfterMs(u64),
    At(Timestamp),
}
