//! A request for a child.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Checkout, Input};
use crate::{
    AgentId, AgentSpec, Brief, Labels, Text,
    json::is_default,
    spec::{Pinned, launch::Env},
};

/// A request for one child.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spawn {
    pub(crate) agent: Text,
    pub(crate) brief: Option<Box<Brief>>,
    pub(crate) name: Option<Text>,
    pub(crate) input: Input,
    pub(crate) origin: Origin,
    pub(crate) details: Option<Box<SpawnDetails>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) references: Option<Box<References>>,
}

/// What a request refers to. Each is looked up before the child is recorded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct References {
    /// The child's spec, if it is not of a registered type.
    pub spec: Option<Pinned>,
    /// The name of the commit that the child's workspace starts from.
    pub base: Option<String>,
    pub after: Vec<AgentId>,
    /// The keys of earlier requests of the same call.
    pub after_keys: Vec<Text>,
}

/// What only some spawns set. None of it is compared when a key is repeated.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SpawnDetails {
    /// See [`Spawn::priority`].
    #[serde(skip_serializing_if = "is_default")]
    pub priority: Option<i16>,
    /// See [`Spawn::label`].
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Labels,
    /// The [group](crate::Turn::spawn_group) of its parent's turn that it belongs to.
    #[serde(skip_serializing_if = "is_default")]
    pub group: Option<Text>,
    /// See [`Spawn::cwd`].
    #[serde(skip_serializing_if = "is_default")]
    pub cwd: Option<String>,
    /// See [`Spawn::replacing`].
    #[serde(skip_serializing_if = "is_default")]
    pub replaces: Option<AgentId>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) env: Env,
    /// Its parent's HEAD at the spawn, if it is to have a worktree.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) checkout: Option<Checkout>,
    /// The W3C `traceparent` of the span that spawned it.
    #[serde(skip_serializing_if = "is_default")]
    pub trace: Option<Text>,
    /// See [`Spawn::needs_no_budget`].
    #[serde(skip_serializing_if = "is_default")]
    pub needs_no_budget: bool,
}

impl Spawn {
    /// A child of the type `agent`, with `input` as its task.
    pub fn new(agent: impl AsRef<str>, input: impl AsRef<str>) -> Self {
        Self {
            agent: Text::new(agent),
            brief: None,
            name: None,
            input: Input::new(input),
            origin: Origin::Spawned,
            details: None,
            references: None,
        }
    }

    /// A child of this very spec, which need not be registered. Its turns go to the
    /// [runner](crate::RuntimeBuilder::runner) of the spec's name. An agent with a roster cannot spawn such a child.
    pub fn of(spec: AgentSpec, input: impl AsRef<str>) -> Self {
        let mut request = Self::new(spec.name(), input);
        request.references.get_or_insert_default().spec = Some(Pinned::new(Arc::new(spec)));
        request
    }

    /// A child composed from `brief`, within the caller's [`Envelope`](crate::Envelope). It shares the caller's runner.
    pub fn composed(brief: Brief) -> Self {
        let plain = Self::new("", &brief.task);
        Self { brief: Some(Box::new(brief)), origin: Origin::Composed, ..plain }
    }

    /// A label to show. It is trimmed, and left out if blank.
    #[must_use]
    pub fn name(self, name: impl AsRef<str>) -> Self {
        let name = name.as_ref().trim();
        let name = if name.is_empty() { None } else { Some(Text::new(name)) };
        Self { name, ..self }
    }

    /// Makes the spawn safe to repeat: under one parent, the same key, type, input and name give the first child.
    /// That holds whatever became of it, until a [retry](crate::Session::retry) replaces it.
    #[must_use]
    pub fn key(self, key: impl AsRef<str>) -> Self {
        Self { input: self.input.key(key), ..self }
    }

