#![doc = include_str!("../README.md")]

mod error;
mod feed;
mod id;
mod json;
pub mod lifecycle;
pub mod observe;
#[cfg(test)]
#[path = "../proptests/mod.rs"]
mod proptests;
mod runner;
mod runtime;
mod spec;
pub mod store;
pub mod testing;
mod text;
mod time;
pub mod tools;
mod usage;

pub use async_trait::async_trait;
pub use ractor;

#[cfg(all(feature = "process", unix))]
pub use self::runner::ProcessRunner;
#[cfg(feature = "model")]
pub use self::runner::{HostTool, ModelRunner};
#[doc(no_inline)]
pub use self::store::MemoryStore;
#[cfg(feature = "postgres")]
#[doc(no_inline)]
pub use self::store::PostgresStore;
#[cfg(feature = "sqlite")]
#[doc(no_inline)]
pub use self::store::SqliteStore;
pub use self::{
    error::{Error, Result, StoreError, StoreErrorKind},
    feed::Feed,
    id::{AgentId, Cursor, TurnId, WorkerId},
    lifecycle::public::*,
    runner::{Runner, Turn, TurnError, TurnResult},
    runtime::{Operator, Root, Runtime, RuntimeBuilder, Session},
    spec::{
        Access, AgentSpec, Brief, Envelope, Limit, Limits, OnCrash, Permission, Permissions, Replies, Retry, ToolSet,
        Tools, Version, files, narrow,
    },
    text::Text,
    time::Timestamp,
    usage::Usage,
};
