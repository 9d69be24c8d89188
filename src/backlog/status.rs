//! How each task stands, by the journal and by git.

use std::{
    collections::{HashMap, HashSet, hash_map},
    future::pending,
    io,
    path::Path,
};

use serde::Serialize;

use super::{
    change::{Change, Size, Work},
    ledger::{Attempt, Ledger},
    list::title_of,
};
use crate::{
    AgentId, Check, Error, Merged, QueueReason, Result, Status, StopReason, Timestamp, Usage, Workspace,
    observe::Observer,
    time::millis,
    worktree::git::{Git, Supervisor, supervise},
};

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
    /// It has ended in any other way, or its branch is gone.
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
    /// Why it is red or has failed.
    pub error: Option<String>,
    /// The latest result of its check.
    pub check: Option<Check>,
    /// The branch that has its work, or had it until it was merged.
    pub branch: Option<String>,
    /// The branch that it is to go into.
    pub target: Option<String>,
    /// The commit of the target that has its work.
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
    /// The commit of its branch.
    #[serde(skip)]
    pub(super) head: Option<String>,
}

/// How each task of this parent stands, in spawn order. This changes nothing, so it works whoever owns the tree.
///
/// # Errors
/// As for an [`Observer`]. A task whose repository cannot be read is shown as failed.
pub async fn status(observer: &Observer, parent: AgentId) -> Result<Vec<TaskStatus>> {
    let ledger = Ledger::read(observer, parent).await?;
    let asks = observer.asks(parent).await?;
    let asking: HashSet<AgentId> = asks.iter().filter_map(|ask| ledger.child_above(ask.agent)).collect();
    let mut tasks = from_journal(&ledger, observer.now());
    for task in &mut tasks {
        if asking.contains(&task.id) {
            task.state = TaskState::Asking;
        }
    }
    with_git(tasks, Detail::All).await
}

/// How much git is asked.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    All,
    /// Only what it takes to choose the tasks to merge.
    ForMerging,
}

/// Each task that has completed is `Ready` here, until git has been asked.
pub(super) fn from_journal(ledger: &Ledger, now: Timestamp) -> Vec<TaskStatus> {
    ledger.attempts().map(|attempt| TaskStatus::of(&attempt, ledger, now)).collect()
}

pub(super) async fn with_git(mut tasks: Vec<TaskStatus>, detail: Detail) -> Result<Vec<TaskStatus>> {
    let survey = supervise(pending(), move |supervisor| {
        let mut repositories = HashMap::new();
        for task in &mut tasks {
            let Some(workspace) = task.workspace.clone() else { continue };
            if detail == Detail::ForMerging && task.state != TaskState::Ready {
                continue;
            }
            let surveyed = match repositories.entry(workspace.repository.clone()) {
                hash_map::Entry::Occupied(known) => task.add_git(&workspace, known.get(), detail),
                hash_map::Entry::Vacant(new) => Branches::read(&workspace.repository, supervisor)
                    .and_then(|branches| task.add_git(&workspace, new.insert(branches), detail)),
            };
            if let Err(error) = surveyed
                && task.state == TaskState::Ready
            {
                task.state = TaskState::Failed;
                task.error = Some(error.to_string());
            }
        }
        Ok(tasks)
    });
    survey.await.map_err(|error| Error::setup(error.to_string()))
}

/// A repository's local branches, each with its commit.
pub(super) struct Branches {
    pub git: Git,
    tips: HashMap<String, String>,
}

impl Branches {
    pub fn read(repository: &str, supervisor: &Supervisor) -> io::Result<Self> {
        if !Path::new(repository).is_dir() {
            return Err(io::Error::other(format!("its repository is not at {repository} on this machine")));
        }
        let git = Git::in_git_folder(repository.as_ref(), supervisor);
        let listed = git.text(&["for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads"])?;
        let pairs = listed.lines().filter_map(|line| line.split_once(' '));
        let tips = pairs.map(|(branch, commit)| (branch.into(), commit.into())).collect();
        Ok(Self { git, tips })
    }

    pub fn tip(&self, branch: &str) -> Option<&String> {
        self.tips.get(branch)
    }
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
            commit: None,
            files_changed: 0,
            lines_added: 0,
            lines_removed: 0,
            merges_cleanly: None,
            refused: entry.refused,
            time_ms: millis(entry.time_at_work(now)),
            usage: entry.usage,
            workspace: child.workspace().cloned(),
            head: None,
        }
    }

    fn add_git(&mut self, workspace: &Workspace, branches: &Branches, detail: Detail) -> io::Result<()> {
        let git = &branches.git;
        let tip = branches.tip(&workspace.branch);
        if let Some(merged) = &workspace.merged
            && tip.is_none_or(|tip| *tip == merged.head)
        {
            self.note_merged(git, workspace, merged, detail);
            return Ok(());
        }
        if tip.is_none() && workspace.files_changed == 0 {
            self.note_size(Size::default());
            return Ok(());
        }

        let head = tip.unwrap_or(&workspace.head);
        let target = self.target.as_deref().and_then(|target| branches.tip(target));
        self.head = Some(head.clone());
        match Work::read(git, self.id, workspace, head, target.unwrap_or(&workspace.base))? {
            Work::Merged(merged) => self.note_merged(git, workspace, &merged, detail),
            Work::Unmerged(_) if tip.is_none() => {
                return Err(io::Error::other(format!("its branch is gone; its last commit was {head}")));
            }
            Work::Unmerged(change) => {
                self.note_size(change.size(git)?);
                if let Some(target) = target
                    && self.files_changed > 0
                    && detail == Detail::All
                {
                    self.merges_cleanly = Some(change.merges_cleanly(git, target)?);
                }
            }
        }
        Ok(())
    }

    fn note_size(&mut self, size: Size) {
        self.files_changed = size.files;
        self.lines_added = size.added;
        self.lines_removed = size.removed;
        if size.files == 0 && self.state == TaskState::Ready {
            self.state = TaskState::Empty;
        }
    }

    /// A task that was given more work since keeps the state of that work.
    fn note_merged(&mut self, git: &Git, workspace: &Workspace, merged: &Merged, detail: Detail) {
        if self.state == TaskState::Ready {
            self.state = TaskState::Merged;
        }
        self.commit = Some(merged.commit.clone());
        self.head = Some(merged.head.clone());
        if detail == Detail::All {
            let from = workspace.merge_base.as_ref().unwrap_or(&workspace.base).clone();
            // Git prunes the commits of a deleted branch in the end.
            self.note_size(Change { from, head: merged.head.clone() }.size(git).unwrap_or_default());
        }
    }
}
