//! What git's logs say that an agent did. Once a commit is pushed or merged, only they tell it from anybody else's.

use std::{collections::BTreeSet, io::Result, path::Path};

use super::open::Repository;
use crate::worktree::{disk, git::is_object_id};

/// How our own moves of the agent's refs are logged.
pub const OUR_MESSAGE: &str = "subagents: from the user's repository";

/// One move of a ref.
struct Move {
    to: String,
    message: String,
}

impl Move {
    fn made_a_commit(&self) -> bool {
        let (command, detail) = self.message.split_once(": ").unwrap_or((&self.message, ""));
        let can_commit = ["commit", "merge", "pull", "rebase", "cherry-pick", "revert", "am"];
        let only_moves =
            detail == "Fast-forward" || ["(start)", "(finish)", "(abort)"].iter().any(|step| command.ends_with(step));
        can_commit.iter().any(|name| command.starts_with(name)) && !only_moves
    }
}

fn read(log: &Path) -> Result<Vec<Move>> {
    let mut moves = Vec::new();
    for line in disk::read_text(log)?.lines() {
        // A line is `FROM TO WHO WHEN`, a tab, and the message.
        let (fields, message) = line.split_once('\t').unwrap_or((line, ""));
        if let Some(to) = fields.split(' ').nth(1) {
            moves.push(Move { to: to.into(), message: message.into() });
        }
    }
    Ok(moves)
}

impl Repository {
    pub fn has_log(&self) -> bool {
        self.has("logs/HEAD")
    }

    pub fn commits_made_here(&self) -> Result<BTreeSet<String>> {
        let moves = read(&self.git_folder.join("logs/HEAD"))?;
        Ok(moves.into_iter().filter(Move::made_a_commit).map(|made| made.to).collect())
    }

    /// Whether the agent has done more to the branch than to create it.
    pub fn has_worked_on(&self, branch: &str) -> Result<bool> {
        let moves = read(&self.common_folder.join("logs").join(branch))?;
        Ok(moves.last().is_some_and(|last| !last.message.starts_with("branch: ") && last.message != OUR_MESSAGE))
    }

    /// The commits from which the agent switched away while it was on no branch.
    pub fn commits_left_behind(&self) -> Result<Vec<String>> {
        let mut commits = Vec::new();
        for logged in read(&self.git_folder.join("logs/HEAD"))? {
            if let Some(rest) = logged.message.strip_prefix("checkout: moving from ")
                && let Some(from) = rest.split(' ').next()
                && is_object_id(from)
            {
                commits.push(from.into());
            }
        }
        Ok(commits)
    }
}
