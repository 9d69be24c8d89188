//! Where journals live.
//!
//! A store keeps bytes that it need not understand, and decides who owns each tree. To write one, implement
//! [`Store`] and run [`testing::store_conformance`](crate::testing::store_conformance) on it.

mod data;
mod encoding;
mod errors;
pub(crate) mod gates;
mod interface;
mod memory;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod opening;
pub(crate) mod outputs;
#[cfg(feature = "postgres")]
mod postgres;
pub(crate) mod read;
pub(crate) mod snapshot;
#[cfg(feature = "sqlite")]
mod sqlite;

#[cfg(feature = "postgres")]
pub use self::postgres::{PostgresOptions, PostgresStore};
#[cfg(feature = "sqlite")]
pub use self::sqlite::SqliteStore;
pub use self::{
    data::{Demand, FORMAT, Lease, Letter, Mail, Poll, RootEntry, StoredGate, Write},
    encoding::page::Page,
    errors::StoreResult,
    interface::Store,
    memory::MemoryStore,
};
pub(crate) use self::{
    encoding::{row, summary},
    errors::lease_lost,
};
