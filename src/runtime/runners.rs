//! The runners that a Runtime has. Frozen at its start.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    Runner, Text,
    lifecycle::site::{lane, runner_of},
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

    pub fn can_run(&self, lane: &str) -> bool {
        runner_of(lane, self.machine.as_deref()).is_some_and(|runner| self.get(runner).is_some())
    }

    /// The queues that it takes turns from. `None` if it has a runner for any type.
    pub fn names(&self) -> Option<Vec<Text>> {
        let on_this_machine =
            self.machine.iter().flat_map(|machine| self.by_type.keys().map(|runner| lane(runner, machine)));
        self.default.is_none().then(|| self.by_type.keys().cloned().chain(on_this_machine).collect())
    }
}
