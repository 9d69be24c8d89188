//! Runs an AI agent's children and always knows what became of each. You bring the code that does a turn. This crate
//! brings supervision, queueing, deadlines, messages, crash recovery and the tools that a model calls.
//!
//! ```
//! use subagents::{AgentSpec, MemoryStore, Runtime, Spawn, Turn, Wait};
//!
//! # #[tokio::main] async fn main() -> subagents::Result<()> {
//! let spec = AgentSpec::new("doubler", "Doubles one whole number");
//! let double = async |turn: Turn| Ok((turn.input().parse::<i64>()? * 2).to_string());
//! let runtime = Runtime::builder().store(MemoryStore::new()).agent(spec, double).start().await?;
//!
//! let session = runtime.session("demo").await?; // creates the root, or recovers it
//! session.spawn_all(["1", "2", "three"].map(|text| Spawn::new("doubler", text).key(text))).await?;
//! let outcome = session.wait_outcome(Wait::all().forever()).await?;
//! assert_eq!(outcome.tally(), "2 completed, 1 failed");
//! runtime.shutdown().await
//! # }
//! ```
//!
//! | To | See |
//! |---|---|
//! | describe an agent, in code or in a file | [`AgentSpec`], [`Limits`], [`files`] |
//! | do its turns | [`Runner`], [`Turn`]; `ProcessRunner`, `ModelRunner` and `AcpRunner`, with the features `process`, `model` and `acp` |
//! | spawn, send, cancel and wait | [`Session`], [`Spawn`], [`Wait`], [`Outcome`] |
//! | write a lead that spawns, waits and loops | [Leads](Runner#leads), [`AgentType`], [`Group`] |
//! | turn a list of tasks into checked, merged commits | [`AgentSpec::check`], [`Spawn::after`]; `backlog`, with the feature of that name |
//! | share a rate limit | [`Gate`] |
//! | survive a crash | [`store`], [`OnCrash`], [`Spawn::key`], [`Turn::step`] |
//! | give a model the tools | [`tools`] |
//! | look in, or act from another process | [`observe`], [`Operator`] |
//! | test your harness | [`testing`] |
//!
//! The manual is the folder `docs` of the crate's source.
//!
//! # Default features
//!
//! | Feature | Gives | Without it |
//! |---|---|---|
//! | `sqlite` | `SqliteStore` | |
//! | `schemas` | checks against JSON Schemas, [`AgentType::spec`], [`Turn::question`], [`Turn::signal`] and [`tools`] | a `result_schema` and every ask are refused |
//! | `agent-files` | [`files`] | |
//! | `scoped-rules` | rules on commands and paths, such as `Bash(git diff:*)` | a spec with such a rule is refused |
//! | `workspaces` | [`Isolation::Worktree`], [`AgentSpec::setup`], [`AgentSpec::check`] and [`AgentSpec::sandbox`] | a spec that has one of them is refused |
//! | `metrics` | counters and histograms, through the `metrics` crate | |
//! | `opentelemetry` | traces that stay whole through a park, a crash or a move | a span is under its caller's only within one run |
//! | `perf` | ids that need no system call, and short texts that need no allocation | the same results, more slowly |

// The build with all of these features reports what is really unused.
#![cfg_attr(
    not(all(feature = "schemas", feature = "agent-files", feature = "scoped-rules", feature = "workspaces")),
    allow(dead_code, unused_imports, reason = "only a feature that is off uses them")
)]

#[cfg(feature = "backlog")]
pub mod backlog;
mod error;
mod feed;
mod gate;
mod id;
mod json;
mod labels;
pub mod lifecycle;
#[cfg(doctest)]
mod manual;
pub mod observe;
mod ownership;
#[cfg(any(feature = "process", feature = "workspaces"))]
mod program;
#[cfg(test)]
#[path = "../proptests/mod.rs"]
mod proptests;
mod runner;
mod runtime;
#[cfg_attr(not(all(feature = "workspaces", unix)), path = "sandbox/unavailable.rs")]
mod sandbox;
mod secrets;
mod session;
mod spec;
pub mod store;
pub mod testing;
mod text;
mod time;
#[cfg(feature = "schemas")]
pub mod tools;
mod trace;
mod usage;
#[cfg(not(feature = "metrics"))]
mod without_metrics;
#[cfg_attr(not(feature = "workspaces"), path = "worktree/without_feature.rs")]
mod worktree;

// This comes last, so that the docs of `Turn` list the methods of a lead last.
mod lead;

pub use async_trait::async_trait;
pub use ractor;

#[cfg(feature = "schemas")]
pub use self::lead::PendingValue;
#[cfg(all(feature = "mcp-client", unix))]
pub use self::runner::McpTools;
#[cfg(all(feature = "acp", unix))]
pub use self::runner::{AcpRunner, Approve};
#[cfg(all(feature = "process", unix))]
pub use self::runner::{Enclosing, ProcessRunner};
#[cfg(feature = "model")]
pub use self::runner::{HostTool, ModelRunner};
#[cfg(feature = "agent-files")]
pub use self::spec::files;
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
    gate::Gate,
    id::{AgentId, Cursor, TurnId, WorkerId},
    labels::Labels,
    lead::{
        AgentType, Approval, Call, Group, Hold, Keyed, PendingApproval, PendingWait, Permit, Round, Step, StepWork,
        Woken,
    },
    lifecycle::values::{
        Activity, Ask, AskId, Check, Child, Ending, Input, LimitWait, Merged, Message, OpenAsk, Outcome, OutcomeStatus,
        QueueReason, Source, Spawn, Status, StopReason, ToolState, Wait, WaitsFor, Workspace, summarize,
    },
    runner::Prices,
    runtime::{Operator, Root, Runtime, RuntimeBuilder},
    sandbox::ProgramNeeds,
    session::{Emitted, Runner, SendSignal, Session, Turn, TurnError, TurnResult},
    spec::{
        Access, AgentSpec, Brief, Envelope, Isolation, Limit, Limits, OnCrash, Permission, Permissions, Replies, Retry,
        Rule, Sandbox, Shell, ToolSet, Tools, Version, narrow,
    },
    text::Text,
    time::Timestamp,
    trace::in_trace,
    usage::Usage,
    worktree::local_folder,
};
