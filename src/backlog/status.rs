//! How a task stands, and what the journal says of that.

use serde::Serialize;

use super::{
    ledger::{Attempt, Ledger},
    list::title_of,
};
use crate::{AgentId, Check, QueueReason, Status, StopReason, Timestamp, Usage, Workspace, time::millis};

/// How a task stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, Serialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum TaskState {
    /// Its work is in the target.
    Merged,
    /// It has completed with a change, which has passed its check if it has one.
    Ready,
    /// Its agent or its check is at work.
    Working,
    /// It, or an agent below it, waits for a person.
    Asking,
    /// It waits for a slot, for the tasks before it, or for a usage limit to lift.
    Waiting,
    /// It has completed, and changed nothing.
    Empty,
    /// Its work has failed its check in each attempt.
    Red,
    /// It has ended in any other way, or its work is gone from its branch or from the target.
    Failed,
}

impl TaskState {
    /// Whether the task's agent is queued or running.
    pub fn is_at_work(self) -> bool {
        matches!(self, Self::Working | Self::Asking | Self::Waiting)
    }
}

/// One task, or one of several attempts at a task.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TaskStatus {
    /// The name of its agent. An attempt's is `TASK.1` and so on.
    pub name: String,
    /// The id of its agent.
    pub id: AgentId,
    /// How it stands.
    pub state: TaskState,
    /// The name of the task, which all attempts at it share.
    pub task: String,
    /// The first line of its text.
    pub title: String,
    /// The names of the agents that it comes after.
    pub after: Vec<String>,
    /// The type of its agent.
    pub agent: String,
    /// The coding agent that runs it.
    pub via: Option<String>,
    /// The status of its agent.
    pub status: Status,
    /// What its agent waits for, if that is queued.
    pub reason: Option<QueueReason>,
    /// Why it is red or has failed, or why the last merge left it out.
    pub error: Option<String>,
    /// The latest result of its check, unless somebody has committed to its branch since.
    pub check: Option<Check>,
    /// The branch that has its work, or had it until it was merged.
    pub branch: Option<String>,
    /// The branch that it is to go into.
    pub target: Option<String>,
    /// The commit of the target that has its work, or the work that it had done before a follow-up.
    pub commit: Option<String>,
    /// How many files its saved change has.
    pub files_changed: usize,
    /// How many lines that change adds.
    pub lines_added: u64,
    /// How many lines that change removes.
    pub lines_removed: u64,
    /// Whether that change goes into the target without a conflict. `None` if there is nothing to merge.
    pub merges_cleanly: Option<bool>,
    /// How many requests of its agent, and of those below that, were refused.
    pub refused: usize,
    /// How long its agent has run, with its set-up and its checks.
    pub time_ms: u64,
    /// What its agent, and those below that, have used.
    pub usage: Usage,
    #[serde(skip)]
    pub(super) workspace: Option<Workspace>,
    /// The commit of its branch. It is not serialized.
    #[serde(skip)]
    pub head: Option<String>,
    /// Whether the last work that its agent was given is a repair that a merge asked for. It is not serialized.
    #[serde(skip)]
    pub was_sent_back: bool,
}

/// Each task that has completed is `Ready` here, until git has been asked.
pub(super) fn from_journal(ledger: &Ledger, now: Timestamp) -> Vec<TaskStatus> {
    ledger.attempts().map(|attempt| TaskStatus::of(&attempt, ledger, now)).collect()
}

fn state_of(attempt: &Attempt<'_>) -> TaskState {
    let child = &attempt.child;
    if child.status() == Status::Running || child.reason() == Some(QueueReason::Children) {
        TaskState::Working
    } else if child.status() == Status::Queued {
        TaskState::Waiting
    } else if attempt.has_completed() {
        TaskState::Ready
    } else if child.stop_reason() == Some(StopReason::CheckFailed) {
        TaskState::Red
    } else {
        TaskState::Failed
    }
}

impl TaskStatus {
    fn of(attempt: &Attempt<'_>, ledger: &Ledger, now: Timestamp) -> Self {
        let Attempt { entry, child, spec, .. } = attempt;
        let predecessors = attempt.predecessors.iter().filter_map(|&id| ledger.attempt(id));
        let state = state_of(attempt);
        let mut error = child.error().map(String::from);
        if state == TaskState::Failed {
            error = error.or_else(|| child.ending().map(|ending| format!("it was {}", ending.outcome())));
        }
        if child.stop_reason() == Some(StopReason::ParentEnded) && state == TaskState::Failed {
            error = Some("it was cancelled together with its parent".into());
        }
        if state == TaskState::Ready {
            error = attempt.why_left_out().map(|why| format!("the last merge left it out: {why}"));
        }
        let merged = child.workspace().and_then(|workspace| workspace.merged.as_ref());
        Self {
            name: attempt.name(),
            id: entry.id,
            state,
            task: attempt.task_name(),
            title: title_of(&entry.text),
            after: predecessors.map(|predecessor| predecessor.name()).collect(),
            agent: spec.name().into(),
            via: spec.get_acp().first().cloned(),
            status: child.status(),
            reason: child.reason(),
            error,
            check: child.check().cloned(),
            branch: child.workspace().map(|workspace| workspace.branch.clone()),
            target: attempt.checkout.and_then(|checkout| checkout.branch()).map(String::from),
            commit: merged.map(|merged| merged.commit.clone()),
            files_changed: 0,
            lines_added: 0,
            lines_removed: 0,
            merges_cleanly: None,
            refused: entry.refused,
            time_ms: millis(entry.time_at_work(now)),
            usage: entry.usage,
            workspace: child.workspace().cloned(),
            head: None,
            was_sent_back: entry.times_sent_back > 0,
        }
    }
}
