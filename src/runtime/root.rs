//! Opening a root.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{shared::Shared, tree::Hold};
use crate::{
    Error, Limits, Result, Text,
    lifecycle::{
        command::{Command, Open, Reply},
        view::View,
    },
    text::quote,
};

const MAX_NAME: usize = 200;
const CLAIM_PAUSE: Duration = Duration::from_millis(25);

/// Which root to open, and how. Any string converts into one.
#[derive(Clone, Debug)]
pub struct Root {
    name: Text,
    agent: Option<String>,
    limits: Option<Limits>,
    detach_queued: bool,
    patience: Duration,
}

impl Root {
    /// The root of this name. Host code drives it: it has no turn, holds all tools, and reads its inbox with `recv`.
    pub fn new(name: impl AsRef<str>) -> Self {
        Self {
            name: Text::new(name),
            agent: None,
            limits: None,
            detach_queued: false,
            patience: Duration::from_millis(500),
        }
    }

    /// Gives a new root the spec and runner of this registered type. [`Session::tell`](crate::Session::tell) starts
    /// its turns. It stays on the Version that it was created with.
    #[must_use]
    pub fn agent(self, agent: impl Into<String>) -> Self {
        Self { agent: Some(agent.into()), ..self }
    }

    /// The tree's limits, in place of the runtime's. They are stored with the tree, which keeps each stored limit that
    /// these do not name.
    #[must_use]
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits: Some(limits), ..self }
    }

    /// Has recovery detach queued children too, so that nothing starts by itself.
    #[must_use]
    pub fn detach_queued(self) -> Self {
        Self { detach_queued: true, ..self }
    }

    /// How long to wait for another process to let go of the root. Default: half a second.
    #[must_use]
    pub fn wait_for_owner(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }
}

impl<T: AsRef<str>> From<T> for Root {
    fn from(name: T) -> Self {
        Self::new(name)
    }
}

pub(super) async fn open(shared: Arc<Shared>, root: Root) -> Result<(Hold, Option<View>)> {
    let Root { name, agent, limits, detach_queued, patience } = root;
    if name.trim().is_empty() || name.len() > MAX_NAME || name.contains(char::is_control) {
        let rule = format!("needs 1 to {MAX_NAME} bytes, with no control character");
        return Err(Error::invalid(format!("{} cannot name a root, which {rule}", quote(&name))));
    }
    let registry = &shared.registry;
    let pinned =
        agent.map(|agent| registry.types.get(&*agent).cloned().ok_or_else(|| registry.unknown(&agent))).transpose()?;
    let limits = limits.or_else(|| shared.limits.clone());
    limits.iter().try_for_each(Limits::validate)?;
    shared.check_running()?;

    let tree = Hold::new(shared.tree(shared.store.create_root(&name).await?));
    // Nothing starts between recovery and the new limits.
    let opening = tree.pause_starts();
    let started = Instant::now();
    while !tree.acquire(detach_queued).await? && !shared.is_clustered() {
        if started.elapsed() >= patience {
            return Err(Error::Owned { root: name.to_string() });
        }
        tokio::time::sleep(CLAIM_PAUSE).await;
    }
    let open = Open { pinned, limits: limits.unwrap_or_default(), detach_queued, ..Open::new(tree.root, name) };
    let view = match tree.call(Command::Open(Box::new(open))).await? {
        Reply::Opened { view, .. } => view,
        _ => None,
    };
    drop(opening);
    Ok((tree, view))
}
