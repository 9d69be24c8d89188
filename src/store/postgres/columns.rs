//! Our values as the server's, and back.

use tokio_postgres::{Row, types::FromSqlOwned};
use uuid::Uuid;

use crate::{
    AgentId, StoreError, StoreErrorKind, WorkerId,
    store::{Page, StoreResult},
};

pub(super) fn agent_uuid(id: AgentId) -> Uuid {
    Uuid::from_bytes(*id.as_bytes())
}

pub(super) fn worker_uuid(id: WorkerId) -> Uuid {
    Uuid::from_bytes(*id.as_bytes())
}

pub(super) fn get<T: FromSqlOwned>(row: &Row, column: usize) -> StoreResult<T> {
    row.try_get(column).map_err(|error| StoreError::new(StoreErrorKind::Corrupt, error))
}

pub(super) fn agent_at(row: &Row, column: usize) -> StoreResult<AgentId> {
    get(row, column).map(|id: Uuid| AgentId::from_bytes(id.into_bytes()))
}

pub(super) fn number_at(row: &Row, column: usize) -> StoreResult<u64> {
    get(row, column).map(i64::cast_unsigned)
}

pub(super) fn page(row: &Row) -> StoreResult<Page> {
    Ok(Page::new(number_at(row, 0)?, get(row, 1)?))
}

pub(super) fn bound(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
