//! One agent as its parent sees it.

use serde::{Deserialize, Serialize};

use super::{Check, Ending, QueueReason, Status, StopReason, Workspace};
use crate::{AgentId, Error, Text, Usage, Version, json::is_default};

/// One agent as its parent sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Child {
    pub(crate) id: AgentId,
    pub(crate) agent: Text,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) name: Option<Text>,
    pub(crate) status: Status,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) reason: Option<QueueReason>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) no_runner: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) replaced: bool,
    #[serde(flatten, deserialize_with = "whole_or_absent")]
    pub(crate) ending: Option<Ending>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) key: Option<Text>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) version: Option<Version>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) workspace: Option<Box<Workspace>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) check: Option<Box<Check>>,
}

/// By itself, a flattened `Option` reads an ending that it cannot parse as no ending.
fn whole_or_absent<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<Ending>, D::Error> {
    let fields = serde_json::Map::deserialize(input)?;
    if !fields.contains_key("outcome") {
        return Ok(None);
    }
    serde_json::from_value(fields.into()).map(Some).map_err(serde::de::Error::custom)
}

impl Child {
    /// Its id.
    pub fn id(&self) -> AgentId {
        self.id
    }

    /// The name of its type.
    pub fn agent(&self) -> &str {
        &self.agent
    }

    /// Its display name.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The key that it was spawned with.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// The Version that it is pinned to. A wait leaves it out.
    pub fn version(&self) -> Option<&Version> {
        self.version.as_ref()
    }

    /// Its worktree, once it has one.
    pub fn workspace(&self) -> Option<&Workspace> {
        self.workspace.as_deref()
    }

    /// The latest result of its [check](crate::AgentSpec::check), once that has run in its latest turn.
    pub fn check(&self) -> Option<&Check> {
        self.check.as_deref()
    }

    /// Whether a sibling has taken over its task, as after a [retry](crate::Session::retry) of a detached child.
    pub fn is_replaced(&self) -> bool {
        self.replaced
    }

    /// Where it stands.
    pub fn status(&self) -> Status {
        self.status
    }

    /// What it waits for, if it is queued.
    pub fn reason(&self) -> Option<QueueReason> {
        self.reason
    }

    /// How its last turn ended. `None` while it is queued or running.
    pub fn ending(&self) -> Option<&Ending> {
        self.ending.as_ref()
    }

    /// The output of its ending. A [lean](crate::Session::lean) session gives none in place of a long one.
    pub fn output(&self) -> Option<&str> {
        self.ending()?.output()
    }

    /// The error of its ending.
    pub fn error(&self) -> Option<&str> {
        self.ending()?.error()
    }

    /// The stop reason of its ending.
    pub fn stop_reason(&self) -> Option<StopReason> {
        self.ending().map(Ending::stop_reason)
    }

    /// What its ended turn used.
    pub fn usage(&self) -> Usage {
        self.ending().map(Ending::usage).unwrap_or_default()
    }

    /// The status that the child counts as. A closed child counts by the outcome of its last turn.
    pub(super) fn counts_as(&self) -> Status {
        self.ending().map_or(self.status, Ending::outcome)
    }

    pub(crate) fn check_completed(&self) -> Result<(), Error> {
        let status = self.counts_as();
        if status == Status::Completed {
            return Ok(());
        }
        let cause = match self.ending() {
            Some(ending) => ending.error().map_or_else(|| ending.stop_reason.to_string(), String::from),
            None => "wait for it to end".into(),
        };
        Err(Error::ChildFailed { id: self.id, name: self.name().unwrap_or(self.agent()).into(), status, cause })
    }
}
