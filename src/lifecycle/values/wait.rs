//! A request to wait for children.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{AgentId, Text, json::is_default, time::millis};

/// How long a blocking call may block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum WaitTimeout {
    /// The agent's limit `wait_timeout`.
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
    // Users may have stored a `Wait`, so its JSON keeps this name.
    #[serde(rename = "patience")]
    pub(crate) timeout: WaitTimeout,
    pub(crate) ignores_messages: bool,
    /// Lets a resumed attempt get the endings that this wait had already taken.
    pub(crate) key: Option<Text>,
    /// Whether the answer also says which of its endings the caller has been given before.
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

    /// Whether the wait takes the oldest unread endings, so that a plain repeat would be given other children.
    pub(crate) fn takes_unread_endings(&self) -> bool {
        self.ids.is_none() && self.count.is_some()
    }

    /// Sets no time limit. The children's own deadlines still apply.
    #[must_use]
    pub fn forever(self) -> Self {
        Self { timeout: WaitTimeout::Forever, ..self }
    }
}
