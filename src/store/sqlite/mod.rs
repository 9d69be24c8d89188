//! The store in one SQLite file.

mod columns;
mod database;
mod error;
mod file;
mod locks;
mod open;
mod schema;
mod space;
mod statements;
mod store;

pub use self::store::SqliteStore;
