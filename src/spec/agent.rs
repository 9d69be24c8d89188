//! The spec of a type of agent, with its setters and getters.

use std::{collections::BTreeSet, path::Path, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    envelope::Envelope,
    launch::Env,
    limits::Limits,
    permissions::Permissions,
    policy::{Isolation, OnCrash, Replies, Retry, ToolSet},
    sandbox::Sandbox,
    shell::Shell,
    tools::Tools,
};
use crate::{Text, json::is_default, time::millis};

const DEFAULT_CHECK_ATTEMPTS: u32 = 3;
const DEFAULT_CHECK_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// A type of agent. Each spawn pins the spec as it then stands, and every later attempt runs on that.
///
/// Specs are stored in the journal, so they must hold no secret.
///
/// ```
/// # use subagents::{AgentSpec, OnCrash};
/// let reader = AgentSpec::new("reader", "Reads one file and sums it up").tools(["read"]);
/// let lead = AgentSpec::new("lead", "Splits a review among its readers").member(reader).on_crash(OnCrash::Resume);
/// assert!(lead.version().as_str().starts_with("sha256:"));
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
// A field of a later release may be a restriction, so an earlier one must not run the agent without it.
#[serde(deny_unknown_fields)]
// Every field but the first two is left out at its default, so that adding one moves no Version.
pub struct AgentSpec {
    pub(crate) name: Text,
    pub(crate) description: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) instructions: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) model: Option<String>,
    #[serde(default = "Tools::all", skip_serializing_if = "Tools::is_all")]
    pub(crate) tools: Tools,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) toolsets: BTreeSet<ToolSet>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) permissions: Permissions,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) limits: Limits,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) roster: Vec<Arc<AgentSpec>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) envelope: Option<Envelope>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) timeout_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) on_crash: OnCrash,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) retry: Option<Retry>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) replies: Replies,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) result_schema: Option<Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) command: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) max_steps: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) escalate: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) cwd: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) env: Env,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) isolation: Isolation,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) acp: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) effort: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) setup: Option<Shell>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) check: Option<Shell>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) check_attempts: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) check_timeout_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) sandbox: Option<Sandbox>,
}

impl AgentSpec {
    /// A spec with every default. A model chooses a child by its description, so a roster member's
    /// description needs at least 20 characters.
    pub fn new(name: impl AsRef<str>, description: impl Into<String>) -> Self {
        Self {
            name: Text::new(name),
            description: description.into(),
            instructions: String::new(),
            model: None,
            tools: Tools::all(),
            toolsets: BTreeSet::new(),
            permissions: Permissions::new(),
            limits: Limits::new(),
            roster: Vec::new(),
            envelope: None,
            timeout_ms: None,
            on_crash: OnCrash::Detach,
            retry: None,
            replies: Replies::Keep,
            result_schema: None,
            command: Vec::new(),
            max_steps: None,
            escalate: false,
            cwd: None,
            env: Env::new(),
            isolation: Isolation::None,
            acp: Vec::new(),
            effort: None,
            setup: None,
            check: None,
            check_attempts: None,
            check_timeout_ms: None,
            sandbox: None,
        }
    }

    /// The system prompt.
    #[must_use]
    pub fn instructions(self, instructions: impl Into<String>) -> Self {
        Self { instructions: instructions.into(), ..self }
    }

    /// The model, or an alias of one. Without it, or with `inherit`, the agent uses its parent's.
    #[must_use]
    pub fn model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// How hard its model thinks: `none`, `minimal`, `low`, `medium`, `high`, `xhigh` or `max`. A model that takes no
    /// effort runs without it.
    #[must_use]
    pub fn effort(self, effort: impl Into<String>) -> Self {
        Self { effort: Some(effort.into()), ..self }
    }

    /// The host's tools that the agent asks for. Without it, all that its parent holds; with an empty list, none.
    #[must_use]
    pub fn tools(self, patterns: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { tools: Tools::only(patterns), ..self }
    }

    /// Adds a set of tools through which the agent's model runs children.
    #[must_use]
    pub fn toolset(mut self, set: ToolSet) -> Self {
        self.toolsets.insert(set);
        self
    }

    /// Rules for calls of tools, here and below.
    #[must_use]
    pub fn permissions(self, permissions: Permissions) -> Self {
        Self { permissions, ..self }
    }

    /// Tighter limits, here and below.
    #[must_use]
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Adds a type to the roster. An agent with a roster spawns only those; one without spawns any registered type.
    /// The member needs a [runner](crate::RuntimeBuilder::runner) too, or its agents stay queued.
    #[must_use]
    pub fn member(mut self, spec: AgentSpec) -> Self {
        self.roster.push(Arc::new(spec));
        self
    }

