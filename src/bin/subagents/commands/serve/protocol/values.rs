//! The values that several calls take, and what each is in the library.

use std::{collections::BTreeMap, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use subagents::{AgentId, AgentSpec, Gate, Input, Limits, OnCrash, Retry, Spawn, Usage};

/// The id of a request. Each side numbers its own requests.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum RequestId {
    Number(i64),
    Text(String),
}

/// The engine's number for a session, a job, a feed, a group or a permit.
pub type Handle = u64;

/// An agent's id.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Id(#[schemars(with = "String")] pub AgentId);

/// A time span, in milliseconds.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Millis(u64);

impl From<Millis> for Duration {
    fn from(millis: Millis) -> Self {
        Self::from_millis(millis.0)
    }
}

/// A type of agent whose turns the client runs.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClientAgent {
    pub name: String,
    description: String,
    /// Whether a turn that was running in a crash starts again. If not, it becomes `detached`.
    #[serde(default)]
    resume: bool,
    /// Whether the agent, and all agents below it, may ask a person.
    #[serde(default)]
    may_ask: bool,
    timeout_ms: Option<Millis>,
    /// How a turn is tried again after a transient failure.
    retry: Option<RetryPolicy>,
    #[serde(default)]
    limits: GivenLimits,
}

impl ClientAgent {
    pub fn into_spec(self) -> AgentSpec {
        let mut spec = AgentSpec::new(self.name, self.description).limits(self.limits.over(Limits::new()));
        if self.resume {
            spec = spec.on_crash(OnCrash::Resume);
        }
        if self.may_ask {
            spec = spec.escalate();
        }
        if let Some(timeout) = self.timeout_ms {
            spec = spec.timeout(timeout.into());
        }
        if let Some(retry) = self.retry {
            spec = spec.retry(retry.into());
        }
        spec
    }
}

/// How often work is tried, the first try included. The pauses double from the first to the longest.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RetryPolicy {
    attempts: u32,
    first_pause_ms: Millis,
    longest_pause_ms: Millis,
}

impl From<RetryPolicy> for Retry {
    fn from(policy: RetryPolicy) -> Self {
        Self::attempts(policy.attempts).backoff(policy.first_pause_ms.into(), policy.longest_pause_ms.into())
    }
}

/// The limits of a tree or of an agent type. One that is left out stays as it is.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GivenLimits {
    max_depth: Option<usize>,
    max_running: Option<usize>,
    max_tree_running: Option<usize>,
    max_agents: Option<usize>,
    keep_ended: Option<usize>,
    max_resumes: Option<usize>,
    max_text_bytes: Option<usize>,
    max_unread: Option<usize>,
    turn_timeout_ms: Option<Millis>,
    ask_timeout_ms: Option<Millis>,
    grace_ms: Option<Millis>,
    budget_tokens: Option<u64>,
    budget_calls: Option<u64>,
    budget_usd: Option<f64>,
}

impl GivenLimits {
    pub fn over(&self, mut limits: Limits) -> Limits {
        limits = set(limits, self.max_depth, Limits::max_depth);
        limits = set(limits, self.max_running, Limits::max_running);
        limits = set(limits, self.max_tree_running, Limits::max_tree_running);
        limits = set(limits, self.max_agents, Limits::max_agents);
        limits = set(limits, self.keep_ended, Limits::keep_ended);
        limits = set(limits, self.max_resumes, Limits::max_resumes);
        limits = set(limits, self.max_text_bytes, Limits::max_text_bytes);
        limits = set(limits, self.max_unread, Limits::max_unread);
        limits = set(limits, self.turn_timeout_ms, Limits::turn_timeout);
        limits = set(limits, self.ask_timeout_ms, Limits::ask_timeout);
        limits = set(limits, self.grace_ms, Limits::grace);
        limits = set(limits, self.budget_tokens, Limits::budget_tokens);
        limits = set(limits, self.budget_calls, Limits::budget_calls);
        set(limits, self.budget_usd, Limits::budget_usd)
    }
}

/// Calls a builder's method if the client has given a value for it.
pub fn set<B, V>(builder: B, given: Option<impl Into<V>>, method: impl FnOnce(B, V) -> B) -> B {
    match given {
        Some(value) => method(builder, value.into()),
        None => builder,
    }
}

/// The limits of a gate.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GateLimits {
    /// The permits that may be out at once.
    at_once: Option<u32>,
    rate: Option<Rate>,
}

/// The permits that may be given out in each period.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Rate {
    permits: u32,
    period_ms: Millis,
}

impl From<GateLimits> for Gate {
    fn from(limits: GateLimits) -> Self {
        let gate = set(Self::new(), limits.at_once, Self::at_once);
        set(gate, limits.rate, |gate, rate: Rate| gate.per(rate.permits, rate.period_ms.into()))
    }
}

/// A request for one child.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewChild {
    /// The name of its type.
    agent: String,
    input: String,
    /// A repeat with the same key gives the same child. In a group, the default is the call's place.
    key: Option<String>,
    /// Its display name.
    name: Option<String>,
    timeout_ms: Option<Millis>,
    priority: Option<i16>,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    /// The keys of earlier children of the same call, which must complete before it starts.
    #[serde(default)]
    after: Vec<String>,
    /// The folder of a command or a coding agent.
    cwd: Option<String>,
}

impl From<NewChild> for Spawn {
    fn from(child: NewChild) -> Self {
        let mut spawn = Self::new(child.agent, child.input);
        spawn = set(spawn, child.key, |spawn, key: String| spawn.key(key));
        spawn = set(spawn, child.name, |spawn, name: String| spawn.name(name));
        spawn = set(spawn, child.cwd, |spawn, folder: String| spawn.cwd(folder));
        spawn = set(spawn, child.timeout_ms, Self::timeout);
        spawn = set(spawn, child.priority, Self::priority);
        for (key, value) in child.labels {
            spawn = spawn.label(key, value);
        }
        child.after.into_iter().fold(spawn, Self::after_key)
    }
}

pub fn input(text: String, key: Option<String>) -> Input {
    set(Input::new(text), key, |input, key: String| input.key(key))
}

/// What one call of a model has used.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Used {
    input_tokens: u64,
    output_tokens: u64,
    /// The part of the input that was read from a cache.
    #[serde(default)]
    cached_tokens: u64,
    /// Without this, the call counts as unpriced.
    cost_usd: Option<f64>,
}

impl From<Used> for Usage {
    fn from(used: Used) -> Self {
        set(Self::call(used.input_tokens, used.output_tokens).cached(used.cached_tokens), used.cost_usd, Self::cost)
    }
}
