//! What takes git, or a tree's owner, to read.

use std::time::Duration;

use subagents::{
    AgentId,
    backlog::{self, TaskStatus},
    observe::{FileChange, Finding, Observer},
    store::RootEntry,
};

use super::followers::Source;
use crate::{Failure, args::Options, commands::inspect::diagnostics};

/// A root's tasks. A person can change how they stand by a commit of their own.
pub struct Tasks;

impl Source for Tasks {
    type Value = Vec<TaskStatus>;

    const PAUSE: Duration = Duration::from_millis(250);
    const FIRST_WAIT: Duration = Duration::from_secs(2);

    fn lifetime(_: &RootEntry) -> Duration {
        Duration::from_secs(5)
    }

    async fn read(&self, observer: &Observer, root: AgentId) -> Result<Self::Value, Failure> {
        Ok(backlog::status(observer, root).await?)
    }
}

/// An agent's diff. The agent writes its files without a record in the store.
pub struct Changes;

impl Source for Changes {
    type Value = Vec<FileChange>;

    const PAUSE: Duration = Duration::from_millis(500);
    const FIRST_WAIT: Duration = Duration::from_secs(2);

    fn lifetime(root: &RootEntry) -> Duration {
        Duration::from_secs(if root.at_rest { 5 } else { 1 })
    }

    async fn read(&self, observer: &Observer, id: AgentId) -> Result<Self::Value, Failure> {
        Ok(observer.changed_files(id).await?)
    }
}

/// What is stuck in a tree. Only the owner knows when a turn last gave a sign of life.
pub struct Findings {
    pub options: Options,
    pub silence: Duration,
}

impl Source for Findings {
    type Value = Vec<Finding>;

    const PAUSE: Duration = Duration::from_secs(2);
    const FIRST_WAIT: Duration = Duration::from_millis(300);

    fn lifetime(root: &RootEntry) -> Duration {
        Duration::from_secs(if root.at_rest { 60 } else { 4 })
    }

    async fn read(&self, _: &Observer, root: AgentId) -> Result<Self::Value, Failure> {
        Ok(diagnostics::snapshot(&self.options, &root.to_string(), self.silence).await?.findings)
    }
}
