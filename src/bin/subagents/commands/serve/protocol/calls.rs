//! The methods that a client calls. `gives` names a method's result, and a method without that is a notification.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use subagents::Activity;

use super::values::{ClientAgent, GateLimits, GivenLimits, Handle, Id, Millis, NewChild, RequestId, RetryPolicy, Used};

/// The methods without a prefix.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Control {
    /// Opens the store, and starts running turns. It must be the first call.
    #[schemars(extend("gives" = "Started"))]
    Initialize(Box<Initialize>),
    /// Gives running turns some time to end, stops the rest, and has the engine exit.
    #[schemars(extend("gives" = "Nothing"))]
    Shutdown { drain_ms: Option<Millis> },
    /// Creates the root of this name, or recovers it, and gives a session of it.
    #[schemars(extend("gives" = "Opened"))]
    Open(Box<Open>),
    /// Waits for a feed's next item. It is made `on` whatever the feed was opened on.
    #[schemars(extend("gives" = "Item"))]
    Next { feed: Handle },
    /// Moves the clock of an engine with `--in-memory` on, through every timer on the way.
    #[schemars(extend("gives" = "Nothing"))]
    AdvanceClock { ms: Millis },
    /// Lets go of a session, a feed, a group or a permit. If a run has it, this is sent `on` that run.
    Release { handle: Handle },
    /// Gives a request up, which is still answered. It is sent `on` whatever the request was made on.
    Cancel { id: RequestId },
    /// Lets the run that it is sent `on` go on: the code has made every call that follows from what it was given.
    Yield {
        /// How many of the run's jobs and responses the client has handled.
        seen: u64,
        /// The code also waits for something other than the engine, so the run must not be parked.
        #[serde(default)]
        busy: bool,
    },
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Initialize {
    /// The version of the protocol that the client speaks.
    pub protocol: u32,
    #[serde(default)]
    pub agents: Vec<ClientAgent>,
    /// The JSON Schemas that the outputs of these agent files must fit. `null` only asks that the file exists.
    #[serde(default)]
    pub file_outputs: BTreeMap<String, Option<Value>>,
    #[serde(default)]
    pub gates: BTreeMap<String, GateLimits>,
    /// The limits of each root that the client opens.
    #[serde(default)]
    pub limits: GivenLimits,
    /// Whether to carry on every tree of the store. If not, only the roots that the client opens have their turns run here.
    #[serde(default)]
    pub recover: bool,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Open {
    pub root: String,
    /// Makes a new root an agent of this type, whose turns `session.tell` starts.
    pub agent: Option<String>,
    #[serde(default)]
    pub limits: GivenLimits,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
}

/// The methods with the prefix `session.`. They are made `on` a session, or on a job to act as its agent.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum SessionCall {
    /// Creates all of these children in one commit, or none.
    #[schemars(extend("gives" = "Ids"))]
    Spawn { children: Vec<NewChild> },
    /// Spawns a child, and waits for its output.
    #[schemars(extend("gives" = "Output"))]
    Delegate { child: NewChild },
    /// Waits until these children have ended, or all. A timeout is no error.
    #[schemars(extend("gives" = "Outcome"))]
    Wait { ids: Option<Vec<Id>>, timeout_ms: Option<Millis> },
    /// Gives all direct children, in spawn order.
    #[schemars(extend("gives" = "Children"))]
    List {},
    /// Gives one direct child.
    #[schemars(extend("gives" = "Child"))]
    Status { id: Id },
    /// Sends a message to a child or to the parent.
    #[schemars(extend("gives" = "Status"))]
    Send { to: Id, text: String, key: Option<String> },
    /// Sends a person's message to the root.
    #[schemars(extend("gives" = "Status"))]
    Tell { text: String, key: Option<String> },
    /// Sends an agent a value under a name.
    #[schemars(extend("gives" = "Nothing"))]
    Signal { to: Id, name: String, value: Value, key: Option<String> },
    /// Ends a child's work, and all work below it.
    #[schemars(extend("gives" = "Status"))]
    Cancel { id: Id },
    /// Carries on a child that did not complete, or with the session's own id every such child.
    #[schemars(extend("gives" = "Ids"))]
    Retry { id: Id },
    /// Cancels a running child, and closes any other for good.
    #[schemars(extend("gives" = "Status"))]
    Close { id: Id },
    /// Waits until the root is at rest or needs somebody, and gives the root.
    #[schemars(extend("gives" = "Child"))]
    Settled { timeout_ms: Option<Millis> },
    /// Answers an open ask.
    #[schemars(extend("gives" = "Nothing"))]
    Answer { ask: u64, answer: Answer },
    /// Opens a feed of each `Child` as it ends. The feed ends when no child is at work.
    #[schemars(extend("gives" = "Held"))]
    Endings {},
    /// Opens a feed of each `Message` of the agent's inbox.
    #[schemars(extend("gives" = "Held"))]
    Messages {},
    /// Opens a feed of each `Ask` of the tree: those that are open, and then each new one.
    #[schemars(extend("gives" = "Held"))]
    WatchAsks {},
    /// Opens a feed of all that the tree's turns emit in this engine from now on.
    #[schemars(extend("gives" = "Held"))]
    Activity {},
}

