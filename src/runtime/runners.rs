//! The runners that a Runtime has. Frozen at its start.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    Runner, Text, WorkerId,
    lifecycle::{WorkerInfo, host_queue_name, queue_name, runner_for_queue},
};

#[derive(Default)]
pub(super) struct Runners {
    pub by_type: BTreeMap<Text, Arc<dyn Runner>>,
    pub default: Option<Arc<dyn Runner>>,
    pub machine: Option<Text>,
}

impl Runners {
    pub fn get(&self, name: &str) -> Option<&Arc<dyn Runner>> {
        self.by_type.get(name).or(self.default.as_ref())
    }

    pub fn can_run(&self, queue_name: &str, worker: WorkerId) -> bool {
        runner_for_queue(queue_name, self.machine.as_deref(), worker).is_some_and(|runner| self.get(runner).is_some())
    }

    /// The queues that it takes turns from, with those of its own children if it is a `host`. `None` if it has a runner
    /// for any type.
    pub fn lanes(&self, host: Option<WorkerId>) -> Option<Vec<Text>> {
        let mut lanes = self.names()?;
        for runner in self.by_type.keys() {
            lanes.extend(self.machine.as_ref().map(|machine| queue_name(runner, machine)));
            lanes.extend(host.map(|host| host_queue_name(runner, host)));
        }
        Some(lanes)
    }

    /// `None` if it has a runner for any type.
    pub fn names(&self) -> Option<Vec<Text>> {
        self.default.is_none().then(|| self.by_type.keys().cloned().collect())
    }

    pub fn worker_info(&self, worker: WorkerId) -> Arc<WorkerInfo> {
        Arc::new(WorkerInfo { worker, runners: self.names(), machine: self.machine.clone() })
    }
}
