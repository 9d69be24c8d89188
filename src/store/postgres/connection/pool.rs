//! Running statements on a pool of connections, any of which may go silent or lead to a pooler.
//!
//! Each statement is its own transaction, is sent with its types, and has no name. So it needs nothing from its
//! session, and takes one round trip.

use std::{
    sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    time::Duration,
};

use deadpool_postgres::{Manager, Object, Pool};
use tokio::{sync::Notify, time::sleep};
use tokio_postgres::{
    Config, Row,
    error::SqlState,
    types::{ToSql, Type},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::transactions::{DEFAULTS_FIT, query_with_settings};
use crate::{
    StoreError, StoreErrorKind,
    store::{
        StoreResult,
        postgres::{
            columns::{Param, get},
            error::{pool_error, sql_error},
        },
    },
};

const CREATE_TIMEOUT: Duration = Duration::from_secs(10);
const LEAST_LONG_LIMIT: Duration = Duration::from_secs(30);
/// The slowest rate at which a server is expected to take a commit.
const BYTES_PER_SECOND: f64 = 1e6;
const MOST_DOUBLINGS: u32 = 6;

/// How long a statement may take.
#[derive(Clone, Copy)]
pub enum TimeLimit {
    /// A quarter of the lease.
    Short,
    /// The short limit, and more time for the statement's bytes. The sum is doubled for each statement of this kind in a
    /// row that has timed out, so a statement that is merely large gets through in the end.
    Growing { kind: StatementKind, bytes: usize },
    /// The limit for a statement whose cost is not known. Such a statement is also given up as soon as another one finds
    /// the connections silent.
    Long,
}

#[derive(Clone, Copy)]
pub enum StatementKind {
    Commit,
    Post,
    Poll,
}

pub struct Connections {
    pub pool: Pool,
    lease: Duration,
    /// The array has one count for each [`StatementKind`].
    timeouts_in_a_row: [AtomicU32; 3],
    gone_silent: Notify,
    /// Whether the database's defaults are those that a statement needs.
    defaults_fit: AtomicBool,
}

impl Connections {
    pub fn new(config: Config, tls: MakeRustlsConnect, size: usize, lease: Duration) -> StoreResult<Self> {
        let builder = Pool::builder(Manager::new(config, tls)).runtime(deadpool_postgres::Runtime::Tokio1);
        let pool = builder.max_size(size).create_timeout(Some(CREATE_TIMEOUT)).build();
        let pool = pool.map_err(|error| StoreError::new(StoreErrorKind::Other, error))?;
        Ok(Self {
            pool,
            lease,
            timeouts_in_a_row: Default::default(),
            gone_silent: Notify::new(),
            defaults_fit: AtomicBool::new(true),
        })
    }

    /// Finds out whether statements must bring their own settings. Call this before the first write.
    pub async fn check_defaults(&self) -> StoreResult<()> {
        for row in self.query(TimeLimit::Long, DEFAULTS_FIT, &[]).await? {
            self.defaults_fit.store(get(&row, 0)?, Relaxed);
        }
        Ok(())
    }

    pub async fn query(&self, limit: TimeLimit, sql: &str, params: &[&dyn Param]) -> StoreResult<Vec<Row>> {
        let typed: Vec<(&(dyn ToSql + Sync), Type)> =
            params.iter().map(|&param| (param as _, param.sql_type())).collect();
        let mut borrowed = BorrowedConnection { connection: None };
        let run = async {
            let client = borrowed.connection.insert(self.pool.get().await.map_err(pool_error)?);
            if self.defaults_fit.load(Relaxed) {
                match client.query_typed(sql, &typed).await {
                    // The default isolation has changed since we connected. Nothing of the statement has happened.
                    Err(error) if error.code() == Some(&SqlState::T_R_SERIALIZATION_FAILURE) => {
                        self.defaults_fit.store(false, Relaxed);
                    }
                    answer => return answer.map_err(sql_error),
                }
            }
            query_with_settings(client, self.short_limit(), sql, &typed).await.map_err(sql_error)
        };
        let answer = tokio::select! {
            biased;
            answer = run => answer,
            () = self.time_out(limit) => {
                return Err(StoreError::new(StoreErrorKind::Unavailable, "PostgreSQL did not answer in time"));
            }
        };

        if let TimeLimit::Growing { kind, .. } = limit {
            self.timeouts_in_a_row[kind as usize].store(0, Relaxed);
        }
        // After a failover, a connection to the old primary would refuse writes for ever.
        let is_read_only = answer.as_ref().is_err_and(|error| error.kind() == StoreErrorKind::ReadOnly);
        if !is_read_only {
            borrowed.give_back();
        }
        answer
    }

    fn short_limit(&self) -> Duration {
        self.lease / 4
    }

    /// Completes when a statement with this limit should be given up.
    async fn time_out(&self, limit: TimeLimit) {
        match limit {
            TimeLimit::Short => sleep(self.short_limit()).await,
            TimeLimit::Growing { kind, bytes } => {
                let timeouts = &self.timeouts_in_a_row[kind as usize];
                let doublings = timeouts.load(Relaxed).min(MOST_DOUBLINGS);
                let time_for_bytes = Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND);
                sleep((self.short_limit() + time_for_bytes) * 2_u32.pow(doublings)).await;
                timeouts.store(doublings + 1, Relaxed);
            }
            TimeLimit::Long => tokio::select! {
                biased;
                () = self.gone_silent.notified() => return,
                () = sleep(self.lease.max(LEAST_LONG_LIMIT)) => {}
            },
        }
        // Connections seldom go silent alone, and trying them one by one would outlast the lease. So all idle ones
        // are closed.
        self.pool.retain(|_, _| false);
        self.gone_silent.notify_waiters();
    }
}

/// A connection that was taken from the pool. Dropping this closes the connection, since a statement may still be under
/// way on it.
struct BorrowedConnection {
    connection: Option<Object>,
}

impl BorrowedConnection {
    /// Lets the connection return to the pool.
    fn give_back(mut self) {
        self.connection = None;
    }
}

impl Drop for BorrowedConnection {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take() {
            drop(Object::take(connection));
        }
    }
}
