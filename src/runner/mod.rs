//! The runners that come with the crate: of commands, of models and of coding agents.

#[cfg(all(feature = "acp", unix))]
mod acp;
#[cfg(any(feature = "model", all(feature = "acp", unix)))]
mod long_text;
#[cfg(feature = "model")]
mod model;
mod prices;
#[cfg(all(feature = "process", unix))]
mod process;

#[cfg(all(feature = "acp", unix))]
pub use self::acp::{AcpRunner, Approve};
#[cfg(all(feature = "mcp-client", unix))]
pub use self::model::McpTools;
#[cfg(feature = "model")]
pub use self::model::{HostTool, ModelRunner};
pub use self::prices::Prices;
#[cfg(all(feature = "process", unix))]
pub use self::process::{Enclosing, ProcessRunner};