/// A person's answer.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Answer {
    /// A value that fits the ask's schema.
    Value(Value),
    /// A no, with this reason.
    Refuse(String),
    /// A yes, to this ask and to all that its rules cover.
    Always,
}

/// The methods with the prefix `turn.`. They are made `on` a job.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum TurnCall {
    /// Gives the value that is saved under this name. If there is none, the engine sends a `work` job for each try.
    #[schemars(extend("gives" = "Json"))]
    Step { name: String, retry: Option<RetryPolicy>, timeout_ms: Option<Millis> },
    /// Sends a `round` job for each round, from the last state that was saved, and gives the loop's result.
    #[schemars(extend("gives" = "Json"))]
    Repeat { name: String, state: Value },
    /// Waits for the first of several things. With only a time, it is a sleep.
    #[schemars(extend("gives" = "Woken"))]
    Wait(Box<DurableWait>),
    /// Asks a person to approve a subject.
    #[schemars(extend("gives" = "Approval"))]
    Approve {
        name: String,
        subject: Value,
        timeout_ms: Option<Millis>,
        /// Whether a message ends the wait too.
        #[serde(default)]
        or_message: bool,
    },
    /// Waits for the next signal of this name. It gives a signal or a time.
    #[schemars(extend("gives" = "Woken"))]
    Signal { name: String, schema: Value, timeout_ms: Option<Millis> },
    /// Spawns these children once, however often the turn is run.
    #[schemars(extend("gives" = "Spawned"))]
    Group { name: String, children: Vec<NewChild> },
    /// Gives every output of a group, in the order of the calls. At the first failure, the rest are cancelled.
    #[schemars(extend("gives" = "Outputs"))]
    GroupAll { group: Handle },
    /// Gives a group's first outputs, and cancels the rest.
    #[schemars(extend("gives" = "Outputs"))]
    GroupFirstOk { group: Handle, needed: usize },
    /// Waits until all of a group's children have ended.
    #[schemars(extend("gives" = "Outcome"))]
    GroupSettled { group: Handle },
    /// Opens a feed of each `Ended` member of a group.
    #[schemars(extend("gives" = "Held"))]
    GroupStream { group: Handle },
    /// Cancels the children of a group that have not ended.
    #[schemars(extend("gives" = "Nothing"))]
    GroupCancel { group: Handle },
    /// Waits for a permit of a gate. The gate of a `service` needs no definition, and can have a usage limit.
    #[schemars(extend("gives" = "Held"))]
    Enter {
        gate: String,
        #[serde(default)]
        service: bool,
    },
    /// Takes all that is in the inbox now.
    #[schemars(extend("gives" = "Messages"))]
    TakeMessages {},
    /// Fails if the tree has spent its budget.
    #[schemars(extend("gives" = "Nothing"))]
    CheckBudget {},
    /// Records something that the agent says on the way.
    #[schemars(extend("gives" = "Nothing"))]
    Say { text: String },
    /// Gives the time by the store's clock, in milliseconds since the Unix epoch.
    #[schemars(extend("gives" = "Json"))]
    Now {},
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DurableWait {
    pub name: String,
    pub timeout_ms: Option<Millis>,
    /// A moment, in milliseconds since the Unix epoch. It replaces `timeout_ms`.
    pub until: Option<u64>,
    pub question: Option<Question>,
    /// The JSON Schema of each signal that ends the wait, by the signal's name.
    #[serde(default)]
    pub signals: BTreeMap<String, Value>,
    /// Whether a message ends the wait.
    #[serde(default)]
    pub message: bool,
}

