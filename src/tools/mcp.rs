//! The `manager` set as an MCP server.

use std::{sync::Arc, time::Duration};

use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, InitializeResult, ListToolsResult,
        PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, Tool,
    },
    service::{RequestContext, ServerInitializeError},
};
use tokio::io::{AsyncRead, AsyncWrite};

use super::{ToolCall, Toolbox};
use crate::{Error, Result, Session, ToolSet, summarize};

const PROGRESS_EVERY: Duration = Duration::from_millis(500);

/// Serves the `manager` set over this process's stdin and stdout, until stdin ends. Nothing else may write to stdout.
///
/// A wait sends progress if the client asked for it, and a cancelled wait changes no child. Dropping the future
/// stops the server, and no child.
///
/// # Errors
/// The client did not speak MCP.
pub async fn serve_mcp(session: &Session) -> Result<()> {
    serve_mcp_on(session, tokio::io::stdin(), tokio::io::stdout()).await
}

/// Like [`serve_mcp`], over any connection.
///
/// # Errors
/// The client did not speak MCP.
pub async fn serve_mcp_on(
    session: &Session,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
) -> Result<()> {
    match Server(Toolbox::new(session, [ToolSet::Manager])).serve((input, output)).await {
        Ok(service) => service.waiting().await.map(drop).map_err(|_| Error::Stopped),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(Error::setup(format!("the MCP client's greeting failed: {error}"))),
    }
}

struct Server(Toolbox);

impl Server {
    /// Never ends. A host may take a silent call for dead, and a person wants to see how far it is.
    async fn report_progress(&self, context: &RequestContext<RoleServer>) {
        let Some(token) = context.meta.get_progress_token() else { return std::future::pending().await };
        for beat in 1..u32::MAX {
            tokio::time::sleep(PROGRESS_EVERY).await;
            let tally = summarize(self.0.session.list().await.unwrap_or_default()).tally();
            // Progress must rise each time, so it is the seconds spent, and the counts are its message.
            let progress = ProgressNotificationParam::new(token.clone(), (PROGRESS_EVERY * beat).as_secs_f64());
            let _ = context.peer.notify_progress(progress.with_message(tally)).await;
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> InitializeResult {
        InitializeResult::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("subagents", env!("CARGO_PKG_VERSION")))
            .with_instructions(
                "Runs agents in the background. Start them with spawn_agent, and collect their results with \
                 wait_agent. They and their results outlast a restart of this server: list_agents finds them again.",
            )
    }

    async fn list_tools(
        &self,
        _page: Option<PaginatedRequestParams>,
        _context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.0.list().into_iter().map(|tool| {
            Tool::new(tool.name, tool.description, Arc::new(tool.parameters.as_object().cloned().unwrap_or_default()))
        });
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let cancelled = || ErrorData::internal_error("the call was cancelled", None);
        let result = tokio::select! {
            biased;
            result = self.0.call(ToolCall::new(request.name, request.arguments.unwrap_or_default())) => result,
            () = context.ct.cancelled() => return Err(cancelled()),
            () = self.report_progress(&context) => return Err(cancelled()),
        };
        let wrap = if result.is_error { CallToolResult::structured_error } else { CallToolResult::structured };
        Ok(wrap(result.value).into())
    }
}
