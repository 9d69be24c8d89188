//! The server, and how it answers each request.

use std::{sync::Arc, time::Duration};

use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CustomRequest, CustomResult, ErrorCode, Implementation,
        InitializeResult, ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, Tool,
        ToolAnnotations,
    },
    service::{RequestContext, ServerInitializeError},
};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};

use super::{elicitation, input};
use crate::{
    Error, Result, Session, summarize,
    tools::{call::ToolCall, catalog::ToolAction, tool::no_such_tool, toolbox::Toolbox},
};

const PROGRESS_EVERY: Duration = Duration::from_millis(500);

/// Serves the `manager` set over this process's stdin and stdout, until stdin ends. Nothing else may write to stdout.
///
/// A wait sends progress if the client asked for it, and a cancelled wait changes no child. Dropping the future
/// stops the server, and no child.
///
/// # Errors
/// The client did not speak MCP.
pub async fn serve_mcp(session: &Session) -> Result<()> {
    McpServer::new(session).serve(tokio::io::stdin(), tokio::io::stdout()).await
}

/// The server behind [`serve_mcp`], for when its defaults do not fit.
#[derive(Debug)]
#[must_use]
pub struct McpServer(ToolHandler);

impl McpServer {
    /// A server of the `manager` set, which acts through `session`.
    pub fn new(session: &Session) -> Self {
        Self(ToolHandler { tools: Toolbox::for_mcp_host(session), outlives_host: false })
    }

    /// Tells the model that its agents work on when it has gone. It is up to you to keep the Runtime running.
    pub fn outlives_host(self) -> Self {
        Self(ToolHandler { outlives_host: true, ..self.0 })
    }

    /// Also offers `merge_agents`, if any type has a workspace. The Runtime needs the merge queue's
    /// [runners](crate::backlog::Backlog::register).
    #[cfg(feature = "backlog")]
    pub fn merges(self) -> Self {
        Self(ToolHandler { tools: self.0.tools.with_merging(), ..self.0 })
    }

    /// How the commands start that the model passes on to its user, such as `subagents --store team.db`.
    pub fn program(self, program: impl Into<String>) -> Self {
        if let Some(host) = &self.0.tools.executor.host {
            host.lock().program = Some(program.into());
        }
        self
    }

    /// Serves one connection, until `input` ends.
    ///
    /// # Errors
    /// The client did not speak MCP.
    pub async fn serve(
        self,
        input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Result<()> {
        let (mended_input, pump) = input::mended(input);
        let serve = async {
            match self.0.serve((mended_input, output)).await {
                Ok(service) => {
                    service.waiting().await.map_err(|_| Error::Stopped)?;
                    Ok(())
                }
                Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
                Err(error) => Err(Error::setup(format!("the MCP client's greeting failed: {error}"))),
            }
        };
        tokio::select! {
            served = serve => served,
            never = pump => match never {},
        }
    }
}

#[derive(Debug)]
struct ToolHandler {
    tools: Toolbox,
    outlives_host: bool,
}

/// A child may do anything, so a tool that starts a child counts as destructive.
fn annotations(action: &ToolAction) -> ToolAnnotations {
    let hints = ToolAnnotations::new();
    match action {
        ToolAction::SpawnAgent | ToolAction::SendInput => hints.read_only(false).destructive(true).open_world(true),
        #[cfg(feature = "backlog")]
        ToolAction::MergeAgents => hints.read_only(false).destructive(true).open_world(true),
        ToolAction::CloseAgent => hints.read_only(false).destructive(true).open_world(false),
        _ => hints.read_only(true).open_world(false),
    }
}

impl ToolHandler {
    /// Sends progress until the future is dropped. A host may take a silent call for dead, and a person wants to see
    /// how far the children are.
    async fn report_progress(&self, context: &RequestContext<RoleServer>) {
        let Some(token) = context.meta.get_progress_token() else { return std::future::pending().await };
        for beat in 1..u32::MAX {
            tokio::time::sleep(PROGRESS_EVERY).await;
            let children = self.tools.executor.session.lean().list().await.unwrap_or_default();
            let tally = summarize(children).tally();
            // Progress must rise each time, so it is the seconds spent, and the counts are its message.
            let progress = ProgressNotificationParam::new(token.clone(), (PROGRESS_EVERY * beat).as_secs_f64());
            let _ = context.peer.notify_progress(progress.with_message(tally)).await;
        }
    }
}

impl ServerHandler for ToolHandler {
    fn get_info(&self) -> InitializeResult {
        let fate = if self.outlives_host {
            "They work on if this session ends"
        } else {
            "One that is still at work when this session ends is cut off"
        };
        InitializeResult::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("subagents", env!("CARGO_PKG_VERSION")))
            .with_instructions(format!(
                "Runs agents in the background. Start them with spawn_agent, and collect their results with \
                 wait_agent. {fate}. Results are kept: list_agents finds them again, with those of other sessions."
            ))
    }

    async fn list_tools(
        &self,
        _page: Option<PaginatedRequestParams>,
        _context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let mut tools = Vec::new();
        for tool in self.tools.list() {
            if let Some(entry) = self.tools.entry(&tool.name)
                && let Value::Object(schema) = tool.parameters
            {
                let hints = annotations(&entry.action);
                tools.push(Tool::new(tool.name, tool.description, Arc::new(schema)).annotate(hints));
            }
        }
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if !self.tools.contains(&request.name) {
            return Err(ErrorData::invalid_params(no_such_tool(&request.name, &self.tools.list()).to_string(), None));
        }
        let call = async {
            if let Some(state) = &request.request_state {
                let answers = request.input_responses.unwrap_or_default();
                return elicitation::take_answers(&self.tools, state, answers).await;
            }
            let result = self.tools.call(ToolCall::new(request.name, request.arguments.unwrap_or_default())).await;
            elicitation::put_fresh_asks(&self.tools, result, &context).await
        };
        let cancelled = || Err(ErrorData::internal_error("the call was cancelled", None));
        tokio::select! {
            biased;
            response = call => response,
            () = context.ct.cancelled() => cancelled(),
            () = self.report_progress(&context) => cancelled(),
        }
    }

    async fn on_custom_request(
        &self,
        request: CustomRequest,
        _context: RequestContext<RoleServer>,
    ) -> Result<CustomResult, ErrorData> {
        Err(match request.params.as_ref().and_then(|params| params[input::UNREADABLE].as_str()) {
            Some(why) => ErrorData::invalid_params(format!("the request cannot be read: {why}"), None),
            None => ErrorData::new(ErrorCode::METHOD_NOT_FOUND, request.method, None),
        })
    }
}