    /// Lets the agent compose children from briefs, within these bounds.
    #[must_use]
    pub fn envelope(self, envelope: Envelope) -> Self {
        Self { envelope: Some(envelope), ..self }
    }

    /// A deadline for each turn, from its first start. It runs on through suspension and restart.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout_ms: Some(millis(timeout)), ..self }
    }

    /// What becomes of a running turn in a crash.
    #[must_use]
    pub fn on_crash(self, on_crash: OnCrash) -> Self {
        Self { on_crash, ..self }
    }

    /// Tries a turn again after a [transient](crate::TurnError::transient) error.
    #[must_use]
    pub fn retry(self, retry: Retry) -> Self {
        Self { retry: Some(retry), ..self }
    }

    /// Whether what the agent says is also posted to its parent.
    #[must_use]
    pub fn replies(self, replies: Replies) -> Self {
        Self { replies, ..self }
    }

    /// The JSON Schema that the agent's output, or the result of its `finish`, must fit. Otherwise its turn fails.
    #[must_use]
    pub fn result_schema(self, schema: Value) -> Self {
        Self { result_schema: Some(schema), ..self }
    }

    /// The program and arguments that the process runner starts.
    #[must_use]
    pub fn command(self, words: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { command: words.into_iter().map(Into::into).collect(), ..self }
    }

    /// The most model calls in one turn, for the model runner and for Claude Code.
    #[must_use]
    pub fn max_steps(self, steps: u32) -> Self {
        Self { max_steps: Some(steps), ..self }
    }

    /// Lets this agent, and all below it, ask a person. Without it only a root can.
    #[must_use]
    pub fn escalate(self) -> Self {
        Self { escalate: true, ..self }
    }

    /// The folder that the agent works in. A relative path starts from where the agent would otherwise work. The path
    /// is stored as UTF-8.
    #[must_use]
    pub fn cwd(self, folder: impl AsRef<Path>) -> Self {
        Self { cwd: Some(folder.as_ref().to_string_lossy().into()), ..self }
    }

    /// Sets a variable for the agent's program. The value is stored, so write a secret as `${NAME}`: that stands for
    /// the variable of the process that runs the turn.
    #[must_use]
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), Some(value.into()));
        self
    }

    /// Keeps a variable from the agent's program.
    #[must_use]
    pub fn env_remove(mut self, name: impl Into<String>) -> Self {
        self.env.insert(name.into(), None);
        self
    }

    /// Whether the agent has a worktree, whatever its runner. [`Turn::dir`](crate::Turn::dir) says where that is.
    #[must_use]
    pub fn isolation(self, isolation: Isolation) -> Self {
        Self { isolation, ..self }
    }

    /// The coding agent that `AcpRunner` starts: `["claude"]`, `["codex"]`, `["gemini"]`, `["opencode"]`, or the words
    /// of any command that speaks the Agent Client Protocol. Such an agent [escalates](Self::escalate), and its default
    /// deadline is an hour of work.
    #[must_use]
    pub fn acp(self, words: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { acp: words.into_iter().map(Into::into).collect(), ..self }
    }

    /// A command that runs once in each new [workspace](Self::isolation) of the agent, before its runner. If the command
    /// fails, so does the turn. The files that it adds are never committed. It has the time that
    /// [making a workspace](Limits::workspace_timeout) has.
    #[must_use]
    pub fn setup(self, command: impl Into<Shell>) -> Self {
        Self { setup: Some(command.into()), ..self }
    }

    /// A command that must pass on the agent's saved work before a turn completes, whatever the runner.
    ///
    /// If the command fails, the runner is run again with the end of the output as its [input](crate::Source::Check). After
    /// the last [attempt](Self::check_attempts), the turn [fails](crate::StopReason::CheckFailed). What the command changes in
    /// the agent's workspace is undone, apart from ignored files.
    #[must_use]
    pub fn check(self, command: impl Into<Shell>) -> Self {
        Self { check: Some(command.into()), ..self }
    }

    /// How often the [check](Self::check) may run in one turn. Default: 3, and 1 for a [command](Self::command).
    #[must_use]
    pub fn check_attempts(self, attempts: u32) -> Self {
        Self { check_attempts: Some(attempts), ..self }
    }

    /// The time after which the [check](Self::check) is killed, and has failed. Default: 30 minutes. The turn's default
    /// deadline stands still while the check runs.
    #[must_use]
    pub fn check_timeout(self, timeout: Duration) -> Self {
        Self { check_timeout_ms: Some(millis(timeout)), ..self }
    }

    /// Confines the agent's programs, its set-up, its check and its MCP servers, and those of all agents below it. A
    /// descendant's own policy can only narrow this one. If the sandbox cannot start, no program does.
    #[must_use]
    pub fn sandbox(self, policy: Sandbox) -> Self {
        Self { sandbox: Some(policy), ..self }
    }

    /// The name of the type.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the agent is for.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// See [`instructions`](Self::instructions).
    pub fn get_instructions(&self) -> &str {
        &self.instructions
    }

    /// See [`model`](Self::model).
    pub fn get_model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    /// The tools that the spec asks for. [`Turn::access`](crate::Turn::access) has those that an agent got.
    pub fn get_tools(&self) -> &Tools {
        &self.tools
    }

    /// Whether its tools, its `allow` or its `ask` name this tool, other than by `*`.
    pub fn names_tool(&self, tool: &str) -> bool {
        self.tools.names(tool) || self.permissions.names(tool)
    }

    /// See [`permissions`](Self::permissions).
    pub fn get_permissions(&self) -> &Permissions {
        &self.permissions
    }

    /// See [`effort`](Self::effort).
    pub fn get_effort(&self) -> Option<&str> {
        self.effort.as_deref()
    }

    /// See [`command`](Self::command). Empty if there is none.
    pub fn get_command(&self) -> &[String] {
        &self.command
    }

    /// See [`max_steps`](Self::max_steps).
    pub fn get_max_steps(&self) -> Option<u32> {
        self.max_steps
    }

    /// See [`result_schema`](Self::result_schema).
    pub fn get_result_schema(&self) -> Option<&Value> {
        self.result_schema.as_ref()
    }

    /// The types added by [`member`](Self::member).
    pub fn roster(&self) -> impl Iterator<Item = &AgentSpec> {
        self.roster.iter().map(|member| &**member)
    }

    /// See [`acp`](Self::acp). Empty if there is none.
    pub fn get_acp(&self) -> &[String] {
        &self.acp
    }

    /// See [`env`](Self::env). A variable that is [kept from the program](Self::env_remove) has no value.
    pub fn get_env(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.env.iter().map(|(name, value)| (name.as_str(), value.as_deref()))
    }

    /// See [`isolation`](Self::isolation).
    pub fn get_isolation(&self) -> Isolation {
        self.isolation
    }

    /// See [`setup`](Self::setup).
    pub fn get_setup(&self) -> Option<&Shell> {
        self.setup.as_ref()
    }

    /// See [`check`](Self::check).
    pub fn get_check(&self) -> Option<&Shell> {
        self.check.as_ref()
    }

    /// See [`check_attempts`](Self::check_attempts).
    pub fn get_check_attempts(&self) -> u32 {
        let default = if self.command.is_empty() { DEFAULT_CHECK_ATTEMPTS } else { 1 };
        self.check_attempts.unwrap_or(default)
    }

    /// See [`check_timeout`](Self::check_timeout).
    pub fn get_check_timeout(&self) -> Duration {
        self.check_timeout_ms.map_or(DEFAULT_CHECK_TIMEOUT, Duration::from_millis)
    }

    /// See [`sandbox`](Self::sandbox). [`Turn::sandbox`](crate::Turn::sandbox) has the policy that an agent got.
    pub fn get_sandbox(&self) -> Option<&Sandbox> {
        self.sandbox.as_ref()
    }

    /// Applies `change` to this spec, and to every one in its roster, at any depth.
    #[must_use]
    pub fn map_all(self, change: impl Fn(Self) -> Self) -> Self {
        self.map_with(&change)
    }

    fn map_with(mut self, change: &dyn Fn(Self) -> Self) -> Self {
        for member in std::mem::take(&mut self.roster) {
            let changed = Arc::unwrap_or_clone(member).map_with(change);
            self.roster.push(Arc::new(changed));
        }
        change(self)
    }

    pub(crate) fn escalates(&self) -> bool {
        self.escalate || !self.acp.is_empty()
    }

    /// Whether a runner that is stopped still has output or files to hand in.
    pub(crate) fn leaves_work(&self) -> bool {
        !self.command.is_empty() || !self.acp.is_empty() || self.isolation == Isolation::Worktree
    }

    pub(super) fn to_json(&self) -> Value {
        // Every map in a spec has string keys, so this cannot fail.
        serde_json::to_value(self).unwrap_or_default()
    }
}
