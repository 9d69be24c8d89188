//! What a long past costs: many ended children, large outputs, many roots.

use std::time::Instant;

use serde_json::{Value, json};
use subagents::{Root, Session, Spawn, SqliteStore, Wait};

use crate::{
    Fallible,
    rig::{builder, fan_out, limits, measurement, mebibytes, scratch},
};

const STORE: &str = "SUBAGENTS_BENCH_STORE";
const AT_A_TIME: usize = 1000;

/// Leaves a tree with this many ended children, and has another process open it.
pub async fn after_a_past(children: usize) -> Fallible<Value> {
    let (_folder, path) = scratch()?;
    let runtime = builder(SqliteStore::open(&path)?).start().await?;
    fan_out(&runtime.session("bench").await?, "echo", children).await?;
    runtime.shutdown().await?;
    drop(runtime);
    Ok(serde_json::from_slice(&measurement("open", 0)?.env(STORE, path).output()?.stdout)?)
}

pub async fn open_and_call() -> Fallible<Value> {
    let started = Instant::now();
    let runtime = builder(SqliteStore::open(std::env::var(STORE)?)?).start().await?;
    let child = runtime.session("bench").await?.delegate(Spawn::new("echo", "one more")).await?;
    assert_eq!(child.output(), Some("one more"));
    Ok(json!({"seconds": started.elapsed().as_secs_f64(), "peak": mebibytes("VmHWM")?}))
}

pub async fn in_waves(children: usize) -> Fallible<Value> {
    let (_folder, path) = scratch()?;
    let runtime = builder(SqliteStore::open(path)?).start().await?;
    let limits = limits().max_running(AT_A_TIME).max_tree_running(AT_A_TIME).keep_ended(AT_A_TIME);
    let session = runtime.session(Root::new("bench").limits(limits)).await?;
    let started = Instant::now();
    for _ in 0..children / AT_A_TIME {
        wave(&session).await?;
    }
    Ok(json!({"children_per_second": children as f64 / started.elapsed().as_secs_f64(), "peak": mebibytes("VmHWM")?}))
}

async fn wave(session: &Session) -> Fallible<()> {
    let ids = session.spawn_all((0..AT_A_TIME).map(|n| Spawn::new("echo", n.to_string()))).await?;
    assert_eq!(session.wait_outcome(Wait::all().ids(ids).forever()).await?.completed().len(), AT_A_TIME);
    Ok(())
}

/// The peak memory of the real binary, by GNU `time`.
#[cfg(feature = "cli")]
pub fn large_outputs(children: usize) -> Fallible<Value> {
    let (folder, path) = scratch()?;
    let here = |name: &str| folder.path().join(name);
    std::fs::create_dir(here("agents"))?;
    let agent = "description = 'Prints a megabyte of 0'\ncommand = ['printf', '%01000000d', '0']";
    std::fs::write(here("agents/wordy.toml"), agent)?;
    std::fs::write(here("list"), (0..children).map(|n| format!("{n}\n")).collect::<String>())?;
    let peak = |words: &str, least_bytes: usize| -> Fallible<f64> {
        let mut command = std::process::Command::new("time");
        command.args(["-f", "%M", "-o", "peak", env!("CARGO_BIN_EXE_subagents")]).args(words.split(' '));
        command.current_dir(folder.path()).env("SUBAGENTS_STORE", &path).stdout(std::fs::File::create(here("out"))?);
        let status = command.status().map_err(|error| format!("cannot run GNU time: {error}"))?;
        assert!(status.success() && here("out").metadata()?.len() >= least_bytes as u64, "{words}");
        Ok(std::fs::read_to_string(here("peak"))?.trim().parse::<f64>()? / 1024.0)
    };
    let run = || peak("run wordy --each list --root r --json", children * 1_000_000);
    Ok(json!({"run": run()?, "reopen": run()?, "diagnose": peak("diagnostics r", 1)?}))
}

#[cfg(feature = "cli")]
pub async fn listing(roots: usize) -> Fallible<Value> {
    let (_folder, path) = scratch()?;
    let runtime = builder(SqliteStore::open(&path)?).start().await?;
    let one = async |root: usize| fan_out(&runtime.session(root.to_string()).await?, "echo", 2).await;
    futures_util::future::try_join_all((0..roots).map(one)).await?;
    runtime.shutdown().await?;
    let mut times = Vec::new();
    for _ in 0..9 {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_subagents"));
        let started = Instant::now();
        let printed = command.arg("tree").arg("--store").arg(&path).output()?.stdout;
        times.push(started.elapsed().as_secs_f64());
        assert_eq!(String::from_utf8(printed)?.matches("2 completed").count(), roots);
    }
    Ok(json!({"seconds": crate::rig::median(times)}))
}