/// A question for a person, with the JSON Schema of its answer.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Question {
    pub prompt: String,
    pub schema: Value,
}

/// The notifications with the prefix `report.`. They are sent `on` a job, and take effect in order, before the job's result.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Report {
    /// Records a line of progress.
    Progress { text: String },
    /// Shows what the agent is doing: `{"text": …}`, or `{"tool": {"name": …, "state": …}}`.
    Activity {
        #[schemars(with = "Value")]
        activity: Activity,
    },
    /// Adds to what the turn has used. In a step, it is committed with the step's value.
    Usage(Used),
    /// Tells diagnostics that the code is alive.
    Heartbeat {},
    /// Has the run mask this value in all errors, progress and activity that it records.
    Secret { value: String },
    /// Tells diagnostics that the code holds up the client's other agents.
    Stall { detail: String },
    /// Has the lead be blocked, since its code does not fit what the turn has saved.
    Mismatch { why: String },
    /// Gives a service's permit back, and pauses its gate: the service has a usage limit, or had too many requests.
    Limit {
        permit: Handle,
        pause_ms: Option<Millis>,
        why: String,
        /// Whether it was "too many requests".
        #[serde(default)]
        throttled: bool,
    },
}

/// The methods with the prefix `operator.`. They reach any tree of the store, whoever owns it. An `agent` is an id, a
/// root's name, or anything else that the command line takes for an ID.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum OperatorCall {
    /// Gives the roots that have all of these labels, as `subagents tree --json` does.
    #[schemars(extend("gives" = "Json"))]
    Roots {
        #[serde(default)]
        labels: BTreeMap<String, String>,
    },
    /// Gives an agent and all below it, as `subagents tree ROOT --json` does.
    #[schemars(extend("gives" = "Json"))]
    Tree { agent: String },
    /// Gives one agent, with its output.
    #[schemars(extend("gives" = "Child"))]
    Status { agent: String },
    /// Gives the open asks of the agent's tree.
    #[schemars(extend("gives" = "Asks"))]
    Asks { agent: String },
    /// Gives what `subagents diagnostics --json` does.
    #[schemars(extend("gives" = "Json"))]
    Diagnostics { agent: String },
    /// Opens a feed of the tree's events after this number, each as `subagents events --tree --json` prints it.
    #[schemars(extend("gives" = "Held"))]
    Events {
        agent: String,
        #[serde(default)]
        after: u64,
    },
    /// Opens a feed of the tree as it is now, and again whenever it has changed.
    #[schemars(extend("gives" = "Held"))]
    WatchTree { agent: String },
    /// Sends a message to a child as if from its parent, or to a root from a person.
    #[schemars(extend("gives" = "Status"))]
    Send { agent: String, text: String, key: Option<String> },
    /// Sends an agent a value under a name.
    #[schemars(extend("gives" = "Nothing"))]
    Signal { agent: String, name: String, value: Value, key: Option<String> },
    /// Answers an open ask of the agent's tree.
    #[schemars(extend("gives" = "Nothing"))]
    Answer { agent: String, ask: u64, answer: Answer },
    /// Ends the agent's work, and all work below it.
    #[schemars(extend("gives" = "Status"))]
    Cancel { agent: String },
    /// Carries on what did not complete.
    #[schemars(extend("gives" = "Ids"))]
    Retry { agent: String },
    /// Cancels a running agent, and closes any other for good.
    #[schemars(extend("gives" = "Status"))]
    Close { agent: String },
    /// Defines a gate, or changes its limits.
    #[schemars(extend("gives" = "Nothing"))]
    SetGate { name: String, limits: GateLimits },
    /// Removes a tree that is at rest.
    #[schemars(extend("gives" = "Nothing"))]
    Delete { agent: String },
    /// Removes the trees that have been at rest for this long, and gives their roots.
    #[schemars(extend("gives" = "Ids"))]
    Prune { older_than_ms: Millis },
    /// Runs the client's code against a lead's history, and fails with `parted` if the two differ. It writes nothing.
    #[schemars(extend("gives" = "Nothing"))]
    Replay { agent: String },
}
