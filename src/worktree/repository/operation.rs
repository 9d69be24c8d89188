//! What git has begun in a repository and not ended, such as a merge or a rebase.

use std::io::Result;

use super::open::Repository;
use crate::worktree::{disk, git::is_object_id, plan::Operation};

/// The files in a git folder that show an operation, each with that operation. The first file that is there counts.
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

impl Repository {
    pub fn operation(&self) -> Operation {
        for (file, operation) in OPERATIONS {
            if self.has(file) {
                return operation;
            }
        }
        Operation::None
    }

    /// The commits that are named in a file of the git folder, such as `MERGE_HEAD`.
    pub fn commits_in(&self, git_file: &str) -> Result<Vec<String>> {
        let text = disk::read_text(&self.git_folder.join(git_file))?;
        Ok(text.lines().filter(|line| is_object_id(line)).map(String::from).collect())
    }

    pub fn end_operation(&self) -> Result<()> {
        for file in ENDED_BY_A_COMMIT {
            disk::remove_file(&self.git_folder.join(file))?;
        }
        Ok(())
    }
}
