//! `mcp` inside an agent's program, where it serves that agent's own tools.

use subagents::Enclosing;
use tokio::io::AsyncWriteExt;

use crate::Failure;

pub async fn to_enclosing_agent(agent: &Enclosing) -> Result<(), Failure> {
    let (mut from_agent, mut to_agent) = tokio::io::split(agent.connect_mcp().await?);
    let mut input = tokio::io::stdin();
    tokio::spawn(async move {
        let _ = tokio::io::copy(&mut input, &mut to_agent).await;
        to_agent.shutdown().await
    });
    tokio::io::copy(&mut from_agent, &mut tokio::io::stdout()).await?;
    Ok(())
}
