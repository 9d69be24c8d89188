//! Times one durable fan-out of N instant children on a SQLite file, and prints one JSON line.
//!
//!     cargo run --release --example throughput -- 10000

use std::{error::Error, time::Instant};

use subagents::{AgentSpec, Limits, Runtime, Spawn, SqliteStore, Turn, Wait};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let children: usize =
        std::env::args().nth(1).map_or(Ok(10_000), |n| n.parse()).map_err(|_| "usage: throughput N")?;
    let folder = tempfile::tempdir()?;
    let echo = async |turn: Turn| Ok(turn.input().to_owned());
    let runtime = Runtime::builder()
        .store(SqliteStore::open(folder.path().join("throughput.db"))?)
        .agent(AgentSpec::new("echo", "Gives its input back unchanged"), echo)
        .limits(Limits::new().max_running(64).max_tree_running(64).max_agents(children))
        .start()
        .await?;
    let session = runtime.session("throughput").await?;

    let started = Instant::now();
    session.spawn_all((0..children).map(|n| Spawn::new("echo", n.to_string()))).await?;
    let outcome = session.wait_outcome(Wait::all().forever()).await?;
    let seconds = started.elapsed().as_secs_f64();

    let outputs = outcome.completed().iter().map(|child| child.output().and_then(|text| text.parse().ok()));
    if !outputs.eq((0..children).map(Some)) {
        return Err(format!("wrong results: {}", outcome.summary()).into());
    }
    let rate = (children as f64 / seconds).round() as u64;
    println!("{}", serde_json::json!({"children": children, "seconds": seconds, "children_per_second": rate}));
    Ok(runtime.shutdown().await?)
}
