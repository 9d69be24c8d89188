//! The tools through which a model runs children, tied to no model client.
//!
//! Give the model [`Toolbox::list`], and pass the calls that it makes to [`Toolbox::dispatch`].
//!
//! ```
//! # use subagents::{*, tools::*};
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
//! # let echo = async |turn: Turn| Ok(turn.input().to_owned());
//! # let spec = AgentSpec::new("echo", "Gives its input back unchanged");
//! # let runtime = Runtime::builder().store(MemoryStore::new()).agent(spec, echo).start().await?;
//! # let session = runtime.session("demo").await?;
//! let tools = Toolbox::new(&session, [ToolSet::Roster]);
//! assert_eq!(tools.list()[0].name, "delegate");
//! let results = tools.dispatch([ToolCall::new("delegate", r#"{"subagent": "echo", "task": "hello"}"#)]).await;
//! assert_eq!(results[0].value()["output"], "hello");
//! # Ok(()) }
//! ```

mod arguments;
mod catalog;
mod fit;
mod lenient;
#[cfg(feature = "mcp")]
mod mcp;
mod verbs;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};

use self::catalog::{Action, Entry};
#[cfg(feature = "mcp")]
pub use self::mcp::{McpServer, serve_mcp};
use crate::{
    Error, Limit, OpenAsk, Permission, Result, Session, ToolSet, Turn,
    text::{head, listing, quote},
};

/// A tool as a model is told of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Tool {
    /// Its name.
    pub name: String,
    /// What it does and when to use it.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

impl Tool {
    /// One of your own tools, whose arguments have this JSON Schema.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self { name: name.into(), description: description.into(), parameters }
    }

    /// The tool that a model means: the one of this name, or the only one that differs in case and separators alone.
    ///
    /// # Errors
    /// [`Error::Invalid`], which lists the names for the model.
    pub fn find<'a>(tools: &'a [Self], name: &str) -> Result<&'a Self> {
        lenient::pick(name, tools, |tool| &tool.name).ok_or_else(|| no_such_tool(name, tools))
    }

    /// A model's arguments, an object or the text of one, mended where they have only one meaning.
    ///
    /// # Errors
    /// They do not fit the tool's schema.
    pub fn read_arguments(&self, arguments: Value) -> Result<Value> {
        let arguments = lenient::conform(arguments, &self.parameters)?;
        crate::json::check_schema(&self.parameters, &arguments).map(|()| arguments)
    }
}

/// One call that a model made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolCall {
    name: String,
    arguments: Value,
    id: Option<String>,
    is_approved: bool,
}

impl ToolCall {
    /// A call of the tool `name`. The arguments are a JSON object, or the text of one.
    pub fn new(name: impl Into<String>, arguments: impl Into<Value>) -> Self {
        Self { name: name.into(), arguments: arguments.into(), id: None, is_approved: false }
    }

    /// Makes the call safe to replay: with the turn, its id is the key of what it spawns or sends.
    /// Leave it out if your model repeats ids.
    #[must_use]
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Says that a person allowed this call of a tool whose permission is `ask`.
    #[must_use]
    pub fn approved(self) -> Self {
        Self { is_approved: true, ..self }
    }
}

/// What a call came to. It displays as the text for the model, which is within the limit on a tool result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolResult {
    value: Value,
    is_error: bool,
}

impl ToolResult {
    /// The result, or `{"error": …}` with how to correct the call.
    pub fn value(&self) -> &Value {
        &self.value
    }

    /// Whether the call failed.
    pub fn is_error(&self) -> bool {
        self.is_error
    }

    /// An error for the model, cut to `room` bytes.
    pub fn error(message: &str, room: usize) -> Self {
        let fitted = fit::largest(message.len().min(room), room, |bytes| json!({"error": head(message, bytes)}));
        Self { value: fitted, is_error: true }
    }
}

impl std::fmt::Display for ToolResult {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.value.fmt(f)
    }
}

/// The tools of one agent.
#[derive(Clone, Debug)]
pub struct Toolbox {
    session: Session,
    entries: Arc<[Entry]>,
    /// Whether some text has been cut, after which every set needs `read_output`.
    has_cut: Arc<AtomicBool>,
    /// Set if it is served to an MCP host.
    host: Option<Arc<Mutex<Announced>>>,
}

/// The asks that a host's waits have shown.
#[derive(Debug, Default)]
struct Announced {
    /// How the command that answers them starts, if not with `subagents`.
    program: Option<String>,
    latest_ask: u64,
    /// Those that have not been put to the person.
    fresh: Vec<OpenAsk>,
}

