//! An MCP server that offers nothing. A host would report a server that just exits as broken.

use rmcp::{
    ServerHandler, ServiceExt,
    model::{ServerCapabilities, ServerConfig},
};

use crate::Failure;

struct NoTools {
    why: &'static str,
}

impl ServerHandler for NoTools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build()).with_instructions(self.why)
    }
}

pub async fn serve(why: &'static str) -> Result<(), Failure> {
    // A host that leaves without a greeting is no error.
    if let Ok(server) = (NoTools { why }).serve((tokio::io::stdin(), tokio::io::stdout())).await {
        server.waiting().await?;
    }
    Ok(())
}
