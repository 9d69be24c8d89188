//! A queue's name says which workers can run the agents in it.
//!
//! Stores match queues to workers by comparing names, so a name is text. It has one of three forms, with tabs between
//! the pieces, since no name of a runner or a machine has a tab:
//!
//! - `RUNNER`: any worker that has the runner.
//! - `RUNNER<tab>MACHINE`: such a worker on one machine.
//! - `RUNNER<tab><tab>WORKER`: only the host that last spawned the agent or sent to it.

use serde::{Deserialize, Serialize};

use crate::{Text, WorkerId};

/// A worker, as it describes itself to a tree's owner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct WorkerInfo {
    pub worker: WorkerId,
    /// `None` if the worker can run any type.
    pub runners: Option<Vec<Text>>,
    pub machine: Option<Text>,
}

impl WorkerInfo {
    pub fn can_run(&self, queue_name: &str) -> bool {
        let Some(runner) = runner_for_queue(queue_name, self.machine.as_deref(), self.worker) else { return false };
        self.runners.as_ref().is_none_or(|names| names.iter().any(|name| **name == *runner))
    }
}

pub(crate) fn machine_queue_name(runner: &str, machine: &str) -> Text {
    format!("{runner}\t{machine}").into()
}

pub(crate) fn host_queue_name(runner: &str, host: WorkerId) -> Text {
    format!("{runner}\t\t{host}").into()
}

pub(crate) fn host_of_queue(queue_name: &str) -> Option<&str> {
    let (_runner, host) = queue_name.split_once("\t\t")?;
    Some(host)
}

/// The runner that `worker` needs for this queue. `None` if the queue is another machine's or another host's.
pub(crate) fn runner_for_queue<'a>(queue_name: &'a str, machine: Option<&str>, worker: WorkerId) -> Option<&'a str> {
    let Some((runner, needed_machine)) = queue_name.split_once('\t') else { return Some(queue_name) };
    let is_here = match host_of_queue(queue_name) {
        Some(host) => host == worker.to_string(),
        None => machine.is_none_or(|machine| machine == needed_machine),
    };
    is_here.then_some(runner)
}
