//! Opening a root.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::shutdown::HaltOnDrop;
use crate::{
    Error, Labels, Limits, Result, Session, StoreErrorKind, Text,
    lifecycle::{Command, Open, Reply},
    ownership::Input,
    runtime::{shared::Context, tree::handle_of},
    session::{SessionCaller, TreeHandle},
    text::quote,
};

const MAX_NAME_BYTES: usize = 200;
/// A root can be pruned between its creation and its claim. It is then created again, at most this many times.
const MOST_PRUNINGS: usize = 5;
/// The pause between tries to open a root that another process owns.
const CLAIM_PAUSE: Duration = Duration::from_millis(25);

/// Which root to open, and how. Any string converts into one.
#[derive(Clone, Debug)]
pub struct Root {
    name: Text,
    agent: Option<String>,
    limits: Option<Limits>,
    default_limits: Limits,
    detach_queued: bool,
    labels: Labels,
    upgrade: bool,
    owner_timeout: Duration,
}

impl Root {
    /// The root of this name. Host code drives it: it has no turn, holds all tools, and reads its inbox with `recv`.
    pub fn new(name: impl AsRef<str>) -> Self {
        Self {
            name: Text::new(name),
            agent: None,
            limits: None,
            default_limits: Limits::new(),
            detach_queued: false,
            labels: Labels::new(),
            upgrade: false,
            owner_timeout: Duration::from_millis(500),
        }
    }

    /// Gives a new root the spec and runner of this registered type. [`Session::tell`](crate::Session::tell) starts
    /// its turns. It stays on the Version that it was created with, unless it is [upgraded](Self::upgrade).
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

    /// Limits that count only where neither the stored tree nor [`limits`](Self::limits) sets one.
    #[must_use]
    pub fn default_limits(self, default_limits: Limits) -> Self {
        Self { default_limits, ..self }
    }

    /// Moves a stored root to the registered Version of its [`agent`](Self::agent) type. A run that is under way, and
    /// the children that exist, keep theirs.
    #[must_use]
    pub fn upgrade(self) -> Self {
        Self { upgrade: true, ..self }
    }

    /// Sets one of its [`Labels`]. A stored root keeps those that are not named.
    #[must_use]
    pub fn label(self, key: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        Self { labels: self.labels.with(key, value), ..self }
    }

    /// Has recovery detach queued children too, so that nothing starts by itself.
    #[must_use]
    pub fn detach_queued(self) -> Self {
        Self { detach_queued: true, ..self }
    }

    /// How long to wait for another process to release the root. Default: half a second.
    #[must_use]
    pub fn wait_for_owner(self, timeout: Duration) -> Self {
        Self { owner_timeout: timeout, ..self }
    }
}

impl<T: AsRef<str>> From<T> for Root {
    fn from(name: T) -> Self {
        Self::new(name)
    }
}

pub(super) async fn open(context: Arc<Context>, root: Root, halt_on_drop: Option<Arc<HaltOnDrop>>) -> Result<Session> {
    let Root { name, agent, limits, default_limits, detach_queued, labels, upgrade, owner_timeout } = root;
    check_name(&name)?;
    let common = &context.common;
    let pinned = match agent {
        Some(agent) => Some(common.types.get(&*agent).cloned().ok_or_else(|| common.unknown_type(&agent))?),
        None => None,
    };
    let limits = limits.unwrap_or_else(|| common.limits.clone());
    limits.validate()?;
    labels.validate()?;
    if upgrade && pinned.is_none() {
        return Err(Error::invalid("a root without a spec cannot be upgraded; name its type with `Root::agent`"));
    }

    let started = Instant::now();
    let mut prunings = 0;
    loop {
        context.check_running()?;
        let root = context.store().create_root(&name).await?;
        context.add_own_root(root);
        let tree = handle_of(&context, root);
        let guard = SessionGuard::new(tree.clone(), halt_on_drop.clone());
        let open = Open {
            root,
            name: name.clone(),
            pinned: pinned.clone(),
            limits: limits.clone(),
            default_limits: default_limits.clone(),
            detach_queued,
            labels: labels.clone(),
            upgrade,
            opener: Some(context.runners.worker_info(context.worker())),
        };
        match tree.call(Command::Open(Box::new(open))).await {
            Ok(Reply::Opened { limits, seen }) => {
                tree.set_limits(limits);
                return Ok(Session::new(SessionCaller::host(tree, seen, Box::new(guard))));
            }
            Ok(_) => return Err(Reply::mismatch()),
            Err(Error::Owned { .. }) if started.elapsed() < owner_timeout => tokio::time::sleep(CLAIM_PAUSE).await,
            Err(Error::Store(error)) if error.kind() == StoreErrorKind::NotFound && prunings < MOST_PRUNINGS => {
                prunings += 1;
            }
            Err(error) => return Err(error),
        }
    }
}

fn check_name(name: &str) -> Result<()> {
    if name.trim().is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
        let rule = format!("needs 1 to {MAX_NAME_BYTES} bytes, with no control character");
        return Err(Error::invalid(format!("{} cannot name a root, which {rule}", quote(name))));
    }
    Ok(())
}

/// Stands for a host's open Session. It keeps the Runtime alive, and on a store without leases it keeps the tree owned.
struct SessionGuard {
    tree: TreeHandle,
    _halt_on_drop: Option<Arc<HaltOnDrop>>,
}

impl SessionGuard {
    fn new(tree: TreeHandle, halt_on_drop: Option<Arc<HaltOnDrop>>) -> Self {
        tree.input(Input::SessionOpened);
        Self { tree, _halt_on_drop: halt_on_drop }
    }
}

impl Drop for SessionGuard {
    fn drop(&mut self) {
        self.tree.input(Input::SessionClosed);
    }
}
