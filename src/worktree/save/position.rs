//! Finding out where an agent stands in its repository: what git is in the middle of, and which commit is its work.

use std::io::Result;

use crate::worktree::{
    git::Git,
    interface::Worktree,
    plan::{self, CheckedOut, Head, Lineage, Operation},
    repository::{Notes, Refs, Repository, refs::NOT_GIVEN},
};

pub struct Position {
    /// All the refs of the agent's repository.
    pub refs: Refs,
    pub operation: Operation,
    pub head: Head,
    /// What is checked out. On a branch that has no commit yet, it is the work.
    pub head_commit: String,
    pub head_branch: Option<String>,
    /// The newest commit of the agent's finished work.
    pub work: String,
}

impl Position {
    pub fn read(worktree: &Worktree, repository: &Repository, notes: &Notes) -> Result<Self> {
        let git = repository.refs();
        let refs = Refs::read(&git, &["refs"])?;
        let own_branch = worktree.reference();
        let own_tip = refs.get(&own_branch).unwrap_or(&notes.synced).to_owned();
        let operation = repository.operation();
        let head_branch = repository.head_branch()?;
        let head_commit = match &head_branch {
            Some(branch) => refs.get(branch).map(String::from),
            None => git.commit_of("HEAD")?,
        };

        let mut position = Self {
            refs,
            operation,
            head: Head::Elsewhere,
            head_commit: head_commit.clone().unwrap_or_else(|| own_tip.clone()),
            head_branch,
            work: own_tip,
        };
        if head_commit.is_some() {
            let lineage = position.lineage(&git, &worktree.workspace.base)?;
            position.head = plan::for_head(position.checked_out(repository, notes)?, lineage);
        }
        if position.head == Head::OnWork {
            position.work = position.head_commit.clone();
        }
        Ok(position)
    }

    fn checked_out(&self, repository: &Repository, notes: &Notes) -> Result<CheckedOut> {
        let is_followed = self.head_branch.is_some() && self.head_branch == notes.followed_branch;
        if self.operation == Operation::HasSteps("rebase") {
            return Ok(CheckedOut::Other);
        }
        if self.head_commit == self.work || (is_followed && self.work == notes.synced) {
            return Ok(CheckedOut::Work);
        }
        let git = repository.refs();
        let is_new = !git.text(&[&["rev-list", "-n1", &self.head_commit], &NOT_GIVEN[..]].concat())?.is_empty();
        if let Some(branch) = &self.head_branch {
            let is_own = is_new || repository.has_worked_on(branch)?;
            return Ok(if is_own { CheckedOut::OwnBranch } else { CheckedOut::Other });
        }
        let branches =
            git.text(&["for-each-ref", "--format=%(objectname)", "--contains", &self.head_commit, "refs/heads"])?;
        let is_older = branches.lines().any(|tip| tip != self.head_commit);
        let is_own = is_new || repository.commits_made_here()?.contains(&self.head_commit);
        Ok(if is_own && !is_older { CheckedOut::OwnCommit } else { CheckedOut::Other })
    }

    fn lineage(&self, git: &Git, base: &str) -> Result<Lineage> {
        if git.is_ancestor(&self.work, &self.head_commit)? {
            Ok(Lineage::CarriesOn)
        } else if self.work == base && git.ask(&["merge-base", base, &self.head_commit])?.is_some() {
            Ok(Lineage::FirstWork)
        } else {
            Ok(Lineage::Apart)
        }
    }
}
