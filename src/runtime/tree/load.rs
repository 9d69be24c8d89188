//! Claiming a tree in the store, and reading it.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

use crate::{
    AgentId, Result, StoreError, StoreErrorKind, WorkerId,
    lifecycle::{TreeState, Wanted},
    ownership::ClaimResult,
    runtime::shared::Context,
    store::{
        Lease, Store,
        snapshot::{self, Fetched},
    },
};

/// Claims the tree and reads it. `cached` is the tree's state at the end of some earlier commit.
pub(super) async fn claim(context: &Context, root: AgentId, cached: Option<TreeState>) -> Result<ClaimResult> {
    let worker = context.worker();
    context.check_lease(worker)?;
    without_panic(claim_as(context.store(), root, worker, cached)).await
}

pub(super) async fn fetch(context: &Context, root: AgentId, wanted: &[Wanted]) -> Result<Fetched> {
    without_panic(snapshot::fetch(context.store(), root, wanted)).await
}

/// Turns a panic of the store into an error, since the tree waits for an answer whatever the store does.
async fn without_panic<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let done = AssertUnwindSafe(work).catch_unwind().await;
    done.unwrap_or_else(|_| Err(StoreError::new(StoreErrorKind::Other, "it panicked").into()))
}

async fn claim_as(
    store: &dyn Store,
    root: AgentId,
    worker: WorkerId,
    cached: Option<TreeState>,
) -> Result<ClaimResult> {
    let Some(lease) = store.claim(root, worker).await? else {
        // An earlier claim of this worker, which it had given up on, can land just now and beat this one.
        let entries = store.roots(Some(root)).await?;
        if entries.first().is_some_and(|entry| entry.owner == Some(worker)) {
            return Err(StoreError::new(StoreErrorKind::Unavailable, "two claims of this worker met").into());
        }
        return Ok(ClaimResult::Refused);
    };

    let loaded = load(store, lease, cached).await;
    // After an outage this worker keeps the tree, since only its owner can tell whether its last commit landed.
    if loaded.as_ref().is_err_and(|error| !error.is_outage()) {
        let _ = store.release(lease).await;
    }
    loaded
}

async fn load(store: &dyn Store, lease: Lease, cached: Option<TreeState>) -> Result<ClaimResult> {
    let state = snapshot::lean_state(store, lease.root, cached, |_| Vec::new()).await?;
    let others: Vec<WorkerId> = state.workers().filter(|&worker| worker != lease.worker).collect();
    let dead = if others.is_empty() { Vec::new() } else { store.dead(others).await? };
    Ok(ClaimResult::Won { lease, state: Box::new(state), dead })
}
