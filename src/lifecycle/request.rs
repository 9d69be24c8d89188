//! What a parent asks for: a spawn, more input, a wait.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Checkout, Origin};
use crate::{AgentId, Brief, Labels, Text, json::is_default, spec::launch::Env, time::millis};

/// A request for one child.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spawn {
    pub(crate) agent: Text,
    pub(crate) brief: Option<Box<Brief>>,
    pub(crate) name: Option<Text>,
    pub(crate) input: Input,
    pub(crate) origin: Origin,
    pub(crate) details: Option<Box<SpawnDetails>>,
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
        }
    }

    /// A child composed from `brief`, within the caller's [`Envelope`](crate::Envelope). It shares the caller's runner.
    pub fn composed(brief: Brief) -> Self {
        let plain = Self::new("", &brief.task);
        Self { brief: Some(Box::new(brief)), origin: Origin::Composed, ..plain }
    }

    /// A label to show. It is trimmed, and left out if blank.
    #[must_use]
    pub fn name(self, name: impl AsRef<str>) -> Self {
        Self { name: Some(name.as_ref().trim()).filter(|name| !name.is_empty()).map(Text::new), ..self }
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

    /// It takes over the task of this sibling, which has ended. That one's outcome then no longer counts for its root's
    /// status, and a [retry](crate::Session::retry) leaves it alone.
    #[must_use]
    pub fn replacing(mut self, sibling: AgentId) -> Self {
        self.details.get_or_insert_default().replaces = Some(sibling);
        self
    }

    /// Adds one of its [`Labels`].
    #[must_use]
    pub fn label(mut self, key: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        let labels = &mut self.details.get_or_insert_default().labels;
        *labels = std::mem::take(labels).with(key, value);
        self
    }
}

/// A message to send. Any string converts into one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Input {
    pub(crate) text: Text,
    pub(crate) key: Option<Text>,
    pub(crate) timeout_ms: Option<u64>,
}

impl Input {
    /// A message with this text.
    pub fn new(text: impl AsRef<str>) -> Self {
        Self { text: Text::new(text), key: None, timeout_ms: None }
    }

    /// Makes the send safe to repeat: from one sender, the same key, receiver and text send nothing more.
    #[must_use]
    pub fn key(self, key: impl AsRef<str>) -> Self {
        Self { key: Some(Text::new(key)), ..self }
    }

    /// A new deadline for those turns of the child that have not started. A message to a parent or a root has none.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout_ms: Some(millis(timeout)), ..self }
    }
}

impl<T: AsRef<str>> From<T> for Input {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}

/// How long a blocking call may block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum WaitTimeout {
    Default,
    Millis(u64),
    Forever,
}

/// Which children to wait for, how many of them, and for how long.
///
/// Without [`ids`](Self::ids), [`all`](Self::all) selects every child. [`any`](Self::any) and
/// [`count`](Self::count) then select the oldest endings that no wait has returned yet, along with the children
/// still at work, and return at once if no more can come.
///
/// **A wait returns after 30 seconds**, whatever it has by then, unless it is given a [`timeout`](Self::timeout) or
/// [`forever`](Self::forever).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    pub(crate) count: Option<usize>,
    pub(crate) ids: Option<Vec<AgentId>>,
    #[serde(rename = "patience")]
    pub(crate) timeout: WaitTimeout,
    pub(crate) ignores_messages: bool,
    /// Lets a resumed attempt get the endings that this wait had already taken.
    pub(crate) key: Option<Text>,
    /// Whether the answer is to say what is news.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) tells_novelty: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) only_ended: bool,
    /// Cuts the wait short once an ask with a higher id is open below.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) heeds_asks_after: Option<u64>,
}

impl Wait {
    /// Until every selected child has ended, or the wait's time is up.
    pub fn all() -> Self {
        Self {
            count: None,
            ids: None,
            timeout: WaitTimeout::Default,
            ignores_messages: false,
            key: None,
            tells_novelty: false,
            only_ended: false,
            heeds_asks_after: None,
        }
    }

    /// Until one has ended, or the wait's time is up.
    pub fn any() -> Self {
        Self::count(1)
    }

    /// Until this many have ended, or all of them if there are fewer, or the wait's time is up.
    pub fn count(endings: usize) -> Self {
        Self { count: Some(endings), ..Self::all() }
    }

    /// Selects exactly these direct children.
    #[must_use]
    pub fn ids(self, ids: impl IntoIterator<Item = AgentId>) -> Self {
        Self { ids: Some(ids.into_iter().collect()), ..self }
    }

    /// Leaves the children that are still at work out of the answer, so that a loop on [`any`](Self::any) costs the same
    /// for each ending however many are queued. An empty answer then means that the time is up, or none is at work.
    #[must_use]
    pub fn only_ended(self) -> Self {
        Self { only_ended: true, ..self }
    }

    /// Returns after this long at the latest; zero polls. Default: [`Limits::wait_timeout`](crate::Limits::wait_timeout).
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: WaitTimeout::Millis(millis(timeout)), ..self }
    }

    /// Sets no time limit. The children's own deadlines still apply.
    #[must_use]
    pub fn forever(self) -> Self {
        Self { timeout: WaitTimeout::Forever, ..self }
    }
}
