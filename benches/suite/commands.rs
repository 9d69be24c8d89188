//! Real commands as children, beside `xargs`.

use std::{process::Command, time::Instant};

use serde_json::{Value, json};
use subagents::{Limits, ProcessRunner, Spawn, SqliteStore, Wait};

use crate::{
    Fallible,
    rig::{builder, scratch, spec},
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
