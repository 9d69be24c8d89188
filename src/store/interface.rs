//! The [`Store`] trait, which is all that a Runtime asks of its storage.

use std::{path::Path, time::Duration};

use async_trait::async_trait;
use tokio::sync::watch;

use super::{
    data::{Lease, Mail, Poll, RootEntry, StoredGate, Write},
    encoding::page::Page,
    errors::StoreResult,
};
use crate::{AgentId, Timestamp, WorkerId};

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

    /// Rings when [`poll`](Self::poll) may have news. A ring is only a hint. Without a doorbell, workers poll more
    /// often.
    fn doorbell(&self) -> Option<watch::Receiver<()>>;

    /// Whether the store lives in this process alone, on tokio's clock, with a doorbell that never misses. A runtime with
    /// nothing to do then sets no timer of its own, so a paused clock skips any sleep at once.
    fn is_in_process(&self) -> bool;

    /// The store's passwords. They are masked in stored errors, and kept from coding agents.
    fn secrets(&self) -> Vec<String>;

    /// The file that the store is kept in, if any. Agents' file tools are kept away from that file.
    fn file(&self) -> Option<&Path>;

    /// How many more bytes the store's disk can take, if that is known. When those are too few to record a cancel,
    /// [`Operator::delete`](crate::Operator::delete) does not ask for one.
    fn room(&self) -> Option<u64>;

    /// Adds a worker.
    async fn join(&self) -> StoreResult<WorkerId>;

    /// Extends a live worker's lease. Returns false if the worker is no longer alive.
    async fn renew(&self, worker: WorkerId) -> StoreResult<bool>;

    /// Ends a worker, which frees its trees and drops the mail from it and to it.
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

    /// Makes the writes durable in one transaction. A write is skipped if its lease is not current or its worker is dead.
    /// Returns the roots of the writes that were skipped.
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

    /// The snapshot parts with these numbers, as [`Write::snapshot`] gave them, each with its number and in any order. A part
    /// that was never stored is left out.
    async fn snapshot(&self, root: AgentId, parts: Vec<u64>) -> StoreResult<Vec<(u64, Vec<u8>)>>;

    /// At most `limit` (root, agent) pairs where the agent's id, as 32 lower-case hex digits, starts or ends with
    /// `digits`.
    async fn search(&self, digits: &str, limit: usize) -> StoreResult<Vec<(AgentId, AgentId)>>;

    /// Leaves calls for the owners of these trees, in order.
    async fn post(&self, from: WorkerId, calls: Vec<(AgentId, Vec<u8>)>) -> StoreResult<()>;

    /// The mail for a worker, and the trees that need it.
    async fn poll(&self, poll: Poll) -> StoreResult<Mail>;

    /// Deletes a tree, if it has no live owner and is still at `position`. Says whether it did.
    async fn remove(&self, root: AgentId, position: u64) -> StoreResult<bool>;

    /// Gives the space of deleted trees back.
    async fn compact(&self) -> StoreResult<()>;

    /// The gate of this name, or `None` if it has never been written.
    async fn gate(&self, name: &str) -> StoreResult<Option<StoredGate>>;

    /// Durably replaces the gate's body and adds one to its version, if that is still `version`. A gate that does not
    /// exist has the version 0. Says whether it did.
    async fn swap_gate(&self, name: &str, version: u64, body: Vec<u8>) -> StoreResult<bool>;
}
