//! A tool that the host gives to its models.

use std::{fmt, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use serde_json::Value;

use crate::{Access, AgentId, AgentSpec, Permission, Turn, TurnResult, tools::Tool};

type Handler = dyn Fn(Turn, Value) -> BoxFuture<'static, TurnResult> + Send + Sync;

/// One of the host's own tools. An agent sees and calls it only if its [`Access`](crate::Access) allows.
///
/// A call that a crash cut off is made again by a resumed attempt.
///
/// ```
/// # use subagents::HostTool;
/// # use serde_json::{Value, json};
/// let schema = json!({"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]});
/// let greet = HostTool::new("greet", "Greets somebody", schema, async |_turn, arguments: Value| {
///     Ok(format!("Hello, {}", arguments["name"]))
/// });
/// ```
#[derive(Clone)]
pub struct HostTool {
    pub(super) tool: Tool,
    handler: Arc<Handler>,
    must_be_named: bool,
    /// Other names by which rules may know the tool.
    aliases: Vec<String>,
    /// Frees what the tool keeps for an agent, when that agent's run ends.
    pub(super) after_run: Option<Arc<dyn Fn(AgentId) + Send + Sync>>,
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
        let handler = Arc::new(move |turn, arguments| handler(turn, arguments).boxed());
        Self { tool, handler, must_be_named: false, aliases: Vec::new(), after_run: None }
    }

    #[cfg(all(feature = "mcp-client", unix))]
    pub(super) fn after_each_run(self, clean_up: impl Fn(AgentId) + Send + Sync + 'static) -> Self {
        Self { after_run: Some(Arc::new(clean_up)), ..self }
    }

    #[cfg(all(feature = "mcp-client", unix))]
    pub(super) fn also_named(self, aliases: Vec<String>) -> Self {
        Self { aliases, ..self }
    }

    /// Offers the tool only to an agent whose own spec [names](AgentSpec::names_tool) it. Holding all tools is not
    /// enough.
    #[must_use]
    pub fn only_if_named(self) -> Self {
        Self { must_be_named: true, ..self }
    }

    /// The name by which a model calls the tool.
    pub fn name(&self) -> &str {
        &self.tool.name
    }

    /// Whether the tool is offered to an agent of this spec, provided that the agent holds it.
    pub fn is_for(&self, spec: &AgentSpec) -> bool {
        !self.must_be_named || spec.names_tool(self.name())
    }

    /// Whether an agent may call the tool. If its name was changed for the model, rules know it by its true name too.
    pub fn permission(&self, access: &Access) -> Permission {
        let names: Vec<&str> = self.aliases.iter().map(String::as_str).chain([self.name()]).collect();
        access.permission_by_names(&names)
    }

    pub(super) async fn call(&self, turn: &Turn, arguments: Value) -> TurnResult {
        let arguments = self.tool.read_arguments(arguments)?;
        (self.handler)(turn.clone(), arguments).await
    }
}
