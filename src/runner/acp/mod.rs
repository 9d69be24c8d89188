//! A coding agent as the child, over the Agent Client Protocol.
//!
//! A run makes one `attempt`, and another after each rate or usage limit. An attempt starts the agent's program with
//! the rules of its `handover`, opens a `session` over a `connection`, and holds a `conversation`. What the agent
//! writes is understood by `reading`, and what a later run must know is kept by `record`.

mod attempt;
mod confined;
mod connection;
mod conversation;
mod handover;
mod preset;
mod reading;
mod record;
mod session;
mod settings;

use std::{path::PathBuf, time::Duration};

use async_trait::async_trait;

pub use self::settings::Approve;
use self::{
    attempt::{Attempt, AttemptError},
    preset::{Preset, Product},
    reading::failure::LimitKind,
    record::{Past, Progress},
    settings::{AcpSettings, service_name},
};
use crate::{Access, AgentSpec, Permit, Prices, Result, Runner, Turn, TurnError, TurnResult};

/// Runs the spec's [coding agent](crate::AgentSpec::acp) for each turn, and gives its final message.
///
/// The agent's session is journaled, so a follow-up remembers, and a resumed attempt goes on from where it was. Its
/// text and tool calls are activity, and its usage counts towards the budget. All that it starts ends with its turn. A
/// rate or usage limit [delays](Turn::enter_service) its turns, at the gate that has the agent's name.
///
/// ```
/// # use subagents::*;
/// let fixer = AgentSpec::new("fixer", "Fixes one bug, with a test")
///     .acp(["claude"])
///     .isolation(Isolation::Worktree)
///     .permissions(Permissions::new().allow(["Bash(cargo test:*)"]))
///     .on_crash(OnCrash::Resume);
/// let builder = Runtime::builder().agent(fixer, AcpRunner::new());
/// ```
#[derive(Clone, Debug, Default)]
pub struct AcpRunner {
    settings: AcpSettings,
}

impl AcpRunner {
    /// A runner that asks a person whatever its rules do not decide.
    pub fn new() -> Self {
        Self::default()
    }

    /// What becomes of a request that no rule decides.
    #[must_use]
    pub fn approve(mut self, approve: Approve) -> Self {
        self.settings.approve = approve;
        self
    }

    /// How long an agent has to greet us and give a session. Default: a minute.
    #[must_use]
    pub fn start_timeout(mut self, start_timeout: Duration) -> Self {
        self.settings.start_timeout = start_timeout;
        self
    }

    /// The `subagents` command, through which an agent with a roster gets its tools. Default: the one on the `PATH`.
    #[must_use]
    pub fn subagents_program(mut self, program: impl Into<PathBuf>) -> Self {
        self.settings.subagents_program = program.into();
        self
    }

    /// The prices for an agent that reports no cost, under its model's name or else the agent's, such as `codex`.
    #[must_use]
    pub fn prices(mut self, prices: Prices) -> Self {
        self.settings.prices = prices;
        self
    }

    /// The name that needs a price, if the spec's coding agent reports no cost and has no price.
    pub fn unpriced_model(&self, spec: &AgentSpec) -> Option<String> {
        let name = self.settings.priced_as(spec);
        let lacks_a_price = Product::of(spec.get_acp()).needs_a_price() && !self.settings.prices.has(&name);
        lacks_a_price.then_some(name)
    }

    /// The program that the spec's coding agent starts as. A spec without a coding agent has none.
    pub fn program(spec: &AgentSpec) -> Option<&str> {
        match Preset::of(spec.get_acp()) {
            Some(preset) => preset.command.first().copied(),
            None => spec.get_acp().first().map(String::as_str),
        }
    }

    /// How to install that program, if the coding agent is one that is known by name.
    pub fn how_to_install(spec: &AgentSpec) -> Option<String> {
        Preset::of(spec.get_acp()).map(Preset::how_to_install)
    }

    /// The rules and caps that the spec's coding agent cannot be held to, each as a sentence. Show them before a run.
    pub fn unenforced(spec: &AgentSpec, access: &Access) -> Vec<String> {
        if spec.get_acp().is_empty() {
            return Vec::new();
        }
        let gaps = handover::unenforced(Product::of(spec.get_acp()), spec, access);
        gaps.iter().map(|gap| format!("{} {gap}", service_name(spec))).collect()
    }
}

#[async_trait]
impl Runner for AcpRunner {
    async fn run(&self, turn: Turn) -> TurnResult {
        let service = service_name(turn.spec());
        loop {
            let past = Past::load(&turn).await?;
            let must_mend_its_work = turn.unsaved_work().is_some() && turn.times_retried() > past.times_reopened;
            if let Progress::Replied(text) = &past.progress
                && !must_mend_its_work
            {
                return Ok(text.clone());
            }
            // The first check spares a turn whose budget is spent the wait for a limit to lift. The second is there
            // because the budget may be spent during that wait.
            turn.check_budget().await?;
            let mut permit = Some(turn.enter_service(&service).await?);
            turn.check_budget().await?;

            let attempt = Attempt { settings: &self.settings, turn: &turn, past: &past };
            match attempt.run(&mut permit).await {
                Ok(reply) => return Ok(reply),
                Err(AttemptError::Failed(error)) => return Err(error),
                Err(AttemptError::NoAccess(why)) => {
                    permit_to_report(permit, &turn, &service).await?.refuse_all(&why);
                    return Err(TurnError::new(why));
                }
                Err(AttemptError::Limited(limit)) => {
                    let permit = permit_to_report(permit, &turn, &service).await?;
                    match limit.kind {
                        LimitKind::Rate => permit.throttled(limit.resets_in, &limit.why),
                        LimitKind::Usage => permit.limited(limit.resets_in, &limit.why),
                    }
                }
            }
        }
    }
}

/// A gate hears of a failure through a permit. An agent with a roster has given its permit back, and so takes another.
async fn permit_to_report(held: Option<Permit>, turn: &Turn, service: &str) -> Result<Permit> {
    match held {
        Some(permit) => Ok(permit),
        None => turn.enter_service(service).await,
    }
}
