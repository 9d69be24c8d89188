//! The agent types and runners that a Runtime has. Frozen at its start.

use std::{collections::BTreeMap, sync::Arc};

use crate::{AgentSpec, Error, Runner, Text, spec::Pinned};

#[derive(Default)]
pub(crate) struct Registry {
    pub types: BTreeMap<Text, Pinned>,
    pub runners: BTreeMap<Text, Arc<dyn Runner>>,
    pub fallback: Option<Arc<dyn Runner>>,
}

impl Registry {
    pub fn specs(&self) -> impl Iterator<Item = &AgentSpec> {
        self.types.values().map(|pinned| &*pinned.spec)
    }

    pub fn runner(&self, name: &str) -> Option<&Arc<dyn Runner>> {
        self.runners.get(name).or(self.fallback.as_ref())
    }

    /// `None` if it can run any type.
    pub fn runner_names(&self) -> Option<Vec<Text>> {
        self.fallback.is_none().then(|| self.runners.keys().cloned().collect())
    }

    pub fn unknown(&self, name: &str) -> Error {
        Error::UnknownAgentType { name: name.into(), known: self.types.keys().map(Text::to_string).collect() }
    }
}
