//! What a caller asks of the merge queue.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Shell;

/// Which tasks to [merge](crate::backlog::Backlog::merge), and where.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
pub struct Merge {
    /// `None` stands for all tasks.
    pub(super) names: Option<Vec<String>>,
    pub(super) target: Option<String>,
    pub(super) setup: Option<Shell>,
    pub(super) check: Option<Shell>,
    pub(super) check_attempts: Option<u32>,
    pub(super) check_timeout: Option<Duration>,
}

impl Merge {
    /// Every task that is not closed. Of several attempts at a task, it takes the smallest change that has passed.
    pub fn all() -> Self {
        Self::default()
    }

    /// Only the tasks or attempts that have these names, ids or branches. With no name, nothing is merged.
    ///
    /// To merge just the work that a person has read, end the name with `@COMMIT`. The task is then left out if it gets a
    /// follow-up, or if its branch has another commit.
    ///
    /// There is one exception. A merge may send the work at that commit back to its agent, for a conflict or a red check.
    /// The agent's repair is then merged too.
    pub fn only(names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { names: Some(names.into_iter().map(Into::into).collect()), ..Self::default() }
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

    /// How often each task is tried, in place of its own [number](crate::AgentSpec::check_attempts). Between two tries, the
    /// task goes back to its agent.
    pub fn check_attempts(self, attempts: u32) -> Self {
        Self { check_attempts: Some(attempts), ..self }
    }

    /// The time limit of the check for the merged work, in place of the tasks' [own](crate::AgentSpec::check_timeout).
    pub fn check_timeout(self, timeout: Duration) -> Self {
        Self { check_timeout: Some(timeout), ..self }
    }
}
