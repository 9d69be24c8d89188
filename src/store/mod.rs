//! Where journals live.
//!
//! A store keeps bytes that it need not understand, and decides who owns each tree. To write one, implement
//! [`Store`] and run [`testing::store_conformance`](crate::testing::store_conformance) on it.

mod checked;
pub(crate) mod codec;
mod data;
pub(crate) mod gates;
mod memory;
pub(crate) mod outputs;
#[cfg(feature = "postgres")]
mod postgres;
pub(crate) mod read;
pub(crate) mod row;
pub(crate) mod snapshot;
#[cfg(feature = "sqlite")]
mod sqlite;
pub(crate) mod summary;

use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::watch;

#[cfg(feature = "postgres")]
pub use self::postgres::{PostgresOptions, PostgresStore};
#[cfg(feature = "sqlite")]
pub use self::sqlite::SqliteStore;
pub use self::{
    data::{Demand, Lease, Letter, Mail, Page, Poll, RootEntry, StoredGate, Write},
    memory::MemoryStore,
};
use crate::{AgentId, StoreError, Timestamp, WorkerId};

/// The version of the stored format that this release writes.
pub const FORMAT: u32 = 3;

/// The result of a store's method.
pub type StoreResult<T> = Result<T, StoreError>;

/// Durable storage for trees.
///
/// A **worker** is one Runtime's membership. It is alive from [`join`](Self::join) until it leaves, its process
/// dies or its lease runs out, and never again after that. A tree belongs to the last worker that claimed it, for
/// as long as that worker is alive and has not released it.
///
/// No method has a default, so a store that wraps another cannot forget to pass one on.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// The time, by the clock that all users of this store share.
    fn now(&self) -> Timestamp;

    /// How long a worker lives without renewing. `Some` also means that workers share their trees' turns.
    fn lease(&self) -> Option<Duration>;

    /// Rings when [`poll`](Self::poll) may have news. It is only a hint. Without one, workers poll more often.
    fn doorbell(&self) -> Option<watch::Receiver<()>>;

    /// Its passwords. They are masked in stored errors, and kept from coding agents.
    fn secrets(&self) -> Vec<String>;

    /// The file that it is kept in, if any. Agents' file tools do not reach it.
    fn file(&self) -> Option<&std::path::Path>;

    /// How many more bytes its disk can take, if it can tell. When those are too few to record a cancel,
    /// [`Operator::delete`](crate::Operator::delete) does not ask for one.
    fn room(&self) -> Option<u64>;

    /// Adds a worker.
    async fn join(&self) -> StoreResult<WorkerId>;

    /// Extends a live worker's lease. False if the worker is no longer alive.
    async fn renew(&self, worker: WorkerId) -> StoreResult<bool>;

    /// Ends a worker, which frees its trees and drops the letters from and to it.
    async fn leave(&self, worker: WorkerId) -> StoreResult<()>;

    /// Those of `workers` that are not alive.
    async fn dead(&self, workers: Vec<WorkerId>) -> StoreResult<Vec<WorkerId>>;

    /// The id of the root of this name, which is created if there is none.
    async fn create_root(&self, name: &str) -> StoreResult<AgentId>;

    /// All roots, oldest first, or just the one with this id.
    async fn roots(&self, only: Option<AgentId>) -> StoreResult<Vec<RootEntry>>;

    /// Gives the tree to a live `worker` under a new generation, unless another live worker has it.
    /// A root that does not exist is an error of the kind `NotFound`.
    async fn claim(&self, root: AgentId, worker: WorkerId) -> StoreResult<Option<Lease>>;

    /// Frees the tree, if the lease is still its current one.
    async fn release(&self, lease: Lease) -> StoreResult<()>;

    /// Makes the writes durable in one transaction. Those whose lease is not current, or whose worker is dead, are
    /// skipped, and their roots are returned.
    async fn commit(&self, writes: Vec<Write>) -> StoreResult<Vec<AgentId>>;

    /// In order, at most `limit` of the tree's pages whose first position is after `after`.
    async fn pages(&self, root: AgentId, after: u64, limit: usize) -> StoreResult<Vec<Page>>;

    /// In order, at most `limit` of the pages that hold a record of `agent`'s journal numbered above `after`.
    async fn journal(&self, root: AgentId, agent: AgentId, after: u64, limit: usize) -> StoreResult<Vec<Page>>;

    /// In the order of their ids, the latest status rows of at most `limit` of the tree's agents, from the id `from` on.
    /// `limit` can be `usize::MAX`.
    async fn rows_from(&self, root: AgentId, from: AgentId, limit: usize) -> StoreResult<Vec<(AgentId, Vec<u8>)>>;

    /// The [`Write::summary`] of each tree's last write, or of just this one's. For a tree that is left out, readers
    /// work it out from the rows.
    async fn summaries(&self, only: Option<AgentId>) -> StoreResult<Vec<(AgentId, Vec<u8>)>>;

    /// Those of these parts that a [`Write::snapshot`] of the tree has stored, each with its number, in any order.
    async fn snapshot(&self, root: AgentId, parts: Vec<u64>) -> StoreResult<Vec<(u64, Vec<u8>)>>;

    /// At most `limit` (root, agent) pairs where the agent's id, as 32 lower-case hex digits, starts or ends with
    /// `digits`.
    async fn search(&self, digits: &str, limit: usize) -> StoreResult<Vec<(AgentId, AgentId)>>;

    /// Leaves calls for the owners of these trees, in order.
    async fn post(&self, from: WorkerId, calls: Vec<(AgentId, Vec<u8>)>) -> StoreResult<()>;

    /// What there is for a worker to do.
    async fn poll(&self, poll: Poll) -> StoreResult<Mail>;

    /// Deletes a tree, if it has no live owner and is still at `position`. Says whether it did.
    async fn remove(&self, root: AgentId, position: u64) -> StoreResult<bool>;

    /// Gives the space of deleted trees back.
    async fn compact(&self) -> StoreResult<()>;

    /// The gate of this name. `None` if it has never been written.
    async fn gate(&self, name: &str) -> StoreResult<Option<StoredGate>>;

    /// Durably replaces the gate's body and adds one to its version, if that is still `version`. A gate that does not
    /// exist has the version 0. Says whether it did.
    async fn swap_gate(&self, name: &str, version: u64, body: Vec<u8>) -> StoreResult<bool>;
}

