//! Real commands as children, beside `xargs`, and what it costs to cancel them.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};
use subagents::{Limits, Operator, ProcessRunner, Spawn, SqliteStore, Wait};

use crate::{
    Fallible,
    rig::{builder, cpu_seconds, scratch, spec},
};

pub async fn beside_xargs(runs: usize) -> Fallible<Value> {
    let (_folder, path) = scratch()?;
    let builder = builder(SqliteStore::open(path)?).agent(spec("true").command(["true"]), ProcessRunner::new());
    let session = builder.limits(Limits::new()).start().await?.session("bench").await?;
    let started = Instant::now();
    session.spawn_all((0..runs).map(|_| Spawn::new("true", ""))).await?;
    session.wait_outcome(Wait::all().forever()).await?.into_result()?;
    let ours = started.elapsed().as_secs_f64();

    let started = Instant::now();
    assert!(Command::new("sh").args(["-c", &format!("seq {runs} | xargs -n1 -P6 true")]).status()?.success());
    Ok(json!({"children_per_second": runs as f64 / ours, "share": started.elapsed().as_secs_f64() / ours}))
}

/// This process's CPU time from the cancel of a tree until the turns of all its sleeping commands have ended.
pub async fn cancelling(commands: usize) -> Fallible<Value> {
    let most_descriptors = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most_descriptors, maximum: most_descriptors })?;
    let (folder, path) = scratch()?;
    let log = folder.path().join("log");
    let store = SqliteStore::open(path)?;
    let sleeper = spec("sleeper").command(["sh", "-c", r#"log=$(cat); echo >> "$log"; sleep 1000; true"#]);
    let limits = Limits::new().max_running(commands).max_tree_running(commands);
    let runtime = builder(store.clone()).agent(sleeper, ProcessRunner::new()).limits(limits).start().await?;
    let session = runtime.session("bench").await?;
    session.spawn_all((0..commands).map(|_| Spawn::new("sleeper", log.to_string_lossy()))).await?;
    while std::fs::read(&log).unwrap_or_default().len() < commands {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }

    let cpu_before = cpu_seconds();
    let started = Instant::now();
    Operator::new(store).cancel(session.id()).await?;
    let outcome = session.wait_outcome(Wait::all().forever()).await?;
    runtime.idle().await;
    let figures = json!({"cpu": cpu_seconds() - cpu_before, "seconds": started.elapsed().as_secs_f64()});
    if outcome.cancelled().len() == commands { Ok(figures) } else { Err(outcome.summary().into()) }
}
