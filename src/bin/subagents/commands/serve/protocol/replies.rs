//! The results of the client's calls.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use subagents::{AgentId, AgentType, Keyed, OpenAsk, Source, Usage, Workspace};

use super::{
    errors::Fault,
    values::{Handle, Id},
};

/// Reads any child's output as the text that it is.
pub const ANY_AGENT: AgentType<String, String> = AgentType::new("");

/// A method's `gives` names one of these variants.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Reply {
    #[schemars(title = "Nothing")]
    Nothing,
    #[schemars(title = "Json")]
    Json(Value),
    #[schemars(title = "Started")]
    Started {
        protocol: u32,
        /// The engine's release.
        version: &'static str,
        /// The most bytes of one line that the engine reads.
        max_message_bytes: usize,
    },
    #[schemars(title = "Opened")]
    Opened { handle: Handle, id: Id },
    #[schemars(title = "Held")]
    Held { handle: Handle },
    #[schemars(title = "Spawned")]
    Spawned { handle: Handle, ids: Vec<Id> },
    /// A feed's item, or `null` once the feed has ended.
    #[schemars(title = "Item")]
    Item(Option<Box<Reply>>),
    #[schemars(title = "Ids")]
    Ids(Vec<Id>),
    /// The agent's status after the call.
    #[schemars(title = "Status")]
    Status(#[schemars(with = "String")] subagents::Status),
    #[schemars(title = "Child")]
    Child(Box<Child>),
    #[schemars(title = "Children")]
    Children(Vec<Child>),
    #[schemars(title = "Output")]
    Output(Output),
    #[schemars(title = "Outputs")]
    Outputs(Vec<Output>),
    /// A member of a group, with its output or with why it has none.
    #[schemars(title = "Ended")]
    Ended { key: String, id: Id, output: Option<String>, error: Option<Fault> },
    #[schemars(title = "Outcome")]
    Outcome(Box<Outcome>),
    #[schemars(title = "Ask")]
    Ask(Box<Ask>),
    #[schemars(title = "Asks")]
    Asks(Vec<Ask>),
    #[schemars(title = "Message")]
    Message(Message),
    #[schemars(title = "Messages")]
    Messages(Vec<Message>),
    #[schemars(title = "Woken")]
    Woken(Woken),
    #[schemars(title = "Approval")]
    Approval(Approval),
}

impl Reply {
    pub fn ids(ids: impl IntoIterator<Item = AgentId>) -> Self {
        Self::Ids(ids.into_iter().map(Id).collect())
    }

    pub fn child(child: subagents::Child) -> Self {
        Self::Child(Box::new(Child::from(&child)))
    }

    pub fn outcome(outcome: &subagents::Outcome) -> Self {
        Self::Outcome(Box::new(Outcome {
            summary: outcome.summary(),
            completed: children(outcome.completed()),
            failed: children(outcome.failed()),
            timed_out: children(outcome.timed_out()),
            cancelled: children(outcome.cancelled()),
            detached: children(outcome.detached()),
            incomplete: children(outcome.incomplete()),
        }))
    }

    pub fn outputs(outputs: Vec<Keyed<String>>) -> Self {
        let output = |keyed: Keyed<String>| Output { key: Some(keyed.key), id: Id(keyed.id), output: keyed.value };
        Self::Outputs(outputs.into_iter().map(output).collect())
    }

    /// For a value whose JSON is that of the command line's `--json`.
    pub fn json(value: impl Serialize) -> Self {
        Self::Json(serde_json::to_value(value).unwrap_or_default())
    }
}

pub fn children(children: &[subagents::Child]) -> Vec<Child> {
    children.iter().map(Child::from).collect()
}

/// What a child that completed has given.
#[derive(Serialize, JsonSchema)]
pub struct Output {
    pub key: Option<String>,
    pub id: Id,
    pub output: String,
}

/// An agent, with its last ending. The fields are those of the command line's JSON.
#[derive(Serialize, JsonSchema)]
pub struct Child {
    id: Id,
    agent: String,
    name: Option<String>,
    key: Option<String>,
    #[schemars(with = "String")]
    status: subagents::Status,
    #[schemars(with = "Option<String>")]
    reason: Option<subagents::QueueReason>,
    #[schemars(with = "Option<String>")]
    outcome: Option<subagents::Status>,
    #[schemars(with = "Option<String>")]
    stop_reason: Option<subagents::StopReason>,
    output: Option<String>,
    error: Option<String>,
    /// How many unread messages were discarded with the last turn.
    discarded: usize,
    #[schemars(with = "serde_json::Map<String, Value>")]
    usage: Usage,
    #[schemars(with = "Option<serde_json::Map<String, Value>>")]
    workspace: Option<Workspace>,
}

