//! The rules for opening a store, which SQLite and PostgreSQL share: what may be created, and which formats are refused.

use std::fmt::Display;

use super::{data::FORMAT, errors::StoreResult};
use crate::{StoreError, StoreErrorKind};

/// Every table and column that a reader uses has existed since this format.
const OLDEST_READABLE_FORMAT: i64 = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum OpenMode {
    /// Creates a store that is missing, and upgrades one of an older format.
    Create,
    /// Upgrades a store of an older format. A missing store is an error.
    Existing,
    /// Changes nothing.
    ReadOnly,
}

/// Refuses a store that a later release wrote.
pub(super) fn check_not_newer(place: impl Display, format: i64) -> StoreResult<()> {
    if format <= i64::from(FORMAT) {
        return Ok(());
    }
    let detail = format!("{place} has format {format} and this release reads up to {FORMAT}; upgrade subagents");
    Err(StoreError::new(StoreErrorKind::NewerFormat, detail))
}

/// Refuses a read-only opening of a store that cannot be read until it is upgraded.
pub(super) fn check_readable_without_upgrade(place: impl Display, format: i64) -> StoreResult<()> {
    if format >= OLDEST_READABLE_FORMAT {
        return Ok(());
    }
    let detail = format!(
        "{place} has format {format} and must be upgraded before it can be read; open it once for writing, or run \
         `subagents tree` as a user who may write to it"
    );
    Err(StoreError::new(StoreErrorKind::ReadOnly, detail))
}

/// A store is not upgraded while an older release uses it, because that release would take the newer records for
/// damage. Release 0.N wrote format N.
pub(super) fn in_use_by_older_release(place: impl Display, format: i64, workers: &str) -> StoreError {
    let detail = format!(
        "{place} has format {format} and must be upgraded, but subagents 0.{format} is using it ({workers}); stop every \
         `run`, `mcp`, `worker` and program of that release, then try again"
    );
    StoreError::new(StoreErrorKind::Unavailable, detail)
}
