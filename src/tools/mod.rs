//! The tools through which a model runs children, tied to no model client.
//!
//! Give the model [`Toolbox::list`], and pass the calls that it makes to [`Toolbox::dispatch`].
//!
//! ```
//! # use subagents::{*, tools::*};
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
//! # let echo = async |turn: Turn| Ok(turn.input().to_owned());
//! # let spec = AgentSpec::new("echo", "Gives its input back unchanged");
//! # let runtime = Runtime::builder().store(MemoryStore::new()).agent(spec, echo).start().await?;
//! # let session = runtime.session("demo").await?;
//! let tools = Toolbox::new(&session, [ToolSet::Roster]);
//! assert_eq!(tools.list()[0].name, "delegate");
//! let results = tools.dispatch([ToolCall::new("delegate", r#"{"subagent": "echo", "task": "hello"}"#)]).await;
//! assert_eq!(results[0].value()["output"], "hello");
//! # Ok(()) }
//! ```

mod arguments;
mod call;
mod catalog;
mod fit;
mod host;
mod lenient;
#[cfg(feature = "mcp")]
mod mcp;
#[cfg(all(feature = "backlog", feature = "mcp"))]
mod merging;
mod tool;
mod toolbox;
mod verbs;

#[cfg(feature = "mcp")]
pub use self::mcp::{McpServer, serve_mcp};
pub use self::{
    call::{ToolCall, ToolResult},
    tool::Tool,
    toolbox::Toolbox,
};
