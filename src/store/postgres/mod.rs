//! The store that many machines share.

mod columns;
mod connection;
mod error;
mod options;
mod schema;
mod server;
mod statements;
mod store;

pub use self::{options::PostgresOptions, store::PostgresStore};
