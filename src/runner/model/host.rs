//! A tool that the host gives to its models.

use std::{fmt, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use serde_json::Value;

use crate::{
    Turn, TurnResult,
    text::head,
    tools::{Tool, ToolResult},
};

type Handler = dyn Fn(Turn, Value) -> BoxFuture<'static, TurnResult> + Send + Sync;

/// One of the host's own tools. An agent sees and calls it only if its [`Access`](crate::Access) allows.
///
/// A call that a crash cut off is made again by a resumed attempt.
///
/// ```
/// # use subagents::HostTool;
/// # use serde_json::{Value, json};
/// let schema = json!({"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]});
/// let read = HostTool::new("Read", "Reads a text file", schema, async |_turn, arguments: Value| {
///     Ok(std::fs::read_to_string(arguments["path"].as_str().unwrap_or_default())?)
/// });
/// ```
#[derive(Clone)]
pub struct HostTool {
    pub(super) tool: Tool,
    handler: Arc<Handler>,
}

impl fmt::Debug for HostTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostTool").field("name", &self.tool.name).finish_non_exhaustive()
    }
}

impl HostTool {
    /// A tool whose `handler` gets arguments that fit the JSON Schema `parameters`. Its error goes to the model.
    pub fn new<F>(
        name: impl Into<String>,
        description: impl Into<String>,
        parameters: Value,
        handler: impl Fn(Turn, Value) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = TurnResult> + Send + 'static,
    {
        let tool = Tool::new(name, description, parameters);
        Self { tool, handler: Arc::new(move |turn, arguments| handler(turn, arguments).boxed()) }
    }

    /// The text for the model, in at most `room` bytes.
    pub(super) async fn call(&self, turn: &Turn, arguments: Value, room: usize) -> String {
        let run = async { (self.handler)(turn.clone(), self.tool.read_arguments(arguments)?).await };
        match run.await {
            Ok(text) if text.len() <= room => text,
            Ok(text) => {
                let note = format!("\n[cut: the result has {} bytes; ask for a smaller part]", text.len());
                format!("{}{note}", head(&text, room.saturating_sub(note.len())))
            }
            Err(error) => ToolResult::error(&error.to_string(), room).to_string(),
        }
    }
}