    /// A deadline for each of the child's turns, in place of its spec's. It counts from the turn's first start.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { input: self.input.timeout(timeout), ..self }
    }

    /// A higher priority leaves the tree's queues, and passes gates, before a lower one. Equals keep their order.
    /// Default: the parent's, which is 0 for a root.
    #[must_use]
    pub fn priority(mut self, priority: i16) -> Self {
        self.details.get_or_insert_default().priority = Some(priority);
        self
    }

    /// The folder that it works in, in place of [its spec's](crate::AgentSpec::cwd).
    #[must_use]
    pub fn cwd(mut self, folder: impl AsRef<std::path::Path>) -> Self {
        self.details.get_or_insert_default().cwd = Some(folder.as_ref().to_string_lossy().into());
        self
    }

    /// Sets a variable for its program, over [its spec's](crate::AgentSpec::env). The value is stored, so write a secret
    /// as `${NAME}`.
    #[must_use]
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.details.get_or_insert_default().env.insert(name.into(), Some(value.into()));
        self
    }

    /// Keeps a variable from its program.
    #[must_use]
    pub fn env_remove(mut self, name: impl Into<String>) -> Self {
        self.details.get_or_insert_default().env.insert(name.into(), None);
        self
    }

    /// The child takes over the task of this sibling, which is cancelled if it is at work. The sibling's outcome then no
    /// longer counts for the root's status, and a [retry](crate::Session::retry) leaves the sibling alone.
    #[must_use]
    pub fn replacing(mut self, sibling: AgentId) -> Self {
        self.details.get_or_insert_default().replaces = Some(sibling);
        self
    }

    /// The child is [queued](crate::QueueReason::After) until this sibling has completed. Call this once for each sibling,
    /// for up to 1,000. If the child has a [workspace](crate::Workspace), that starts from the siblings' merged work.
    ///
    /// If such a sibling ends in any other way, the child is [cancelled](crate::StopReason::PredecessorFailed). The child
    /// waits again as soon as that sibling is retried, replaced or sent more input.
    #[must_use]
    pub fn after(mut self, sibling: AgentId) -> Self {
        self.references.get_or_insert_default().after.push(sibling);
        self
    }

    /// Like [`after`](Self::after), for the earlier request of the same [`spawn_all`](crate::Session::spawn_all) or
    /// [group](crate::Turn::spawn_group) that has this [key](Self::key).
    #[must_use]
    pub fn after_key(mut self, key: impl AsRef<str>) -> Self {
        self.references.get_or_insert_default().after_keys.push(Text::new(key));
        self
    }

    /// The branch, tag or commit that the child's [workspace](crate::Workspace) starts from, in place of its parent's HEAD.
    /// The spawn is refused if git does not know the name, or if the child gets no workspace.
    #[must_use]
    pub fn base(mut self, name: impl Into<String>) -> Self {
        self.references.get_or_insert_default().base = Some(name.into());
        self
    }

    /// Lets the child be spawned and run when the tree's budget is spent, or its `max_agents` is reached. Use this for a
    /// short-lived child that calls no model. An agent with a roster cannot spawn such a child.
    #[must_use]
    pub fn needs_no_budget(mut self) -> Self {
        self.details.get_or_insert_default().needs_no_budget = true;
        self
    }

    pub(crate) fn own_spec(&self) -> Option<&Pinned> {
        self.references.as_ref()?.spec.as_ref()
    }

    pub(crate) fn named_base(&self) -> Option<&str> {
        self.references.as_ref()?.base.as_deref()
    }

    pub(crate) fn group(&self) -> Option<&Text> {
        self.details.as_ref()?.group.as_ref()
    }

    /// Adds one of its [`Labels`].
    #[must_use]
    pub fn label(mut self, key: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        let labels = &mut self.details.get_or_insert_default().labels;
        *labels = std::mem::take(labels).with(key, value);
        self
    }
}

/// How a child came to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Origin {
    /// Spawned from a roster or from the registered types.
    #[default]
    Spawned,
    /// Spawned by a blocking delegation.
    Delegated,
    /// Spawned for a conversation, so its replies are forwarded.
    Conversation,
    /// Composed from a brief, within its parent's envelope.
    Composed,
}
