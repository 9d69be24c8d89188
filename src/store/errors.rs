//! The result type of a store's methods, and the errors that all stores share.

use crate::{AgentId, Error, StoreError, StoreErrorKind};

/// The result of a store's method.
pub type StoreResult<T> = Result<T, StoreError>;

pub(crate) fn lease_lost() -> Error {
    StoreError::new(StoreErrorKind::Unavailable, "this worker lost its lease").into()
}

pub(super) fn no_such_root(root: AgentId) -> StoreError {
    StoreError::new(StoreErrorKind::NotFound, format!("it has no root {root}; was the tree pruned?"))
}
