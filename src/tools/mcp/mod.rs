//! The `manager` set as an MCP server.

mod elicitation;
mod input;
mod response;
mod server;

pub use self::server::{McpServer, serve_mcp};
