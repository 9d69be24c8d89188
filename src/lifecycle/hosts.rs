//! Hosts that share a root, and whose child each agent is.
//!
//! An agent's turns run in the process of the host that last spawned it or sent to it, for as long as that one lives.

use serde::{Deserialize, Serialize};

use super::{TreeState, agent::Agent, site::runner_for_queue};
use crate::{Text, WorkerId};

/// A worker, as it describes itself to a tree's owner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct WorkerInfo {
    pub worker: WorkerId,
    /// `None` if it can run any type.
    pub runners: Option<Vec<Text>>,
    pub machine: Option<Text>,
}

impl WorkerInfo {
    pub fn can_run(&self, queue_name: &str) -> bool {
        let has = |runner: &str| self.runners.as_ref().is_none_or(|names| names.iter().any(|name| **name == *runner));
        runner_for_queue(queue_name, self.machine.as_deref(), self.worker).is_some_and(has)
    }
}

impl Agent {
    pub fn host(&self) -> Option<WorkerId> {
        self.options.as_ref()?.host
    }

    /// Whether it is another host's child.
    pub(super) fn is_foreign_to(&self, host: Option<WorkerId>) -> bool {
        self.host().zip(host).is_some_and(|(its, asking)| its != asking)
    }
}

impl TreeState {
    /// Whether somebody must watch over the tree: a runner exists, or a turn waits for a host that may die.
    pub(crate) fn needs_owner(&self) -> bool {
        self.has_runs() || self.ready.runners().any(|queue_name| super::site::host_of(queue_name).is_some())
    }
}
