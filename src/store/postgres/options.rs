//! The options of a PostgreSQL store, and connecting with them.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_postgres::Config;
use tokio_util::sync::CancellationToken;

use super::{
    connection::{
        listener::HintListener,
        pool::{Connections, TimeLimit},
        tls, url,
    },
    schema,
    server::{ClockReading, NOW_MS, Server},
    store::PostgresStore,
};
use crate::{StoreError, Timestamp, secrets::password_in, store::opening::OpenMode};

const SHORTEST_LEASE: Duration = Duration::from_secs(1);
const LONGEST_LEASE: Duration = Duration::from_secs(86_400);
const FEWEST_CONNECTIONS: usize = 4;

/// How to connect a [`PostgresStore`].
#[derive(Clone, Debug)]
pub struct PostgresOptions {
    lease: Duration,
    connections: usize,
    mode: OpenMode,
}

impl Default for PostgresOptions {
    fn default() -> Self {
        Self { lease: Duration::from_secs(30), connections: 8, mode: OpenMode::Create }
    }
}

impl PostgresOptions {
    /// How long a silent worker keeps its trees and turns, from 1 second to 1 day. Default: 30 seconds.
    #[must_use]
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease: lease.clamp(SHORTEST_LEASE, LONGEST_LEASE), ..self }
    }

    /// The size of the pool, at least 4. One more connection listens. Default: 8.
    #[must_use]
    pub fn connections(self, connections: usize) -> Self {
        Self { connections: connections.max(FEWEST_CONNECTIONS), ..self }
    }

    /// Makes a missing schema an error, instead of creating it.
    #[must_use]
    pub fn existing(self) -> Self {
        match self.mode {
            OpenMode::Create => Self { mode: OpenMode::Existing, ..self },
            OpenMode::Existing | OpenMode::ReadOnly => self,
        }
    }

    /// Opens an existing schema for an [`Observer`](crate::observe::Observer). Every write fails.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { mode: OpenMode::ReadOnly, ..self }
    }

    /// Connects to `url`, such as `postgres://user:password@host/database?sslmode=verify-full&sslrootcert=ca.pem`.
    /// What it leaves out comes from the `PG*` variables. A schema of an older format is upgraded, unless it is
    /// opened [read-only](Self::read_only).
    ///
    /// # Errors
    /// The server is unreachable or refuses the login, or its schema is newer, is in use by an older release, or is
    /// not ours. A read-only connection to a schema of format 1 is an error of the kind
    /// [`ReadOnly`](crate::StoreErrorKind::ReadOnly), until a connection that may write has upgraded the schema.
    pub async fn connect(self, url: &str) -> Result<PostgresStore, StoreError> {
        let (config, trust) = url::read(url)?;
        let tls = tls::connector(trust)?;
        let connections = Arc::new(Connections::new(config.clone(), tls.clone(), self.connections, self.lease)?);
        schema::prepare(&connections.pool, self.mode).await?;
        connections.check_defaults().await?;

        let server = Server {
            connections: connections.clone(),
            is_read_only: self.mode == OpenMode::ReadOnly,
            passwords: passwords(&config, url),
            lease: self.lease,
            doorbell: watch::Sender::new(()),
            workers: Arc::default(),
            clock: Mutex::new(ClockReading::new(Timestamp::default())),
            stop_listening: CancellationToken::new().drop_guard(),
        };
        if !server.is_read_only {
            let doorbell = server.doorbell.clone();
            let listener = HintListener { config, tls, connections, doorbell, workers: server.workers.clone() };
            let stop = server.stop_listening.token().clone();
            tokio::spawn(stop.run_until_cancelled_owned(listener.run()));
        }
        let time = server.connections.query(TimeLimit::Long, &format!("SELECT {NOW_MS}"), &[]).await?;
        server.set_clock(&time)?;
        Ok(PostgresStore { server: Arc::new(server) })
    }
}

impl PostgresStore {
    /// Connects with the default [`PostgresOptions`], and creates the schema if there is none.
    ///
    /// # Errors
    /// See [`PostgresOptions::connect`].
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        PostgresOptions::default().connect(url).await
    }
}

/// The password as it is sent, and as the URL spells it.
fn passwords(config: &Config, url: &str) -> Vec<String> {
    let mut passwords = Vec::new();
    if let Some(sent) = config.get_password() {
        passwords.push(String::from_utf8_lossy(sent).into_owned());
    }
    if let Some(spelled) = password_in(url) {
        passwords.push(spelled.into());
    }
    passwords
}
