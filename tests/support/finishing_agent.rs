//! Runs an agent in a workspace that calls `finish` once with its work in the stash, and once with it back.

use subagents::{AgentSpec, Isolation, MemoryStore, Runtime, Spawn, Turn, TurnResult};

async fn edit(turn: Turn) -> TurnResult {
    for line in ["echo two > file; git stash -q", "git stash pop -q"] {
        turn.command("sh").args(["-c", line]).status()?;
        if let Err(refusal) = turn.finish(true.into()).await {
            println!("{refusal}");
        }
    }
    Ok(String::new())
}

#[tokio::main]
async fn main() -> subagents::Result<()> {
    let spec = AgentSpec::new("editor", "Edits one file, and finishes").isolation(Isolation::Worktree);
    let runtime = Runtime::builder().store(MemoryStore::new()).agent(spec, edit).start().await?;
    let child = runtime.session("test").await?.delegate(Spawn::new("editor", "")).await?;
    if let Some((ending, workspace)) = child.ending().zip(child.workspace()) {
        println!("{}: {}", ending.stop_reason(), workspace.files_changed);
    }
    runtime.shutdown().await
}
