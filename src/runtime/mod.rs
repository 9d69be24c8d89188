//! The shell around the two pure machines: the tasks and actors of one process. `docs/internals/architecture.md` has the map.

mod adoption;
mod builder;
mod capacity;
mod committer;
mod context;
mod gatekeeper;
mod handle;
mod lease;
mod live_turns;
mod load;
mod manager;
mod operator;
mod poller;
mod poster;
mod remote_work;
mod root;
mod runners;
mod sharing;
mod shutdown;
mod telemetry;
mod tree;
mod tree_task;
mod turn_actor;
mod workspace_jobs;

pub use self::{builder::RuntimeBuilder, handle::Runtime, operator::Operator, root::Root};
