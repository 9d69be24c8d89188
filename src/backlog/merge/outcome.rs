//! What comes of a merge.

use serde::Serialize;

use crate::{AgentId, backlog::status::TaskStatus};

/// What became of the tasks of a [`Merge`](crate::backlog::Merge). A task that changed nothing is in neither list.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct MergeOutcome {
    /// The tasks that are in their target, also those that were before.
    pub merged: Vec<TaskStatus>,
    /// The tasks that are not.
    pub left_out: Vec<LeftOut>,
}

/// A task that was not merged. Its work stays on its branch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LeftOut {
    /// The name of its agent.
    pub name: String,
    /// The id of its agent.
    pub id: AgentId,
    /// The reason.
    pub why: String,
}
