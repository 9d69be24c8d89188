//! From a list of tasks to checked, merged commits.
//!
//! Each task goes to a child that has a [workspace](crate::Workspace). A durable queue then makes one commit of each task's
//! work, and moves a branch only to a commit that has passed the tasks' [check](crate::AgentSpec::check).
//!
//! ```no_run
//! use subagents::{AgentSpec, Runtime, SqliteStore, Turn, backlog::{Backlog, Merge, Plan, TaskList}};
//!
//! # #[tokio::main] async fn main() -> subagents::Result<()> {
//! let fixer = AgentSpec::new("fixer", "Does one task").setup("uv sync").check("uv run pytest");
//! let runner = async |turn: Turn| Ok(format!("worked in {}", turn.dir().display()));
//! let builder = Runtime::builder().store(SqliteStore::open("agents.db")?).runner("fixer", runner);
//! let runtime = Backlog::register(builder).start().await?;
//!
//! let backlog = Backlog::new(&runtime.session("night").await?);
//! backlog.add(&TaskList::read("backlog")?, &Plan::new(fixer)).await?;
//! let outcome = backlog.merge(&Merge::all()).await?; // merges each task as it passes
//! for task in &outcome.left_out {
//!     println!("{}: {}", task.name, task.why);
//! }
//! runtime.idle().await; // the merged workspaces are being removed
//! runtime.shutdown().await
//! # }
//! ```

mod adding;
mod batch;
mod change;
mod handle;
mod ledger;
mod list;
mod merge;
mod naming;
mod request;
mod status;
mod survey;

pub use self::{
    adding::{Added, Plan},
    handle::Backlog,
    list::{Task, TaskList},
    merge::{LeftOut, MergeOutcome},
    request::Merge,
    status::{TaskState, TaskStatus},
    survey::status,
};
