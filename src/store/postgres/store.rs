//! [`PostgresStore`], and its side of the [`Store`] trait.

use std::{fmt, path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::sync::watch;

use super::{
    server::Server,
    statements::{commit, gates, mail, reads, roots, workers},
};
use crate::{
    AgentId, Timestamp, WorkerId,
    store::{Lease, Mail, Page, Poll, RootEntry, Store, StoreResult, StoredGate, Write},
};

/// A store in the schema `subagents` of a PostgreSQL database.
///
/// Every Runtime on it is a worker: it runs turns of any tree for which it has the runner, and takes over the
/// trees of workers that die.
#[derive(Clone)]
pub struct PostgresStore {
    pub(super) server: Arc<Server>,
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").field("lease", &self.server.lease).finish_non_exhaustive()
    }
}

#[async_trait]
impl Store for PostgresStore {
    fn now(&self) -> Timestamp {
        self.server.now()
    }

    fn lease(&self) -> Option<Duration> {
        Some(self.server.lease)
    }

    fn doorbell(&self) -> Option<watch::Receiver<()>> {
        Some(self.server.doorbell.subscribe())
    }

    fn is_in_process(&self) -> bool {
        false
    }

    fn secrets(&self) -> Vec<String> {
        self.server.passwords.clone()
    }

    fn file(&self) -> Option<&Path> {
        None
    }

    fn room(&self) -> Option<u64> {
        None
    }

    async fn join(&self) -> StoreResult<WorkerId> {
        workers::join(&self.server).await
    }

    async fn renew(&self, worker: WorkerId) -> StoreResult<bool> {
        workers::renew(&self.server, worker).await
    }

    async fn leave(&self, worker: WorkerId) -> StoreResult<()> {
        workers::leave(&self.server, worker).await
    }

    async fn dead(&self, workers: Vec<WorkerId>) -> StoreResult<Vec<WorkerId>> {
        workers::dead(&self.server, workers).await
    }

    async fn create_root(&self, name: &str) -> StoreResult<AgentId> {
        roots::create(&self.server, name).await
    }

    async fn roots(&self, only: Option<AgentId>) -> StoreResult<Vec<RootEntry>> {
        roots::list(&self.server, only).await
    }

    async fn claim(&self, root: AgentId, worker: WorkerId) -> StoreResult<Option<Lease>> {
        roots::claim(&self.server, root, worker).await
    }

    async fn release(&self, lease: Lease) -> StoreResult<()> {
        roots::release(&self.server, lease).await
    }

    async fn commit(&self, writes: Vec<Write>) -> StoreResult<Vec<AgentId>> {
        commit::write_all(&self.server, writes).await
    }

    async fn pages(&self, root: AgentId, after: u64, limit: usize) -> StoreResult<Vec<Page>> {
        reads::pages(&self.server, root, after, limit).await
    }

    async fn journal(&self, root: AgentId, agent: AgentId, after: u64, limit: usize) -> StoreResult<Vec<Page>> {
        reads::journal(&self.server, root, agent, after, limit).await
    }

    async fn rows_from(&self, root: AgentId, from: AgentId, limit: usize) -> StoreResult<Vec<(AgentId, Vec<u8>)>> {
        reads::status_rows(&self.server, root, from, limit).await
    }

    async fn summaries(&self, only: Option<AgentId>) -> StoreResult<Vec<(AgentId, Vec<u8>)>> {
        roots::summaries(&self.server, only).await
    }

    async fn snapshot(&self, root: AgentId, parts: Vec<u64>) -> StoreResult<Vec<(u64, Vec<u8>)>> {
        reads::snapshot(&self.server, root, parts).await
    }

    async fn search(&self, digits: &str, limit: usize) -> StoreResult<Vec<(AgentId, AgentId)>> {
        reads::search(&self.server, digits, limit).await
    }

    async fn post(&self, from: WorkerId, calls: Vec<(AgentId, Vec<u8>)>) -> StoreResult<()> {
        mail::post_calls(&self.server, from, calls).await
    }

    async fn poll(&self, poll: Poll) -> StoreResult<Mail> {
        mail::poll(&self.server, poll).await
    }

    async fn remove(&self, root: AgentId, position: u64) -> StoreResult<bool> {
        roots::remove(&self.server, root, position).await
    }

    async fn compact(&self) -> StoreResult<()> {
        roots::vacuum(&self.server).await
    }

    async fn gate(&self, name: &str) -> StoreResult<Option<StoredGate>> {
        gates::read(&self.server, name).await
    }

    async fn swap_gate(&self, name: &str, version: u64, body: Vec<u8>) -> StoreResult<bool> {
        gates::swap(&self.server, name, version, body).await
    }
}
