//! The runner that the flags describe, and its tools.

use std::{path::PathBuf, sync::Arc};

use subagents::{AcpRunner, HostTool, McpTools, ModelRunner, ProcessRunner, Runner, Turn, TurnResult, async_trait};

use crate::{Failure, args::Work};

/// The file tools, and those of the MCP servers, which this starts.
pub async fn host_tools(mcp_configs: &[PathBuf]) -> Result<Vec<HostTool>, Failure> {
    let mut tools = Vec::from([HostTool::read(), HostTool::grep(), HostTool::glob()].map(HostTool::only_if_named));
    for file in mcp_configs {
        tools.extend(McpTools::from_file(file).await?);
    }
    Ok(tools)
}

fn model_runner(work: &Work, tools: Vec<HostTool>) -> subagents::Result<ModelRunner> {
    let mut runner = tools.into_iter().fold(ModelRunner::new()?, ModelRunner::tool);
    if let Some(model) = work.model.as_ref().filter(|model| !model.is_empty()) {
        runner = runner.default_model(model);
    }
    if let Some(url) = work.base_url.as_ref().filter(|url| !url.is_empty()) {
        runner = runner.base_url(url);
    }
    for (provider, url) in &work.provider_url {
        runner = runner.provider_url(provider, url)?;
    }
    for (alias, model) in &work.alias {
        runner = runner.alias(alias, model);
    }
    for (model, tokens) in &work.context {
        runner = runner.context(model, *tokens);
    }
    for price in &work.price {
        runner = runner.price(&price.model, price.input, price.output);
        if let Some(read) = price.cache_read {
            runner = runner.cache_price(&price.model, read, price.cache_write.unwrap_or(price.input));
        }
    }
    Ok(if work.stream { runner.stream() } else { runner })
}

/// Runs the pinned spec's coding agent or command, or else its model.
#[derive(Clone)]
pub struct BySpec {
    model: Arc<ModelRunner>,
    acp: AcpRunner,
}

impl BySpec {
    pub fn new(work: &Work, tools: Vec<HostTool>) -> Result<Self, Failure> {
        let acp = AcpRunner::new().approve(work.approve).subagents_program(std::env::current_exe()?);
        Ok(Self { model: Arc::new(model_runner(work, tools)?), acp })
    }
}

#[async_trait]
impl Runner for BySpec {
    async fn run(&self, turn: Turn) -> TurnResult {
        if !turn.spec().get_acp().is_empty() {
            self.acp.run(turn).await
        } else if turn.spec().get_command().is_empty() {
            self.model.run(turn).await
        } else {
            ProcessRunner::new().run(turn).await
        }
    }
}
