//! The store that lives and dies with its process.

mod contents;
mod store;
mod tree;

pub use self::store::MemoryStore;