impl From<&subagents::Child> for Child {
    fn from(child: &subagents::Child) -> Self {
        Self {
            id: Id(child.id()),
            agent: child.agent().into(),
            name: child.name().map(String::from),
            key: child.key().map(String::from),
            status: child.status(),
            reason: child.reason(),
            outcome: child.ending().map(subagents::Ending::outcome),
            stop_reason: child.stop_reason(),
            output: ANY_AGENT.output(child).ok().or_else(|| child.output().map(String::from)),
            error: child.error().map(String::from),
            discarded: child.ending().map_or(0, subagents::Ending::discarded),
            usage: child.usage(),
            workspace: child.workspace().cloned(),
        }
    }
}

/// Some children, by what became of them.
#[derive(Serialize, JsonSchema)]
pub struct Outcome {
    /// The counts and what to do next, in words.
    summary: String,
    completed: Vec<Child>,
    failed: Vec<Child>,
    timed_out: Vec<Child>,
    cancelled: Vec<Child>,
    detached: Vec<Child>,
    /// The children that are queued or running.
    incomplete: Vec<Child>,
}

/// A question that waits for a person.
#[derive(Serialize, JsonSchema)]
pub struct Ask {
    id: u64,
    agent: Id,
    prompt: String,
    schema: Value,
    name: Option<String>,
    subject: Option<Value>,
    /// The rules that the answer `always` would add.
    rules: Vec<String>,
    /// When the ask runs out of time, in milliseconds since the Unix epoch.
    until: Option<u64>,
}

impl From<OpenAsk> for Ask {
    fn from(open: OpenAsk) -> Self {
        Self {
            id: open.id.get(),
            agent: Id(open.agent),
            prompt: open.ask.prompt().into(),
            schema: open.ask.schema().clone(),
            name: open.ask.name().map(String::from),
            subject: open.ask.subject().cloned(),
            rules: open.ask.rules().to_vec(),
            until: open.until.map(subagents::Timestamp::as_millis),
        }
    }
}

/// One item of an inbox.
#[derive(Serialize, JsonSchema)]
pub struct Message {
    id: u64,
    /// `parent`, `person`, `child`, `ending` for the notice that a child has ended, or `other`.
    source: &'static str,
    /// The child that it is from, or about.
    child: Option<Id>,
    text: String,
}

impl From<subagents::Message> for Message {
    fn from(message: subagents::Message) -> Self {
        let (source, child) = match message.source() {
            Source::Task | Source::Parent => ("parent", None),
            Source::Person => ("person", None),
            Source::Child(child) => ("child", Some(Id(child))),
            Source::Ending(child) => ("ending", Some(Id(child))),
            _ => ("other", None),
        };
        Self { id: message.id(), source, child, text: message.text().into() }
    }
}

/// What ended a wait.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "by", rename_all = "snake_case")]
pub enum Woken {
    Time,
    Answer { value: Value },
    Signal { name: String, value: Value },
    Message { message: Message },
}

impl From<subagents::Woken> for Woken {
    fn from(woken: subagents::Woken) -> Self {
        match woken {
            subagents::Woken::Time => Self::Time,
            subagents::Woken::Answer { value, .. } => Self::Answer { value },
            subagents::Woken::Signal { name, value } => Self::Signal { name, value },
            subagents::Woken::Message(message) => Self::Message { message: message.into() },
        }
    }
}

/// What came of an approval.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "answer", rename_all = "snake_case")]
pub enum Approval {
    Yes,
    No { why: Option<String> },
    Expired,
    Message { message: Message },
}

impl From<subagents::Approval> for Approval {
    fn from(approval: subagents::Approval) -> Self {
        match approval {
            subagents::Approval::Yes => Self::Yes,
            subagents::Approval::No(why) => Self::No { why },
            subagents::Approval::Expired => Self::Expired,
            subagents::Approval::Message(message) => Self::Message { message: message.into() },
        }
    }
}
