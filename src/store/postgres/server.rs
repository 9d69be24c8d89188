//! The server as one store sees it: running statements on it, and keeping its time.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_postgres::Row;
use tokio_util::sync::DropGuard;

use super::{
    columns::{Param, number_at},
    connection::pool::{Connections, TimeLimit},
};
use crate::{StoreError, StoreErrorKind, Timestamp, WorkerId, store::StoreResult, time::millis};

/// An SQL expression for the server's time, in milliseconds.
pub(super) const NOW_MS: &str = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint";

pub(super) struct Server {
    pub connections: Arc<Connections>,
    pub is_read_only: bool,
    /// The password as it is sent, and as the URL spells it.
    pub passwords: Vec<String>,
    pub lease: Duration,
    pub doorbell: watch::Sender<()>,
    /// The workers that joined through this store.
    pub workers: Arc<Mutex<BTreeSet<WorkerId>>>,
    pub clock: Mutex<ClockReading>,
    /// Dropping this ends the task that listens for hints.
    pub stop_listening: DropGuard,
}

/// The server's time, and when it was read.
#[derive(Clone, Copy)]
pub(super) struct ClockReading {
    time: Timestamp,
    read_at: Instant,
}

impl ClockReading {
    pub fn new(time: Timestamp) -> Self {
        Self { time, read_at: Instant::now() }
    }
}

impl Server {
    pub fn now(&self) -> Timestamp {
        let reading = *self.clock.lock();
        reading.time.plus(millis(reading.read_at.elapsed()))
    }

    /// Takes the time from the rows of a statement that returns [`NOW_MS`]. Without a row, the clock stays as it is.
    pub fn set_clock(&self, rows: &[Row]) -> StoreResult<()> {
        if let Some(row) = rows.first() {
            let time = Timestamp::from_millis(number_at(row, 0)?);
            *self.clock.lock() = ClockReading::new(time);
        }
        Ok(())
    }

    /// Runs a query, and makes a value of each row with `read`.
    pub async fn select<T>(
        &self,
        sql: &str,
        params: &[&dyn Param],
        read: fn(&Row) -> StoreResult<T>,
    ) -> StoreResult<Vec<T>> {
        let rows = self.connections.query(TimeLimit::Long, sql, params).await?;
        rows.iter().map(read).collect()
    }

    pub async fn write(&self, limit: TimeLimit, sql: &str, params: &[&dyn Param]) -> StoreResult<Vec<Row>> {
        self.check_writable()?;
        self.connections.query(limit, sql, params).await
    }

    /// The store checks this itself, because a pooler refuses the setting that would have the server enforce it.
    pub fn check_writable(&self) -> StoreResult<()> {
        if self.is_read_only {
            return Err(StoreError::new(StoreErrorKind::ReadOnly, "it was opened that way"));
        }
        Ok(())
    }
}
