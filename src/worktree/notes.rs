//! What we remember of a workspace between saves. It is in the workspace's git folder, so it moves and goes with that.

use std::io::Result;

use serde::{Deserialize, Serialize};

use super::{disk, git::is_object_id, repository::Repository};

const FILE: &str = "subagents.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Notes {
    /// The agent's last commit that the user's branch was given. What either side has done since is new to the other.
    pub synced: String,
    /// The newest commit that the user made on the branch.
    pub users_commit: Option<String>,
    /// A branch of another name on which the agent has carried on its work.
    pub followed_branch: Option<String>,
    /// The user's commit that we have begun to change the files to. Until that is done, they are not the agent's.
    pub moving_to: Option<String>,
    /// For the commit of what is uncommitted.
    pub title: Option<String>,
}

impl Notes {
    pub fn starting_at(commit: &str) -> Self {
        Self { synced: commit.into(), users_commit: None, followed_branch: None, moving_to: None, title: None }
    }

    /// A repository that has none, such as one that the user put there, is taken to have had `last_saved`.
    pub fn read(repository: &Repository, last_saved: &str) -> Result<Self> {
        let text = disk::read_text(&repository.git_folder.join(FILE))?;
        let is_sound = |notes: &Self| {
            notes.users_commit.iter().chain(&notes.moving_to).chain([&notes.synced]).all(|commit| is_object_id(commit))
        };
        Ok(serde_json::from_str(&text).ok().filter(is_sound).unwrap_or_else(|| Self::starting_at(last_saved)))
    }

    pub fn write(&self, git_folder: &std::path::Path) -> Result<()> {
        disk::replace(&git_folder.join(FILE), &serde_json::to_vec(self)?)
    }
}
