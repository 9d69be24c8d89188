//! Fan-outs of instant children.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use subagents::{MemoryStore, Spawn, SqliteStore, Turn, TurnError, Wait, store::Store, testing::FaultyStore};

use crate::{
    Fallible, baselines,
    rig::{builder, fan_out, mebibytes, median, scratch, spec},
};

const PER_PARENT: usize = 100;

async fn seconds_on(store: impl Store, children: usize) -> Fallible<f64> {
    let runtime = builder(store).start().await?;
    let seconds = fan_out(&runtime.session("bench").await?, "echo", children).await?;
    runtime.shutdown().await?;
    Ok(seconds)
}

pub async fn on_sqlite(children: usize) -> Fallible<Value> {
    let (_folder, path) = scratch()?;
    let seconds = seconds_on(SqliteStore::open(path)?, children).await?;
    Ok(json!({"children_per_second": children as f64 / seconds, "peak": mebibytes("VmHWM")?}))
}

pub async fn in_memory(children: usize) -> Fallible<Value> {
    Ok(json!({"children_per_second": children as f64 / seconds_on(MemoryStore::new(), children).await?}))
}

pub async fn with_floor(children: usize) -> Fallible<Value> {
    let (_folder, path) = scratch()?;
    let store = FaultyStore::new(SqliteStore::open(&path)?);
    let ours = seconds_on(store.clone(), children).await?;
    let share = |transactions: usize| baselines::copy_rows(&path, transactions).map(|seconds| seconds / ours);
    Ok(json!({
        "children_per_second": children as f64 / ours,
        "commits": store.commits(),
        "same_commits": share(store.commits() as usize)?,
        "fewest_commits": share(children.div_ceil(crate::rig::CAP))?,
    }))
}

pub async fn under_parents(parents: usize) -> Fallible<Value> {
    let (_folder, path) = scratch()?;
    let parent = async |turn: Turn| {
        fan_out(turn.session(), "echo", PER_PARENT).await.map_err(TurnError::new)?;
        Ok(turn.input().to_owned())
    };
    let runtime = builder(SqliteStore::open(path)?).agent(spec("parent"), parent).start().await?;
    let seconds = fan_out(&runtime.session("bench").await?, "parent", parents).await?;
    Ok(json!({"children_per_second": (parents * PER_PARENT) as f64 / seconds}))
}

/// Bare commits alternate with ours, after the same pause, so that both meet the disk in the same state.
pub async fn waking(rounds: usize) -> Fallible<Value> {
    let pause = || tokio::time::sleep(Duration::from_millis(2));
    let (_folder, path) = scratch()?;
    let epoch = Instant::now();
    let stamp = move |_: Turn| async move {
        pause().await;
        Ok(epoch.elapsed().as_secs_f64().to_string())
    };
    let runtime = builder(SqliteStore::open(&path)?).agent(spec("stamp"), stamp).start().await?;
    let session = runtime.session("bench").await?;
    let bare = baselines::durable(&path.with_extension("bare"))?;
    bare.execute_batch("CREATE TABLE rows (body TEXT)")?;
    let mut wakes = Vec::new();
    let mut commits = Vec::new();
    for _ in 0..rounds {
        let id = session.spawn(Spawn::new("stamp", "")).await?;
        let ended = session.wait(Wait::all().ids([id])).await?;
        wakes.push(epoch.elapsed().as_secs_f64() - ended[0].output().ok_or("no output")?.parse::<f64>()?);
        pause().await;
        let started = Instant::now();
        bare.prepare_cached("INSERT INTO rows VALUES ('one small row')")?.execute([])?;
        commits.push(started.elapsed().as_secs_f64());
    }
    Ok(json!({"wake": median(wakes), "commit": median(commits)}))
}
