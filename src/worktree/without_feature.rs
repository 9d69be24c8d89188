//! Stands in for `mod.rs` in a build without the feature `workspaces`.
//!
//! A spec that asks for a worktree is refused when it is validated. But a store that another build wrote can still have
//! agents with workspaces. Their records are read as ever, their folders are never touched, and a save or a removal that is
//! owed waits for a build with the feature.

mod file_change;
mod interface;
mod place;

use std::{
    io::{self, Result},
    path::PathBuf,
    process::Command,
    time::Duration,
};

pub(crate) use self::interface::{
    CommandResult, Entering, Occasion, Purpose, REPOSITORY_VARIABLES, Worktree, after, title_of,
};
pub(crate) use self::place::{OwnFolder, folder_of_workspaces, remove_local_folder};
pub use self::{file_change::FileChange, place::local_folder};
use crate::{AgentId, Workspace, lifecycle::Checkout};

/// No workspace can be locked, so no runner is ever started in one.
#[derive(Debug)]
pub(crate) enum Lock {}

pub(crate) enum Entered {
    Holding(Lock),
    WorkIsLost(&'static str),
}

fn missing_feature() -> io::Error {
    io::Error::other("this build handles no workspace; turn on the feature `workspaces` of `subagents`")
}

pub(crate) async fn read_checkout(
    _: PathBuf,
    _base: Option<String>,
    _parent: Option<Worktree>,
    _stop: impl Future,
) -> Result<Checkout> {
    Err(missing_feature())
}

pub(crate) async fn run_in_place(_: Command, _stop: impl Future) -> Result<CommandResult> {
    Err(missing_feature())
}

pub(crate) enum Reserved {}

impl Reserved {
    pub async fn run(self, _: Command, _: Purpose, _stop: impl Future) -> Result<CommandResult> {
        match self {}
    }
}

impl Worktree {
    pub async fn needs_setup(self, _stop: impl Future) -> Result<bool> {
        Err(missing_feature())
    }

    pub async fn reserve(self, _stop: impl Future) -> Result<Reserved> {
        Err(missing_feature())
    }

    pub async fn fast_forward(self, _branch: String, _from: String, _to: String, _stop: impl Future) -> Result<bool> {
        Err(missing_feature())
    }

    pub async fn plan(
        _: Checkout,
        _: AgentId,
        _title: String,
        _after: Vec<Workspace>,
        _stop: impl Future,
    ) -> Result<Self> {
        Err(missing_feature())
    }

    pub fn outside_the_checkout(&self) -> Result<Option<Self>> {
        Err(missing_feature())
    }

    pub async fn enter(self, _: Entering, _stop: impl Future) -> Result<Entered> {
        Err(missing_feature())
    }

    pub async fn join(self, _stop: impl Future) -> Result<Lock> {
        Err(missing_feature())
    }

    pub async fn save(self, _: Occasion, _max_wait: Duration, _stop: impl Future) -> Option<Workspace> {
        Some(Workspace { problem: Some(missing_feature().to_string()), ..self.workspace })
    }

    pub async fn remove(self, _max_wait: Duration, _stop: impl Future) -> Result<Workspace> {
        Err(missing_feature())
    }

    pub async fn diff(self, _stop: impl Future) -> Result<Vec<u8>> {
        Err(missing_feature())
    }

    pub async fn diff_by_file(self, _stop: impl Future) -> Result<Vec<FileChange>> {
        Err(missing_feature())
    }
}