impl Announced {
    /// `open` is oldest first.
    fn announce(&mut self, open: &[OpenAsk]) {
        for ask in open {
            if ask.id.0 > self.latest_ask {
                self.latest_ask = ask.id.0;
                self.fresh.push(ask.clone());
            }
        }
    }
}

impl Toolbox {
    /// These sets, acting through `session`. Tools that its agent cannot use are left out.
    pub fn new(session: &Session, sets: impl IntoIterator<Item = ToolSet>) -> Self {
        let entries = catalog::entries(session, &sets.into_iter().collect());
        Self { session: session.clone(), entries: entries.into(), has_cut: Arc::default(), host: None }
    }

    /// The sets that the turn's spec picks.
    pub fn for_turn(turn: &Turn) -> Self {
        Self::new(turn.session(), turn.spec().toolsets.iter().copied())
    }

    /// The tools to offer. Ask before each model call: `read_output` joins any set once a result has been cut.
    pub fn list(&self) -> Vec<Tool> {
        let shown = self.entries.iter().filter(|entry| !entry.is_spare || self.has_cut.load(Relaxed));
        shown.map(|entry| entry.tool.clone()).collect()
    }

    /// Whether a call of this name is for this toolbox, and not for one of your own tools.
    pub fn contains(&self, name: &str) -> bool {
        self.entry(name).is_some()
    }

    /// Runs the calls of one model response side by side, and gives their results in call order.
    ///
    /// A bad call is an error result, never a failure of the batch. If the future is dropped, each call has happened
    /// whole or not at all.
    pub fn dispatch(
        &self,
        calls: impl IntoIterator<Item = ToolCall>,
    ) -> impl Future<Output = Vec<ToolResult>> + Send + '_ {
        join_all(calls.into_iter().map(|call| self.call(call)).collect::<Vec<_>>())
    }

    /// Runs one call.
    pub async fn call(&self, call: ToolCall) -> ToolResult {
        self.try_call(call).await.unwrap_or_else(|error| ToolResult::error(&error.to_string(), self.max_result_bytes()))
    }

    /// Like [`call`](Self::call), but a failure that is not the model's to mend stays an error.
    ///
    /// # Errors
    /// The turn has ended, the runtime has stopped, or the store failed.
    pub async fn try_call(&self, call: ToolCall) -> Result<ToolResult> {
        let Some(entry) = self.entry(&call.name) else {
            return Ok(ToolResult::error(&no_such_tool(&call.name, &self.list()).to_string(), self.max_result_bytes()));
        };
        let name = &entry.tool.name;
        if entry.permission == Permission::Ask && !call.is_approved {
            return Ok(ToolResult::error(
                &format!("a person has to approve each call of `{name}`"),
                self.max_result_bytes(),
            ));
        }
        let key = call.id.filter(|id| !id.is_empty()).map(|id| match self.session.turn() {
            Some(turn) => format!("turn {} call {id}", turn.request.turn),
            None => format!("call {id}"),
        });
        let run = async {
            let arguments = lenient::conform(call.arguments, &entry.tool.parameters)?;
            self.run(&entry.action, arguments, key).await
        };
        let message = match run.await {
            Ok(value) => return Ok(ToolResult { value, is_error: false }),
            Err(error @ (Error::Store(_) | Error::Stopped | Error::TurnEnded)) => return Err(error),
            Err(Error::Invalid { reason }) => {
                format!("{}. A right call: {name}({})", head(&reason, self.max_result_bytes() / 2), entry.example)
            }
            Err(refusal) => refusal.to_string(),
        };
        Ok(ToolResult::error(&message, self.max_result_bytes()))
    }

    fn entry(&self, name: &str) -> Option<&Entry> {
        lenient::pick(name, &self.entries, |entry| &entry.tool.name)
    }

    /// Whether a person has to allow each call of this tool, before it is marked [`approved`](ToolCall::approved).
    pub fn needs_approval(&self, name: &str) -> bool {
        self.entry(name).is_some_and(|entry| entry.permission == Permission::Ask)
    }

    /// The most bytes that the model is shown of one result.
    pub fn max_result_bytes(&self) -> usize {
        usize::try_from(self.session.limit(Limit::MaxToolResultBytes)).unwrap_or(usize::MAX)
    }

    /// Notes that the model was shown cut text. Says whether it has a tool that reads the rest.
    pub fn offer_reader(&self) -> bool {
        self.has_cut.store(true, Relaxed);
        self.entries.iter().any(|entry| matches!(entry.action, Action::ReadOutput))
    }
}

fn no_such_tool(name: &str, tools: &[Tool]) -> Error {
    let known: Vec<&str> = tools.iter().map(|tool| &*tool.name).collect();
    Error::invalid(format!("you have no tool named {}; your tools are: {}", quote(name), listing(&known)))
}
