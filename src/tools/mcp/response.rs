//! A tool's result in the form of MCP.

use rmcp::model::{CallToolResponse, CallToolResult};

use crate::tools::call::ToolResult;

/// The response to a call that needs no more input from the person.
pub(super) fn complete(result: ToolResult) -> CallToolResponse {
    if result.is_error() {
        CallToolResult::structured_error(result.value).into()
    } else {
        CallToolResult::structured(result.value).into()
    }
}
