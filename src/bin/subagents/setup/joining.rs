//! Opening a root alone if it is free, and beside its owner if it is not.

use subagents::{Enclosing, Error, Runtime, Session, files::Folder, observe::Observer};

use super::{remembered::Remembered, runtime::Scope, store::Mode};
use crate::{
    Failure,
    args::{Options, Work},
    terminal::outage,
};

/// What a command needs to run the turns of one root.
pub struct Opening<'a> {
    pub options: &'a Options,
    pub folder: &'a Folder,
    pub work: &'a Work,
    pub flags: &'a Remembered,
    pub root: &'a str,
    /// The type that it spawns. With `None` it runs what the root is owed.
    pub agent: Option<&'a str>,
}

impl Opening<'_> {
    /// `open` gives the root's session.
    pub async fn start(
        &self,
        open: impl AsyncFn(&Runtime) -> Result<Session, Error>,
    ) -> Result<(Runtime, Session), Failure> {
        if self.is_root_of_enclosing_agent().await {
            return Err("an agent may not open its own root; leave out --root to spawn from its roster".into());
        }
        let mut joins = self.has_owner().await;
        loop {
            let runtime = self.options.start(self.folder, self.work, self.flags, self.scope(joins), self.agent).await?;
            let error = match outage::while_starting(async || open(&runtime).await).await {
                Ok(session) => return Ok((runtime, session.lean())),
                Err(error) => error,
            };
            let _ = runtime.shutdown().await;
            if joins || !matches!(error, Error::Owned { .. }) {
                return Err(error.into());
            }
            joins = true;
        }
    }

    /// It would have the rights of the root's host there.
    async fn is_root_of_enclosing_agent(&self) -> bool {
        let Some(agent) = Enclosing::agent_id().and_then(|id| id.parse().ok()) else { return false };
        let Ok(store) = self.options.open(Mode::ReadOnly).await else { return false };
        Observer::shared(store).root_of(agent).await.is_ok_and(|root| root.name == self.root)
    }

    /// On PostgreSQL any process can call any tree as it is.
    async fn has_owner(&self) -> bool {
        if self.options.is_postgres() {
            return false;
        }
        let Ok(store) = self.options.open(Mode::ReadOnly).await else { return false };
        let roots = Observer::shared(store).roots().await.unwrap_or_default();
        roots.iter().any(|root| root.name == self.root && root.owner.is_some())
    }

    fn scope(&self, joins: bool) -> Scope {
        match (self.agent, joins) {
            (Some(_), false) => Scope::OwnRoot,
            (Some(_), true) => Scope::Host,
            (None, false) => Scope::Resume,
            (None, true) => Scope::Helper,
        }
    }
}
