//! Converting between our values and the server's columns.

use tokio_postgres::{
    Row,
    types::{FromSqlOwned, ToSql, Type},
};
use uuid::Uuid;

use crate::{AgentId, StoreError, StoreErrorKind, WorkerId, store::StoreResult};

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

pub(super) fn worker_at(row: &Row, column: usize) -> StoreResult<WorkerId> {
    get(row, column).map(|id: Uuid| WorkerId::from_bytes(id.into_bytes()))
}

pub(super) fn number_at(row: &Row, column: usize) -> StoreResult<u64> {
    get(row, column).map(i64::cast_unsigned)
}

/// Reads a row of two columns: an agent's id, and the bytes that are stored under it.
pub(super) fn agent_and_body(row: &Row) -> StoreResult<(AgentId, Vec<u8>)> {
    Ok((agent_at(row, 0)?, get(row, 1)?))
}

/// A `bigint` is signed. A number that is too large for it becomes the largest one.
pub(super) fn to_bigint(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

pub(super) fn to_bigints(numbers: &[u64]) -> Vec<i64> {
    numbers.iter().copied().map(to_bigint).collect()
}

/// A statement's parameter that knows its SQL type, so that the server need not be asked for it.
pub(super) trait Param: ToSql + Sync {
    fn sql_type(&self) -> Type;
}

macro_rules! impl_param {
    ($($rust:ty => $sql:ident),* $(,)?) => {$(
        impl Param for $rust {
            fn sql_type(&self) -> Type {
                Type::$sql
            }
        }
    )*};
}

impl_param! {
    i64 => INT8,
    f64 => FLOAT8,
    &str => TEXT,
    Uuid => UUID,
    Vec<u8> => BYTEA,
    Vec<bool> => BOOL_ARRAY,
    Vec<i64> => INT8_ARRAY,
    Vec<Option<i64>> => INT8_ARRAY,
    Vec<String> => TEXT_ARRAY,
    Option<Vec<&str>> => TEXT_ARRAY,
    Vec<Uuid> => UUID_ARRAY,
    Vec<Vec<u8>> => BYTEA_ARRAY,
}
