//! The runners that a Runtime has. Frozen at its start.

use std::{collections::BTreeMap, sync::Arc};

use crate::{Runner, Text};

#[derive(Default)]
pub(super) struct Runners {
    pub by_type: BTreeMap<Text, Arc<dyn Runner>>,
    pub default: Option<Arc<dyn Runner>>,
}

impl Runners {
    pub fn get(&self, name: &str) -> Option<&Arc<dyn Runner>> {
        self.by_type.get(name).or(self.default.as_ref())
    }

    /// `None` if there is one for any type.
    pub fn names(&self) -> Option<Vec<Text>> {
        self.default.is_none().then(|| self.by_type.keys().cloned().collect())
    }
}
