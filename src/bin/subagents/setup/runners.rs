//! The runner that the flags describe, and its tools.

use std::{path::PathBuf, sync::Arc};

use subagents::{
    AcpRunner, AgentSpec, HostTool, McpTools, ModelRunner, Prices, ProcessRunner, Runner, Turn, TurnResult,
    async_trait, store::Store,
};

use super::remembered::Remembered;
use crate::{Failure, args::Work, terminal::output};

/// The file tools, and those of the MCP servers, which this starts.
pub async fn host_tools(mcp_configs: &[PathBuf]) -> Result<Vec<HostTool>, Failure> {
    host_tools_for(mcp_configs, None).await
}

/// The same, with the store's password kept from the servers.
pub async fn host_tools_for(mcp_configs: &[PathBuf], store: Option<&dyn Store>) -> Result<Vec<HostTool>, Failure> {
    let mut tools = vec![HostTool::read(), HostTool::grep(), HostTool::glob()];
    for file in mcp_configs {
        let served = match store {
            Some(store) => McpTools::from_file_for(file, store).await?,
            None => McpTools::from_file(file).await?,
        };
        for warning in served.warnings() {
            output::note(format_args!("warning: {}: {warning}", file.display()));
        }
        for tool in served {
            if tools.iter().any(|other| other.name() == tool.name()) {
                output::note(format_args!("warning: two servers have the tool {}; the later one is used", tool.name()));
            }
            tools.push(tool);
        }
    }
    Ok(tools)
}

fn prices(flags: &Remembered) -> Prices {
    let mut prices = Prices::new().required();
    for price in &flags.prices {
        prices = prices.price(&price.model, price.input, price.output);
        if let Some(read) = price.cache_read {
            prices = prices.cache_price(&price.model, read, price.cache_write);
        }
    }
    prices
}

/// Refuses an agent whose calls a budget in dollars could not count.
pub async fn check_price(flags: &Remembered, spec: &AgentSpec) -> Result<(), Failure> {
    let unpriced = match spec.get_acp() {
        [] if spec.get_command().is_empty() => model_runner(flags, Vec::new())?.unpriced_model(spec).await,
        _ => AcpRunner::new().prices(prices(flags)).unpriced(spec),
    };
    match unpriced {
        Some(name) => Err(format!(
            "--budget-usd cannot count the calls of `{name}`, which has no price; add --price {name}=IN/OUT, in dollars \
             per million tokens (0/0 if it is free)"
        )
        .into()),
        None => Ok(()),
    }
}

fn model_runner(flags: &Remembered, tools: Vec<HostTool>) -> subagents::Result<ModelRunner> {
    let mut runner = tools.into_iter().fold(ModelRunner::new()?, ModelRunner::tool).prices(prices(flags));
    if let Some(model) = &flags.models.default {
        runner = runner.default_model(model);
    }
    if let Some(url) = &flags.models.base_url {
        runner = runner.base_url(url);
    }
    for (provider, url) in &flags.models.provider_urls {
        runner = runner.provider_url(provider, url)?;
    }
    for (alias, model) in &flags.models.aliases {
        runner = runner.alias(alias, model);
    }
    for (model, tokens) in &flags.contexts {
        runner = runner.context(model, *tokens);
    }
    Ok(runner)
}

/// Runs the pinned spec's coding agent or command, or else its model.
#[derive(Clone)]
pub struct BySpec {
    model: Arc<ModelRunner>,
    acp: AcpRunner,
}

impl BySpec {
    pub fn new(work: &Work, flags: &Remembered, tools: Vec<HostTool>) -> Result<Self, Failure> {
        let acp =
            AcpRunner::new().approve(work.approve).prices(prices(flags)).subagents_program(std::env::current_exe()?);
        let model = model_runner(flags, tools)?;
        Ok(Self { model: Arc::new(if work.stream { model.stream() } else { model }), acp })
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
