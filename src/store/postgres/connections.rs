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
use uuid::Uuid;

use super::{
    columns::get,
    error::{pool_error, sql_error},
    transactions::{DEFAULTS_FIT, query_with_settings},
};
use crate::{StoreError, StoreErrorKind, store::StoreResult};

const CREATE_TIMEOUT: Duration = Duration::from_secs(10);
const LEAST_LONG_PATIENCE: Duration = Duration::from_secs(30);
/// The slowest rate at which a server is expected to take a commit.
const BYTES_PER_SECOND: f64 = 1e6;
const MOST_DOUBLINGS: u32 = 6;

/// How long a statement may take.
#[derive(Clone, Copy)]
pub(super) enum Patience {
    /// A quarter of the lease.
    Short,
    /// The same, with more for its bytes, and doubled for each statement of its kind in a row that timed out. So one
    /// that is only large gets through in the end.
    Growing { kind: Kind, bytes: usize },
    /// For one whose cost is not known. It is still given up when another finds the connections silent.
    Long,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Commit,
    Post,
    Poll,
}

pub(super) struct Connections {
    pub pool: Pool,
    lease: Duration,
    /// By [`Kind`].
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

    /// Call it before the first write.
    pub async fn check_defaults(&self) -> StoreResult<()> {
        for row in self.query(Patience::Long, DEFAULTS_FIT, &[]).await? {
            self.defaults_fit.store(get(&row, 0)?, Relaxed);
        }
        Ok(())
    }

    pub async fn query(&self, patience: Patience, sql: &str, params: &[&dyn Param]) -> StoreResult<Vec<Row>> {
        let typed: Vec<(&(dyn ToSql + Sync), Type)> =
            params.iter().map(|&param| (param as _, param.sql_type())).collect();
        let mut in_use = InUse { connection: None };
        let run = async {
            let client = in_use.connection.insert(self.pool.get().await.map_err(pool_error)?);
            if self.defaults_fit.load(Relaxed) {
                match client.query_typed(sql, &typed).await {
                    // The default isolation has changed since we connected. Nothing of the statement has happened.
                    Err(error) if error.code() == Some(&SqlState::T_R_SERIALIZATION_FAILURE) => {
                        self.defaults_fit.store(false, Relaxed);
                    }
                    answer => return answer.map_err(sql_error),
                }
            }
            query_with_settings(client, self.lease / 4, sql, &typed).await.map_err(sql_error)
        };
        let answer = tokio::select! {
            biased;
            answer = run => answer,
            () = self.give_up(patience) => return Err(StoreError::new(StoreErrorKind::Unavailable, "PostgreSQL did not answer in time")),
        };

        if let Patience::Growing { kind, .. } = patience {
            self.timeouts_in_a_row[kind as usize].store(0, Relaxed);
        }
        // After a failover, a connection to the old primary would refuse writes for ever.
        if !answer.as_ref().is_err_and(|error| error.kind() == StoreErrorKind::ReadOnly) {
            in_use.give_back();
        }
        answer
    }

    async fn give_up(&self, patience: Patience) {
        let short = self.lease / 4;
        match patience {
            Patience::Short => sleep(short).await,
            Patience::Growing { kind, bytes } => {
                let timeouts = &self.timeouts_in_a_row[kind as usize];
                let doublings = timeouts.load(Relaxed).min(MOST_DOUBLINGS);
                sleep((short + Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND)) * (1 << doublings)).await;
                timeouts.store(doublings + 1, Relaxed);
            }
            Patience::Long => tokio::select! {
                biased;
                () = self.gone_silent.notified() => return,
                () = sleep(self.lease.max(LEAST_LONG_PATIENCE)) => {}
            },
        }
        // Connections seldom go silent alone, and trying them one by one would outlast the lease.
        self.pool.retain(|_, _| false);
        self.gone_silent.notify_waiters();
    }
}

/// A connection is closed unless it is given back, since a statement may still be under way on it.
struct InUse {
    connection: Option<Object>,
}

impl InUse {
    fn give_back(mut self) {
        self.connection = None;
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take() {
            drop(Object::take(connection));
        }
    }
}

/// A parameter that knows its type.
pub(super) trait Param: ToSql + Sync {
    fn sql_type(&self) -> Type;
}

macro_rules! params {
    ($($rust:ty => $sql:ident),* $(,)?) => {$(
        impl Param for $rust {
            fn sql_type(&self) -> Type {
                Type::$sql
            }
        }
    )*};
}

params! {
    i64 => INT8,
    f64 => FLOAT8,
    &str => TEXT,
    Uuid => UUID,
    Vec<u8> => BYTEA,
    Vec<bool> => BOOL_ARRAY,
    Vec<i64> => INT8_ARRAY,
    Vec<Option<i64>> => INT8_ARRAY,
    Vec<String> => TEXT_ARRAY,
    Option<Vec<&str>> => TEXT_ARRAY,
    Vec<Uuid> => UUID_ARRAY,
    Vec<Vec<u8>> => BYTEA_ARRAY,
}
