//! What a caller asks of the merge queue, and what comes of it.

use serde::Serialize;

use crate::{AgentId, Shell, backlog::status::TaskStatus};

/// Which tasks to [merge](crate::backlog::Backlog::merge), and where.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Merge {
    pub(super) names: Vec<String>,
    pub(super) target: Option<String>,
    pub(super) setup: Option<Shell>,
    pub(super) check: Option<Shell>,
}

impl Merge {
    /// Every task that is not closed. Of several attempts at a task, it takes the smallest change that has passed.
    pub fn all() -> Self {
        Self::default()
    }

    /// Only the tasks or attempts that have these names, ids or branches. With none, this is [`all`](Self::all).
    pub fn only(names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { names: names.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// The local branch to merge into. Default: the branch that each task was
    /// [spawned on](crate::lifecycle::Checkout::branch).
    pub fn target(self, branch: impl Into<String>) -> Self {
        Self { target: Some(branch.into()), ..self }
    }

    /// The set-up for the merged work, in place of the tasks' own.
    pub fn setup(self, command: impl Into<Shell>) -> Self {
        Self { setup: Some(command.into()), ..self }
    }

    /// The check for the merged work, in place of the tasks' own.
    pub fn check(self, command: impl Into<Shell>) -> Self {
        Self { check: Some(command.into()), ..self }
    }
}

/// What became of the tasks of a [`Merge`]. A task that changed nothing is in neither list.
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
