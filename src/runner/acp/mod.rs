//! A coding agent as the child, over the Agent Client Protocol.

mod attempt;
mod call;
mod connection;
mod conversation;
mod failure;
mod handover;
mod listening;
mod meter;
mod permission;
mod preset;
mod record;
mod reply;
mod reset_time;
mod session;
mod signs;
mod wire;
mod wording;

use std::{path::PathBuf, time::Duration};

use async_trait::async_trait;

use self::{
    attempt::{Attempt, Setback},
    preset::Product,
    record::{Past, Progress},
};
use crate::{Access, AgentSpec, Error, Prices, Runner, Turn, TurnError, TurnResult, text::head};

/// What becomes of a coding agent's request that no rule decides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
#[strum(parse_err_ty = Error, parse_err_fn = unknown_approval)]
#[non_exhaustive]
pub enum Approve {
    /// A person is asked.
    #[default]
    Ask,
    /// It is granted.
    All,
    /// It is refused.
    None,
}

fn unknown_approval(word: &str) -> Error {
    Error::setup(format!("{word:?} is none of ask, all and none"))
}

/// Runs the spec's [coding agent](crate::AgentSpec::acp) for each turn, and gives its final message.
///
/// The agent's session is journaled, so a follow-up remembers, and a resumed attempt goes on from where it was. Its text
/// and tool calls are activity, and its usage counts towards the budget. All that it starts ends with its turn.
/// A rate or usage limit [delays](Turn::enter_service) its turns, at the gate that has the agent's name.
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
#[derive(Clone, Debug)]
pub struct AcpRunner {
    approve: Approve,
    start_timeout: Duration,
    program: PathBuf,
    prices: Prices,
}

impl Default for AcpRunner {
    fn default() -> Self {
        Self {
            approve: Approve::Ask,
            start_timeout: Duration::from_secs(60),
            program: "subagents".into(),
            prices: Prices::new(),
        }
    }
}

impl AcpRunner {
    /// A runner that asks a person whatever its rules do not decide.
    pub fn new() -> Self {
        Self::default()
    }

    /// What becomes of a request that no rule decides.
    #[must_use]
    pub fn approve(self, approve: Approve) -> Self {
        Self { approve, ..self }
    }

    /// How long an agent has to greet us and give a session. Default: a minute.
    #[must_use]
    pub fn start_timeout(self, start_timeout: Duration) -> Self {
        Self { start_timeout, ..self }
    }

    /// The `subagents` command, through which an agent with a roster gets its tools. Default: the one on the `PATH`.
    #[must_use]
    pub fn subagents_program(self, program: impl Into<PathBuf>) -> Self {
        Self { program: program.into(), ..self }
    }

    /// The prices for an agent that reports no cost, by its model's name or else by its own, such as `codex`.
    #[must_use]
    pub fn prices(self, prices: Prices) -> Self {
        Self { prices, ..self }
    }

    /// The name that needs a price, if the spec's coding agent reports no cost and has none.
    pub fn unpriced(&self, spec: &AgentSpec) -> Option<String> {
        let name = self.priced_as(spec);
        (Product::of(spec.get_acp()).needs_a_price() && !self.prices.has(&name)).then_some(name)
    }

    /// The rules and caps that the spec's coding agent cannot be held to, each as a sentence. Show them before a run.
    pub fn unenforced(spec: &AgentSpec, access: &Access) -> Vec<String> {
        if spec.get_acp().is_empty() {
            return Vec::new();
        }
        let gaps = handover::unenforced(Product::of(spec.get_acp()), spec, access);
        gaps.iter().map(|gap| format!("{} {gap}", service_name(spec))).collect()
    }

    fn priced_as(&self, spec: &AgentSpec) -> String {
        match spec.get_model() {
            Some(model) if self.prices.has(model) => model.into(),
            _ => service_name(spec),
        }
    }
}

/// The name of its gate: a preset's name, or the words of a command, without their folders.
fn service_name(spec: &AgentSpec) -> String {
    let words: Vec<&str> = spec.get_acp().iter().filter_map(|word| word.rsplit('/').next()).collect();
    let name = words.join(" ").replace(char::is_control, " ");
    if name.trim().is_empty() { "acp".into() } else { head(name.trim(), 100).into() }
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
            // A spent budget does not wait for a limit to lift, and one may be spent during the wait.
            turn.check_budget().await?;
            let mut permit = Some(turn.enter_service(&service).await?);
            turn.check_budget().await?;

            let attempt = Attempt { runner: self, turn: &turn, past: &past };
            let ended = attempt.run(&mut permit).await;
            // An agent with a roster has given its permit back.
            let permit_to_report = async || match permit {
                Some(permit) => Ok(permit),
                None => turn.enter_service(&service).await,
            };
            match ended {
                Ok(reply) => return Ok(reply),
                Err(Setback::Failed(error)) => return Err(error),
                Err(Setback::NoAccess(why)) => {
                    permit_to_report().await?.refuse_all(&why);
                    return Err(TurnError::new(why));
                }
                Err(Setback::Limited(limit)) if limit.is_rate => {
                    permit_to_report().await?.throttled(limit.resets_in, &limit.why);
                }
                Err(Setback::Limited(limit)) => permit_to_report().await?.limited(limit.resets_in, &limit.why),
            }
        }
    }
}
