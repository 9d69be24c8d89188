//! Finding out where an agent stands in its repository: what git is in the middle of, and which commit is its work.

use std::io::Result;

use super::{
    Worktree, disk,
    git::is_object_id,
    notes::Notes,
    plan::{Head, Operation},
    refs::{NOT_GIVEN, Refs},
    repository::Repository,
};

/// The files in a git folder that say so, and what they say. The first that is there counts.
const OPERATIONS: [(&str, Operation); 8] = [
    ("rebase-merge", Operation::HasSteps("rebase")),
    ("rebase-apply/applying", Operation::HasSteps("am")),
    ("rebase-apply", Operation::HasSteps("rebase")),
    ("sequencer", Operation::HasSteps("cherry-pick")),
    ("MERGE_AUTOSTASH", Operation::HasSteps("merge")),
    ("MERGE_HEAD", Operation::NeedsCommit),
    ("CHERRY_PICK_HEAD", Operation::NeedsCommit),
    ("REVERT_HEAD", Operation::NeedsCommit),
];
/// What `git commit` deletes.
const ENDED_BY_A_COMMIT: [&str; 7] =
    ["MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "AUTO_MERGE", "SQUASH_MSG", "CHERRY_PICK_HEAD", "REVERT_HEAD"];

pub(super) struct Position {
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

        let is_on_work = match &head_commit {
            None => false,
            Some(_) if matches!(operation, Operation::HasSteps("rebase")) => false,
            Some(commit) if *commit == own_tip => true,
            Some(_) if head_branch.is_some() && head_branch == notes.followed_branch && own_tip == notes.synced => true,
            Some(commit) => {
                // Agents like to make a branch of their own, and some start it from the remote's.
                let is_first_work = head_branch.is_some() && own_tip == worktree.workspace.base;
                let is_new = !git.text(&[&["rev-list", "-n1", commit], &NOT_GIVEN[..]].concat())?.is_empty();
                let is_pushed = head_branch.as_ref().is_some_and(|branch| is_committed_to(repository, branch));
                let is_related = git.ask(&["merge-base", &own_tip, commit])?.is_some();
                (is_new || is_pushed) && is_related && (is_first_work || git.is_ancestor(&own_tip, commit)?)
            }
        };
        let head_commit = head_commit.unwrap_or_else(|| own_tip.clone());
        Ok(Self {
            refs,
            operation,
            head: if is_on_work { Head::OnWork } else { Head::Elsewhere },
            work: if is_on_work { head_commit.clone() } else { own_tip },
            head_commit,
            head_branch,
        })
    }
}

/// Whether the branch's last move was a commit made here. Once that is pushed, it looks like any of the remote's.
fn is_committed_to(repository: &Repository, branch: &str) -> bool {
    let log = disk::read_text(&repository.common_folder.join("logs").join(branch)).unwrap_or_default();
    let last_move = log.lines().last().and_then(|line| line.split_once('\t'));
    last_move.is_some_and(|(_, message)| message.starts_with("commit"))
}

impl Repository {
    pub fn operation(&self) -> Operation {
        let found = OPERATIONS.into_iter().find(|(file, _)| self.has(file));
        found.map_or(Operation::None, |(_, operation)| operation)
    }

    /// The commits that are named in a file of the git folder, such as `MERGE_HEAD`.
    pub fn commits_in(&self, git_file: &str) -> Result<Vec<String>> {
        let text = disk::read_text(&self.git_folder.join(git_file))?;
        Ok(text.lines().filter(|line| is_object_id(line)).map(String::from).collect())
    }

    pub fn end_operation(&self) -> Result<()> {
        ENDED_BY_A_COMMIT.iter().try_for_each(|file| disk::remove_file(&self.git_folder.join(file)))
    }
}
