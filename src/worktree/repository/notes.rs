//! What we remember of a workspace between saves. It is in the workspace's git folder, so it moves and goes with that.

use std::{collections::BTreeSet, io::Result};

use serde::{Deserialize, Serialize};

use super::open::Repository;
use crate::worktree::{disk, git::is_object_id};

const FILE: &str = "subagents.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notes {
    /// The agent's last commit that the user's branch was given. What either side has done since is new to the other.
    pub synced: String,
    /// The newest commit that the user made on the branch.
    pub users_commit: Option<String>,
    /// A branch of another name on which the agent has carried on its work.
    pub followed_branch: Option<String>,
    /// The user's commit that we have begun to change the files to. Until that is done, they are not the agent's.
    pub moving_to: Option<String>,
    /// The title for the commit of what is uncommitted.
    pub title: Option<String>,
    /// The folder is new, and no set-up has succeeded in it.
    #[serde(default)]
    pub is_new: bool,
    /// A set-up or a check has begun here. Until the folder is restored, what is in it is not the agent's work.
    #[serde(default)]
    pub restore_point: Option<RestorePoint>,
}

/// How the agent left its repository, with all its work saved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RestorePoint {
    pub head_branch: Option<String>,
    pub head_commit: String,
    /// The commit of the agent's own branch.
    pub work: String,
    /// The commit that the command was given.
    pub given: String,
    /// What was neither tracked nor ignored, and yet no work, such as one of git's own worktrees.
    pub untracked: BTreeSet<Vec<u8>>,
    pub head_log_bytes: u64,
}

impl Notes {
    pub fn starting_at(commit: &str) -> Self {
        Self {
            synced: commit.into(),
            users_commit: None,
            followed_branch: None,
            moving_to: None,
            title: None,
            is_new: false,
            restore_point: None,
        }
    }

    /// A repository that has no notes, such as one that the user put there, is taken to have had `last_saved`.
    pub fn read(repository: &Repository, last_saved: &str) -> Result<Self> {
        let text = disk::read_text(&repository.git_folder.join(FILE))?;
        match serde_json::from_str::<Self>(&text) {
            Ok(notes) if notes.has_only_object_ids() => Ok(notes),
            _ => Ok(Self::starting_at(last_saved)),
        }
    }

    /// The agent can write the file, and these fields are handed to git.
    fn has_only_object_ids(&self) -> bool {
        is_object_id(&self.synced)
            && self.users_commit.as_deref().is_none_or(is_object_id)
            && self.moving_to.as_deref().is_none_or(is_object_id)
            && self.restore_point.as_ref().is_none_or(|point| {
                [&point.head_commit, &point.work, &point.given].into_iter().all(|commit| is_object_id(commit))
                    && point.head_branch.as_ref().is_none_or(|branch| branch.starts_with("refs/heads/"))
            })
    }

    pub fn write(&self, git_folder: &std::path::Path) -> Result<()> {
        disk::replace(&git_folder.join(FILE), &serde_json::to_vec(self)?)
    }
}
