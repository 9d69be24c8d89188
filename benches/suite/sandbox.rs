//! What the sandbox adds to the start of a turn.

use std::time::Instant;

use serde_json::{Value, json};
use subagents::{AgentSpec, MemoryStore, ProcessRunner, Runtime, Sandbox, Spawn};

use crate::{Fallible, rig::median};

/// The median time of a whole turn of a command that does nothing, with and without the sandbox. The confined agent has a
/// roster, whose port must be opened inside the sandbox first.
pub async fn turns(count: usize) -> Fallible<Value> {
    Sandbox::new().try_out().await?;
    let member = AgentSpec::new("member", "Is in the roster, and is never spawned");
    let spec = |name: &str| AgentSpec::new(name, "Does nothing").command(["true"]).member(member.clone());
    let builder = Runtime::builder().store(MemoryStore::new()).default_runner(ProcessRunner::new());
    let confined_spec = spec("confined").sandbox(Sandbox::new().host("example.com"));
    let runtime = builder.declare(spec("free")).declare(confined_spec).start().await?;
    let session = runtime.session("bench").await?;

    let mut free = Vec::new();
    let mut confined = Vec::new();
    for _ in 0..count {
        for (agent, times) in [("free", &mut free), ("confined", &mut confined)] {
            let started = Instant::now();
            let child = session.delegate(Spawn::new(agent, "")).await?;
            times.push(started.elapsed().as_secs_f64());
            if let Some(error) = child.error() {
                return Err(error.into());
            }
        }
    }
    std::fs::remove_dir_all(subagents::local_folder(session.id())?)?;
    runtime.shutdown().await?;
    Ok(json!({"free": median(free), "confined": median(confined)}))
}
