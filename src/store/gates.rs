//! Reading and changing a gate's ledger in a store.

use super::{Store, StoreResult};
use crate::{Error, Gate, Result, StoreError, StoreErrorKind, gate::Ledger, text::quote};

/// The ledger, and the version to swap it at.
pub(crate) async fn read(store: &dyn Store, name: &str) -> Result<(Ledger, u64)> {
    let stored = store.gate(name).await?.ok_or_else(|| Error::UnknownGate { name: name.into() })?;
    let damaged = |error| StoreError::new(StoreErrorKind::Corrupt, format!("the gate {}: {error}", quote(name)));
    Ok((serde_json::from_slice(&stored.body).map_err(damaged)?, stored.version))
}

/// False if somebody else has written since `version`.
pub(crate) async fn swap(store: &dyn Store, name: &str, version: u64, ledger: &Ledger) -> StoreResult<bool> {
    // Every key in a ledger can be written as a string.
    store.swap_gate(name, version, serde_json::to_vec(ledger).unwrap_or_default()).await
}

/// Creates the gate, or changes its limits. The permits that are out stay out.
pub(crate) async fn define(store: &dyn Store, name: &str, gate: &Gate) -> Result<()> {
    gate.validate(name)?;
    loop {
        let (mut ledger, version) = match read(store, name).await {
            Ok((ledger, _)) if ledger.gate == *gate => return Ok(()),
            Err(Error::UnknownGate { .. }) => (Ledger::default(), 0),
            stored => stored?,
        };
        ledger.gate = gate.clone();
        if swap(store, name, version, &ledger).await? {
            return Ok(());
        }
    }
}

/// Lets a turn try the service now, though its limit's pause has not ended.
pub(crate) async fn end_pause(store: &dyn Store, name: &str) -> Result<()> {
    loop {
        let (mut ledger, version) = match read(store, name).await {
            Err(Error::UnknownGate { .. }) => return Ok(()),
            stored => stored?,
        };
        let Some(limit) = &mut ledger.limit else { return Ok(()) };
        limit.until = limit.until.min(store.now());
        if swap(store, name, version, &ledger).await? {
            return Ok(());
        }
    }
}
