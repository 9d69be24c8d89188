//! The tools that a model is offered, and running its calls of them.

mod calls;
mod files;
mod host;
#[cfg(all(feature = "mcp-client", unix))]
mod mcp;

pub(super) use self::calls::AgentTools;
pub use self::host::HostTool;
#[cfg(all(feature = "mcp-client", unix))]
pub use self::mcp::McpTools;
