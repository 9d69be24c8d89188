//! Snapshots, and keeping in memory only the parts of a tree that are needed.
//!
//! A snapshot is a head and the parts that the head has checksums for. Each new snapshot rewrites the head and the
//! parts that have changed, in one commit. A part leaves memory only as it is stored, so whoever loads it later gets
//! what it was, and need not know when it was stored.

mod head;
mod loading;
mod needs;
mod saving;

pub(crate) use self::loading::Loaded;

#[cfg(test)]
mod tests;