pub(crate) fn lease_lost() -> crate::Error {
    StoreError::new(crate::StoreErrorKind::Unavailable, "this worker lost its lease").into()
}

fn no_such_root(root: AgentId) -> StoreError {
    StoreError::new(crate::StoreErrorKind::NotFound, format!("it has no root {root}; was the tree pruned?"))
}

/// Refuses a store that a later release wrote.
#[cfg(any(feature = "sqlite", feature = "postgres"))]
fn check_format(place: impl std::fmt::Display, found: i64) -> StoreResult<()> {
    if found <= i64::from(FORMAT) {
        return Ok(());
    }
    let detail = format!("{place} has format {found} and this release reads up to {FORMAT}; upgrade subagents");
    Err(StoreError::new(crate::StoreErrorKind::NewerFormat, detail))
}

/// An older release would take the newer records for damage. Release 0.N wrote format N.
#[cfg(any(feature = "sqlite", feature = "postgres"))]
fn in_use_by_older_release(place: impl std::fmt::Display, format: i64, workers: &str) -> StoreError {
    let detail = format!(
        "{place} has format {format} and must be upgraded, but subagents 0.{format} is using it ({workers}); stop every \
         `run`, `mcp`, `worker` and program of that release, then try again"
    );
    StoreError::new(crate::StoreErrorKind::Unavailable, detail)
}
