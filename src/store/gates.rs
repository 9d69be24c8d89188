//! Reading and changing a gate's limits and permits in a store.

use super::{errors::StoreResult, interface::Store};
use crate::{Error, Gate, Result, StoreError, StoreErrorKind, gate::GateState, text::quote};

/// The gate's limits and permits, and the version to pass to [`swap`].
pub(crate) async fn read(store: &dyn Store, name: &str) -> Result<(GateState, u64)> {
    let stored = store.gate(name).await?.ok_or_else(|| Error::UnknownGate { name: name.into() })?;
    let damaged = |error| StoreError::new(StoreErrorKind::Corrupt, format!("the gate {}: {error}", quote(name)));
    let state = serde_json::from_slice(&stored.body).map_err(damaged)?;
    Ok((state, stored.version))
}

/// Replaces what is stored for the gate. Returns false, and writes nothing, if somebody else has written since `version`.
pub(crate) async fn swap(store: &dyn Store, name: &str, version: u64, state: &GateState) -> StoreResult<bool> {
    // This cannot fail, since every key of its maps can be written as a string.
    let body = serde_json::to_vec(state).unwrap_or_default();
    store.swap_gate(name, version, body).await
}

/// Creates the gate, or changes its limits. The permits that are out stay out.
pub(crate) async fn define(store: &dyn Store, name: &str, gate: &Gate) -> Result<()> {
    gate.validate(name)?;
    loop {
        let (mut state, version) = match read(store, name).await {
            Ok((state, _)) if state.gate == *gate => return Ok(()),
            Err(Error::UnknownGate { .. }) => (GateState::default(), 0),
            Ok(stored) => stored,
            Err(error) => return Err(error),
        };
        state.gate = gate.clone();
        if swap(store, name, version, &state).await? {
            return Ok(());
        }
    }
}

/// Lets a turn try the service now, although the pause for its usage limit has not ended.
pub(crate) async fn end_pause(store: &dyn Store, name: &str) -> Result<()> {
    loop {
        let (mut state, version) = match read(store, name).await {
            Err(Error::UnknownGate { .. }) => return Ok(()),
            Ok(stored) => stored,
            Err(error) => return Err(error),
        };
        let Some(limit) = &mut state.limit else { return Ok(()) };
        limit.until = limit.until.min(store.now());
        if swap(store, name, version, &state).await? {
            return Ok(());
        }
    }
}
