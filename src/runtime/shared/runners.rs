//! The runners that a Runtime has. They do not change once it has started.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    Runner, Text, WorkerId,
    lifecycle::{WorkerInfo, host_queue_name, machine_queue_name, runner_for_queue},
};

#[derive(Default)]
pub(crate) struct Runners {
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

    /// The queues that the Runtime takes turns from, or `None` if it has a runner for any type.
    ///
    /// If the Runtime is a `host` that shares a root, they include the queues of that host's own children.
    pub fn queue_names(&self, host: Option<WorkerId>) -> Option<Vec<Text>> {
        let mut queues = self.names()?;
        for runner in self.by_type.keys() {
            if let Some(machine) = &self.machine {
                queues.push(machine_queue_name(runner, machine));
            }
            if let Some(host) = host {
                queues.push(host_queue_name(runner, host));
            }
        }
        Some(queues)
    }

    /// The types that have a runner, or `None` if a default runner takes any type.
    pub fn names(&self) -> Option<Vec<Text>> {
        if self.default.is_some() { None } else { Some(self.by_type.keys().cloned().collect()) }
    }

    pub fn worker_info(&self, worker: WorkerId) -> Arc<WorkerInfo> {
        Arc::new(WorkerInfo { worker, runners: self.names(), machine: self.machine.clone() })
    }
}
