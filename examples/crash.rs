//! A crash and a resume. The program runs itself twice on one store, and the first run dies in mid fan-out.
//!
//!     cargo run --example crash

use std::{env, error::Error, process};

use subagents::{AgentSpec, Limits, OnCrash, Runtime, Spawn, SqliteStore, Turn, TurnResult, Wait};

async fn work(turn: Turn) -> TurnResult {
    // Notes outlive the process, so a later attempt knows which steps are done.
    for step in turn.notes::<usize>().await?.len()..2 {
        println!("  {}: step {step}, attempt {}", turn.input(), turn.attempt());
        turn.note(&step).await?;
        if turn.input() == "b" && turn.attempt() == 1 {
            println!("  the process dies");
            process::exit(1);
        }
    }
    Ok(turn.input().to_uppercase())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let Some(path) = env::args_os().nth(1) else { return run_twice() };
    let spec = AgentSpec::new("worker", "Does a job in two steps").on_crash(OnCrash::Resume);
    let builder = Runtime::builder().store(SqliteStore::open(path)?).limits(Limits::new().max_running(1));
    let runtime = builder.agent(spec, work).start().await?;

    // The second run makes the same calls. They recover the root, and the keys find the same children.
    let session = runtime.session("demo").await?;
    session.spawn_all(["a", "b", "c"].map(|job| Spawn::new("worker", job).key(job))).await?;
    println!("  {}", session.wait_outcome(Wait::all()).await?.summary());
    Ok(runtime.shutdown().await?)
}

fn run_twice() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    for run in ["first", "second"] {
        println!("{run} run:");
        process::Command::new(env::current_exe()?).arg(folder.path().join("agents.db")).status()?;
    }
    Ok(())
}
