//! Opening the store that the flags name.

use std::sync::Arc;

use subagents::{
    AgentId, Enclosing, Operator, SqliteStore,
    observe::Observer,
    store::{PostgresOptions, Store},
};

use crate::{Failure, args::Options, terminal::warnings::log_warnings};

#[derive(Clone, Copy)]
pub enum Mode {
    Create,
    Existing,
    ReadOnly,
}

impl Options {
    pub fn is_postgres(&self) -> bool {
        self.store.starts_with("postgres://") || self.store.starts_with("postgresql://")
    }

    pub async fn open(&self, mode: Mode) -> Result<Arc<dyn Store>, Failure> {
        let place = &self.store;
        let postgres = PostgresOptions::default().lease(self.lease);
        Ok(match mode {
            Mode::Create if self.is_postgres() => Arc::new(postgres.connect(place).await?),
            Mode::Existing if self.is_postgres() => Arc::new(postgres.existing().connect(place).await?),
            Mode::ReadOnly if self.is_postgres() => Arc::new(postgres.read_only().connect(place).await?),
            // Taken for a path, it would be quoted with its password.
            _ if place.contains("://") || place.contains("password=") => {
                return Err("--store takes the path of a SQLite file, or a URL that starts with postgres://".into());
            }
            Mode::Create => Arc::new(SqliteStore::open(place)?),
            Mode::Existing => Arc::new(SqliteStore::open_existing(place)?),
            Mode::ReadOnly => Arc::new(SqliteStore::open_read_only(place)?),
        })
    }

    /// For a command that acts for a person. This is a guard rail: an agent with a shell can unset the variable.
    pub async fn operator(&self) -> Result<Operator, Failure> {
        log_warnings();
        let operator = Operator::shared(self.open(Mode::Existing).await?);
        let Some(agent) = Enclosing::agent_id() else { return Ok(operator) };
        // An agent may well keep a store of its own.
        if let Ok(id) = agent.parse()
            && let Err(subagents::Error::UnknownAgent { .. }) = operator.observer().root_of(id).await
        {
            return Ok(operator);
        }
        Err("this command acts for a person, so an agent may not use it; report to your parent instead".into())
    }

    /// A reader of the store, and the agent that a person named.
    pub async fn observe(&self, agent: &str) -> Result<(Observer, AgentId), Failure> {
        let observer = Observer::shared(self.open(Mode::ReadOnly).await?);
        let id = observer.resolve(agent).await?;
        Ok((observer, id))
    }
}
