//! The tools of one agent: listing them, and turning each call into a result for the model.

use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::Value;

use super::{
    call::{ToolCall, ToolResult},
    catalog::{self, CatalogEntry, ToolAction},
    lenient,
    tool::{Tool, no_such_tool},
    verbs::Executor,
};
use crate::{Error, Permission, Result, Session, ToolSet, Turn, text::head};

/// The tools of one agent.
#[derive(Clone, Debug)]
pub struct Toolbox {
    entries: Arc<[CatalogEntry]>,
    pub(super) executor: Executor,
}

impl Toolbox {
    /// These sets, acting through `session`. Tools that its agent cannot use are left out.
    pub fn new(session: &Session, sets: impl IntoIterator<Item = ToolSet>) -> Self {
        let entries = catalog::entries(session, &sets.into_iter().collect());
        Self { entries: entries.into(), executor: Executor::new(session) }
    }

    /// The `manager` set, as an MCP host is served it.
    #[cfg(feature = "mcp")]
    pub(super) fn for_mcp_host(session: &Session) -> Self {
        Self { entries: catalog::entries_for_host(session).into(), executor: Executor::for_mcp_host(session) }
    }

    #[cfg(all(feature = "backlog", feature = "mcp"))]
    pub(super) fn with_merging(self) -> Self {
        let mut entries = self.entries.to_vec();
        entries.extend(catalog::entries_for_merging(&self.executor.session));
        Self { entries: entries.into(), ..self }
    }

    /// The sets that the turn's spec picks.
    pub fn for_turn(turn: &Turn) -> Self {
        Self::new(turn.session(), turn.spec().toolsets.iter().copied())
    }

    /// The tools to offer. Ask before each model call: `read_output` joins any set once a result has been cut.
    pub fn list(&self) -> Vec<Tool> {
        let shown = self.entries.iter().filter(|entry| !entry.is_spare || self.executor.has_cut_text());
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
        match self.try_call(call).await {
            Ok(result) => result,
            Err(error) => self.error_result(&error.to_string()),
        }
    }

    /// Like [`call`](Self::call), but a failure that is not the model's to mend stays an error.
    ///
    /// # Errors
    /// The turn has ended, the runtime has stopped, or the store failed.
    pub async fn try_call(&self, call: ToolCall) -> Result<ToolResult> {
        let Some(entry) = self.entry(&call.name) else {
            return Ok(self.error_result(&no_such_tool(&call.name, &self.list()).to_string()));
        };
        let name = &entry.tool.name;
        if entry.permission == Permission::Ask && !call.is_approved {
            return Ok(self.error_result(&format!("a person has to approve each call of `{name}`")));
        }
        let key = self.key_of_call(call.id.as_deref());
        match self.run(entry, call.arguments, key).await {
            Ok(value) => Ok(ToolResult::success(value)),
            Err(error @ (Error::Store(_) | Error::Stopped | Error::TurnEnded)) => Err(error),
            Err(Error::Invalid { reason }) => {
                let reason = head(&reason, self.max_result_bytes() / 2);
                Ok(self.error_result(&format!("{reason}. A right call: {name}({})", entry.example)))
            }
            Err(refusal) => Ok(self.error_result(&refusal.to_string())),
        }
    }

    async fn run(&self, entry: &CatalogEntry, arguments: Value, key: Option<String>) -> Result<Value> {
        let arguments = lenient::conform(arguments, &entry.tool.parameters)?;
        self.executor.run(&entry.action, arguments, key).await
    }

    /// The key under which a call spawns or sends, so that a replay of the call does nothing twice.
    fn key_of_call(&self, call_id: Option<&str>) -> Option<String> {
        let id = call_id.filter(|id| !id.is_empty())?;
        match self.executor.session.turn() {
            Some(turn) => Some(format!("turn {} call {id}", turn.request.turn)),
            None => Some(format!("call {id}")),
        }
    }

    fn error_result(&self, message: &str) -> ToolResult {
        ToolResult::error(message, self.max_result_bytes())
    }

    pub(super) fn entry(&self, name: &str) -> Option<&CatalogEntry> {
        lenient::pick(name, &self.entries, |entry| &entry.tool.name)
    }

    /// Whether a person has to allow each call of this tool, before it is marked [`approved`](ToolCall::approved).
    pub fn needs_approval(&self, name: &str) -> bool {
        self.entry(name).is_some_and(|entry| entry.permission == Permission::Ask)
    }

    /// The most bytes that the model is shown of one result.
    pub fn max_result_bytes(&self) -> usize {
        self.executor.max_result_bytes()
    }

    /// Notes that the model was shown cut text, so that [`list`](Self::list) offers `read_output` from now on. Returns
    /// whether this toolbox has that tool.
    pub fn offer_reader(&self) -> bool {
        self.executor.note_cut_text();
        self.entries.iter().any(|entry| matches!(entry.action, ToolAction::ReadOutput))
    }
}
