//! The arguments of each tool. Their doc comments are what a model reads in the schemas.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize, JsonSchema)]
pub(super) struct SpawnAgent {
    /// The type of agent to start.
    pub agent: String,
    /// What it must do. It sees none of your conversation, so include all that it needs.
    pub task: String,
    /// A short label, to tell it from your other agents.
    pub name: Option<String>,
    /// Stops the agent if one turn takes longer than this many milliseconds. Usually left out.
    pub timeout_ms: Option<u64>,
    /// Any text. Repeating a call with the same key gives the first agent again, and starts no other.
    pub key: Option<String>,
    /// The ids or names of your agents that must complete first. It then starts from their work.
    pub after: Option<Vec<String>>,
    /// The git branch, tag or commit that it starts from. Usually left out, for the HEAD.
    pub base: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct SendInput {
    /// The id that spawn_agent gave.
    pub id: String,
    /// The message.
    pub input: String,
    /// Any text. Repeating a call with the same key sends nothing more.
    pub key: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct WaitAgent {
    /// The agents to wait for. Leave it out for all of yours.
    pub ids: Option<Vec<String>>,
    /// "all" (the default) waits for every one, "any" for the next to end, and a number such as "2" for that many.
    pub mode: Option<String>,
    /// The longest wait, in milliseconds: 30000 unless set, and at most 600000. 0 only looks.
    pub timeout_ms: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Id {
    /// The id of one of your agents.
    pub id: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ListAgents {
    /// How many agents to skip, if an earlier list was cut.
    pub offset: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ReadOutput {
    /// The id of one of your agents.
    pub id: String,
    /// The byte at which to go on: the `next_offset` of the last result. 0 unless set.
    pub offset: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct SpawnChild {
    /// The type of agent to start.
    pub agent_name: String,
    /// Its task. It sees none of your conversation, so include all that it needs.
    pub input: String,
    /// A short label, to tell it from your other children.
    pub name: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct SendMessage {
    /// The id of one of your children, or "parent".
    pub agent_id: String,
    /// The message.
    pub input: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ChildStatus {
    /// The id of one of your children.
    pub agent_id: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Finish {
    /// Your final result, as any JSON value.
    pub result: Value,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Converse {
    /// Your first message. The agent sees none of your conversation, so include all that it needs.
    pub message: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct SendMessageToAgent {
    /// The id that starting the conversation gave.
    #[serde(rename = "subagentConversationId")]
    pub id: String,
    /// The message.
    pub message: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Delegate {
    /// Which subagent to use.
    pub subagent: String,
    /// What it must do. It sees none of your conversation, so include all that it needs.
    pub task: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct SpawnSubagent {
    /// Why the subagent exists: its role. At least 20 characters.
    pub purpose: String,
    /// What it must do, with all that it needs to know. At least 40 characters.
    pub task: String,
    /// What it must hand back, and in what form. At least 15 characters.
    pub deliverable: String,
    /// A short label.
    pub name: Option<String>,
    /// The tools that it needs. Leave it out for all that it may have.
    pub tools: Option<Vec<String>>,
    /// Its model. Usually left out.
    pub model: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct CheckSubagent {
    /// The id that spawn_subagent gave.
    pub id: String,
    /// How many milliseconds to wait for it to end, at most 600000. 0 unless set.
    pub timeout_ms: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct MessageSubagent {
    /// The id that spawn_subagent gave.
    pub id: String,
    /// The message.
    pub message: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct FindAgentTypes {
    /// A few words on the work, such as "rust review".
    pub words: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ReadDiff {
    /// The id of one of your agents.
    pub id: String,
    /// The byte at which to go on: the `next_offset` of the last result. 0 unless set.
    pub offset: Option<usize>,
}

#[cfg(all(feature = "backlog", feature = "mcp"))]
#[derive(Deserialize, JsonSchema)]
pub(super) struct MergeAgents {
    /// The agents whose work to merge. Leave it out for all that are not closed.
    pub ids: Option<Vec<String>>,
    /// The local branch to merge into. Usually left out, for the one that they were started on.
    pub into: Option<String>,
    /// The longest wait, in milliseconds: 30000 unless set, and at most 600000.
    pub timeout_ms: Option<u64>,
}
