//! Stands in for `mod.rs` in a build without the feature `workspaces`.
//!
//! A spec that asks for a worktree is refused when it is validated. But a store that another build wrote can still have
//! agents with workspaces. Their records are read as ever, their folders are never touched, and a save or a removal that is
//! owed waits for a build with the feature.

mod interface;

use std::{
    io::{self, Result},
    path::PathBuf,
    time::Duration,
};

pub(crate) use self::interface::{Entering, Occasion, REPOSITORY_VARIABLES, Worktree, after, title_of};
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

pub(crate) async fn read_checkout(_: PathBuf, _parent: Option<Worktree>, _stop: impl Future) -> Result<Checkout> {
    Err(missing_feature())
}

impl Worktree {
    pub async fn plan(_: Checkout, _: AgentId, _title: String, _stop: impl Future) -> Result<Self> {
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
}
