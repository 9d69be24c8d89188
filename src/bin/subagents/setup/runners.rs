//! The runner that the flags describe.

use std::{sync::Arc, time::Duration};

use subagents::{
    AcpRunner, AgentSpec, Approve, HostTool, ModelRunner, Prices, ProcessRunner, Runner, Session, Turn, TurnResult,
    async_trait,
};

use super::{kept_flags::KeptFlags, specs::RunsOn};
use crate::{Failure, shared_flags::TurnFlags};

/// Runs each turn on what its pinned spec names: a coding agent, a command or a model.
#[derive(Clone)]
pub struct RunnerBySpec {
    model: Arc<ModelRunner>,
    coding_agent: AcpRunner,
    /// A worker's `--approve`. Any other command puts its own into the tree.
    own_approve: Option<Approve>,
}

impl RunnerBySpec {
    pub fn new(turn_flags: &TurnFlags, kept_flags: &KeptFlags, tools: Vec<HostTool>) -> Result<Self, Failure> {
        let coding_agent = AcpRunner::new().prices(prices(kept_flags)).subagents_program(std::env::current_exe()?);
        let mut model = model_runner(kept_flags)?;
        for tool in tools {
            model = model.tool(tool);
        }
        if turn_flags.stream {
            model = model.stream();
        }
        Ok(Self { model: Arc::new(model), coding_agent, own_approve: None })
    }

    /// Has this policy hold for all trees, whatever they have kept.
    pub fn approve(self, own_approve: Option<Approve>) -> Self {
        Self { own_approve, ..self }
    }

    async fn run_coding_agent(&self, turn: Turn) -> TurnResult {
        let approve = match self.own_approve {
            Some(own) => own,
            None => kept_approve(turn.session()).await?,
        };
        self.coding_agent.clone().approve(approve).run(turn).await
    }
}

#[async_trait]
impl Runner for RunnerBySpec {
    async fn run(&self, turn: Turn) -> TurnResult {
        match RunsOn::of(turn.spec()) {
            RunsOn::CodingAgent => self.run_coding_agent(turn).await,
            RunsOn::Command => ProcessRunner::new().run(turn).await,
            RunsOn::Model => self.model.run(turn).await,
        }
    }
}

/// A store that is out of reach must not fail the turn, so the read is repeated.
async fn kept_approve(session: &Session) -> subagents::Result<Approve> {
    loop {
        match KeptFlags::of_tree(&session.observer(), session.root()).await {
            Err(error) if error.is_outage() => tokio::time::sleep(Duration::from_secs(1)).await,
            kept => return Ok(kept?.approve.unwrap_or_default()),
        }
    }
}

/// Refuses an agent for which nothing says what runs it.
pub fn check_has_model(flags: &KeptFlags, spec: &AgentSpec) -> Result<(), Failure> {
    const INHERIT: &str = "inherit";
    let names_no_model = RunsOn::of(spec) == RunsOn::Model && spec.get_model().is_none_or(|model| model == INHERIT);
    let has_default = flags.models.default.is_some() || flags.models.aliases.iter().any(|(alias, _)| alias == INHERIT);
    if names_no_model && !has_default {
        return Err(format!(
            "nothing says what runs the agent {:?}; add a coding agent, as in `--via claude`, or `--model NAME`",
            spec.name()
        )
        .into());
    }
    Ok(())
}

/// Refuses an agent whose calls a budget in dollars could not count.
pub async fn check_price(flags: &KeptFlags, spec: &AgentSpec) -> Result<(), Failure> {
    let unpriced = match RunsOn::of(spec) {
        RunsOn::Model => model_runner(flags)?.unpriced_model(spec).await,
        RunsOn::CodingAgent | RunsOn::Command => AcpRunner::new().prices(prices(flags)).unpriced_model(spec),
    };
    let Some(name) = unpriced else { return Ok(()) };
    Err(format!(
        "--budget-usd cannot count the calls of `{name}`, which has no price; add --price {name}=IN/OUT, in dollars \
         per million tokens (0/0 if it is free)"
    )
    .into())
}

fn prices(flags: &KeptFlags) -> Prices {
    let mut prices = Prices::new().required();
    for price in &flags.prices {
        prices = prices.price(&price.model, price.input, price.output);
        if let Some(read) = price.cache_read {
            prices = prices.cache_price(&price.model, read, price.cache_write);
        }
    }
    prices
}

fn model_runner(flags: &KeptFlags) -> subagents::Result<ModelRunner> {
    let mut runner = ModelRunner::new()?.prices(prices(flags)).address_variables(flags.address_variables.clone());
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
