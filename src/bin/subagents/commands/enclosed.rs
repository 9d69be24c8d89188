//! `run` and `mcp` inside an agent's program, where they act as that agent.

use subagents::Enclosing;
use tokio::io::AsyncWriteExt;

use crate::{
    Failure, Verdict,
    args::{Options, Run},
    terminal::outcome,
};

pub async fn run(options: &Options, agent: &Enclosing, mut run: Run) -> Verdict {
    if run.work.via.is_some() || run.work.worktree || run.retry || run.detach || run.max_running.is_some() {
        return Err(
            "inside an agent, its roster and limits hold; leave out --via, --worktree, --retry, --detach and --max-running"
                .into(),
        );
    }
    run.read_list()?;
    let outcome = agent.run(run.inputs.iter().map(|input| run.spawn_for(input))).await?;
    outcome::print(options, &outcome, outcome::Source { name: "this agent's", journal: None }, None).await
}

pub async fn mcp(agent: &Enclosing) -> Result<(), Failure> {
    let (mut from_agent, mut to_agent) = tokio::io::split(agent.connect_mcp().await?);
    let mut input = tokio::io::stdin();
    tokio::spawn(async move {
        let _ = tokio::io::copy(&mut input, &mut to_agent).await;
        to_agent.shutdown().await
    });
    tokio::io::copy(&mut from_agent, &mut tokio::io::stdout()).await?;
    Ok(())
}
