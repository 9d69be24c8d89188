//! Adding what git says to how each task stands by the journal.

use std::{
    collections::{HashMap, HashSet, hash_map},
    future::pending,
    io,
    path::Path,
};

use super::{
    change::{self, Change, Size, Work},
    ledger::Ledger,
    status::{TaskState, TaskStatus, from_journal},
};
use crate::{
    AgentId, Error, Merged, Result, Workspace,
    observe::Observer,
    worktree::{
        git::{Git, Supervisor, short, supervise},
        is_agents_branch,
    },
};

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
    Survey::new(Detail::All).add_git(tasks).await
}

/// How much git is asked.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    All,
    /// Only what it takes to choose the tasks to merge.
    ForMerging,
}

/// Asks git about a task again only when the task or its branch has changed, or a target has lost commits.
pub(super) struct Survey {
    detail: Detail,
    known: HashMap<AgentId, Surveyed>,
    /// The commit that each target had when it was last looked at, by the target's name.
    targets: HashMap<String, String>,
}

struct Surveyed {
    in_journal: TaskStatus,
    tip: Option<String>,
    with_git: TaskStatus,
}

impl Survey {
    pub fn new(detail: Detail) -> Self {
        Self { detail, known: HashMap::new(), targets: HashMap::new() }
    }

    pub async fn add_git(&mut self, mut tasks: Vec<TaskStatus>) -> Result<Vec<TaskStatus>> {
        let mut survey = std::mem::replace(self, Self::new(self.detail));
        let job = supervise(pending(), move |supervisor| {
            let mut repositories = HashMap::new();
            for task in &mut tasks {
                if let Err(error) = survey.add_to(task, &mut repositories, supervisor)
                    && task.state == TaskState::Ready
                {
                    task.state = TaskState::Failed;
                    task.error = Some(error.to_string());
                }
            }
            Ok((survey, tasks))
        });
        let (survey, tasks) = job.await.map_err(|error| Error::setup(error.to_string()))?;
        *self = survey;
        Ok(tasks)
    }

    fn add_to(
        &mut self,
        task: &mut TaskStatus,
        repositories: &mut HashMap<String, Branches>,
        supervisor: &Supervisor,
    ) -> io::Result<()> {
        let Some(workspace) = task.workspace.clone() else { return Ok(()) };
        if self.detail == Detail::ForMerging && task.state != TaskState::Ready {
            return Ok(());
        }
        let branches = match repositories.entry(workspace.repository.clone()) {
            hash_map::Entry::Occupied(known) => known.into_mut(),
            hash_map::Entry::Vacant(new) => new.insert(Branches::read(&workspace.repository, supervisor)?),
        };
        if let Some(target) = &task.target
            && let Some(now) = branches.tip(target)
            && let Some(before) = self.targets.insert(target.clone(), now.clone())
            && before != *now
            && !branches.git.is_ancestor(&before, now).unwrap_or(false)
        {
            self.known.clear();
        }
        let tip = branches.tip(&workspace.branch).cloned();
        if let Some(known) = self.known.get(&task.id)
            && known.in_journal == *task
            && known.tip == tip
        {
            task.clone_from(&known.with_git);
            return Ok(());
        }
        let in_journal = task.clone();
        task.add_git(&workspace, branches, self.detail)?;
        self.known.insert(task.id, Surveyed { in_journal, tip, with_git: task.clone() });
        Ok(())
    }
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

    /// Some branch of the user's own that has the commit.
    fn one_with(&self, commit: &str) -> io::Result<Option<String>> {
        if self.git.commit_of(commit)?.is_none() {
            return Ok(None);
        }
        let listed =
            self.git.text(&["for-each-ref", "--format=%(refname:lstrip=2)", "--contains", commit, "refs/heads"])?;
        Ok(listed.lines().find(|branch| !is_agents_branch(branch)).map(String::from))
    }
}

impl TaskStatus {
    fn add_git(&mut self, workspace: &Workspace, branches: &Branches, detail: Detail) -> io::Result<()> {
        let git = &branches.git;
        let tip = branches.tip(&workspace.branch);
        if let Some(merged) = &workspace.merged
            && tip.is_none_or(|tip| *tip == merged.head)
        {
            return self.locate_merged_work(workspace, merged, branches, detail);
        }
        if tip.is_none() && workspace.files_changed == 0 {
            self.note_size(Size::default());
            return Ok(());
        }

        let head = tip.unwrap_or(&workspace.head);
        let target = self.target.as_deref().and_then(|target| branches.tip(target));
        self.head = Some(head.clone());
        if *head != workspace.head && self.state == TaskState::Ready {
            self.check = None;
        }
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
                    self.merges_cleanly = Some(change.merges_cleanly(git, target, !self.after.is_empty())?);
                }
            }
        }
        Ok(())
    }

    /// The merge may have been into another branch, and the user may have reset the target since.
    fn locate_merged_work(
        &mut self,
        workspace: &Workspace,
        merged: &Merged,
        branches: &Branches,
        detail: Detail,
    ) -> io::Result<()> {
        let git = &branches.git;
        let target = self.target.clone().unwrap_or_default();
        let Some(tip) = branches.tip(&target) else {
            self.note_merged(git, workspace, merged, detail);
            return Ok(());
        };
        if let Some(found) = change::find_merged_work(git, self.id, workspace, tip)? {
            self.note_merged(git, workspace, &found, detail);
            return Ok(());
        }
        if detail == Detail::All
            && let Some(branch) = branches.one_with(&merged.commit)?
        {
            self.target = Some(branch);
            self.note_merged(git, workspace, merged, detail);
            return Ok(());
        }
        self.commit = None;
        if self.state == TaskState::Ready {
            let commit = short(&merged.commit);
            self.state = TaskState::Failed;
            self.error = Some(format!(
                "it was merged as {commit}, which {target} does not have; `git cherry-pick {commit}` adds it"
            ));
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
            self.error = None;
        }
        self.commit = Some(merged.commit.clone());
        self.head = Some(merged.head.clone());
        if detail == Detail::All {
            let from = workspace.merge_base.as_ref().unwrap_or(&workspace.base);
            // Git prunes the commits of a deleted branch in the end.
            self.note_size(Change::between(from, &merged.head).size(git).unwrap_or_default());
        }
    }
}
