//! Opening the store that the flags name.

use std::sync::Arc;

use subagents::{
    AgentId, Enclosing, Operator, SqliteStore, StoreError, StoreErrorKind,
    observe::Observer,
    store::{PostgresOptions, Store},
};

use crate::{Failure, args::Options, terminal::warnings::log_warnings};

#[derive(Clone, Copy)]
pub enum Mode {
    /// A store that is missing is created.
    Create,
    /// A store that is missing is an error.
    Existing,
    /// The store is only read, after it has been upgraded if its format is too old for that.
    ReadOnly,
}

impl Options {
    pub fn is_postgres(&self) -> bool {
        self.store.starts_with("postgres://") || self.store.starts_with("postgresql://")
    }

    pub async fn open(&self, mode: Mode) -> Result<Arc<dyn Store>, Failure> {
        // If such a text were taken for a path, an error would quote it with its password.
        let looks_like_a_server = self.store.contains("://") || self.store.contains("password=");
        if looks_like_a_server && !self.is_postgres() {
            return Err("--store takes the path of a SQLite file, or a URL that starts with postgres://".into());
        }
        let store = match mode {
            Mode::Create | Mode::Existing => self.connect(mode).await?,
            Mode::ReadOnly => self.connect_for_reading().await?,
        };
        Ok(store)
    }

    /// A store of format 1 cannot be read as it is. Opening it for writing upgrades it.
    async fn connect_for_reading(&self) -> Result<Arc<dyn Store>, StoreError> {
        let needs_writing = match self.connect(Mode::ReadOnly).await {
            Err(error) if error.kind() == StoreErrorKind::ReadOnly => error,
            result => return result,
        };
        match self.connect(Mode::Existing).await {
            Ok(_upgraded) => self.connect(Mode::ReadOnly).await,
            // The first error says why a command that only looks would need to write.
            Err(error) if matches!(error.kind(), StoreErrorKind::ReadOnly | StoreErrorKind::Denied) => {
                Err(needs_writing)
            }
            Err(error) => Err(error),
        }
    }

    async fn connect(&self, mode: Mode) -> Result<Arc<dyn Store>, StoreError> {
        if self.is_postgres() {
            let options = PostgresOptions::default().lease(self.lease);
            let options = match mode {
                Mode::Create => options,
                Mode::Existing => options.existing(),
                Mode::ReadOnly => options.read_only(),
            };
            return Ok(Arc::new(options.connect(&self.store).await?));
        }
        let store = match mode {
            Mode::Create => SqliteStore::open(&self.store)?,
            Mode::Existing => SqliteStore::open_existing(&self.store)?,
            Mode::ReadOnly => SqliteStore::open_read_only(&self.store)?,
        };
        Ok(Arc::new(store))
    }

    /// The operator for a command that acts for a person.
    pub async fn operator(&self) -> Result<Operator, Failure> {
        log_warnings();
        let operator = Operator::shared(self.open(Mode::Existing).await?);
        refuse_agent_of(&operator.observer()).await?;
        Ok(operator)
    }

    /// A reader of the store, and the agent that a person named.
    pub async fn observe(&self, agent: &str) -> Result<(Observer, AgentId), Failure> {
        let observer = Observer::shared(self.open(Mode::ReadOnly).await?);
        let id = observer.resolve(agent).await?;
        Ok((observer, id))
    }
}

/// Fails if this process is an agent of the store. That is only a guard rail, since an agent with a shell can unset the
/// variable that names it.
pub async fn refuse_agent_of(store: &Observer) -> Result<(), Failure> {
    let Some(agent) = Enclosing::agent_id() else { return Ok(()) };
    // An agent may well keep a store of its own.
    if let Ok(id) = agent.parse()
        && let Err(subagents::Error::UnknownAgent { .. }) = store.root_of(id).await
    {
        return Ok(());
    }
    Err("this command acts for a person, so an agent may not use it; report to your parent instead".into())
}
