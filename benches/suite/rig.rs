//! What the measurements share.

use std::{
    path::{Path, PathBuf},
    process::Command,
    time::Instant,
};

use subagents::{AgentSpec, Limits, Runtime, RuntimeBuilder, Session, Spawn, Turn, Wait, store::Store};
use tempfile::TempDir;

use crate::Fallible;

pub const CAP: usize = 64;

pub fn spec(name: &str) -> AgentSpec {
    AgentSpec::new(name, "Is one part of a benchmark")
}

pub fn limits() -> Limits {
    Limits::new().max_running(CAP).max_tree_running(CAP).max_agents(usize::MAX)
}

/// Has the type `echo`.
pub fn builder(store: impl Store) -> RuntimeBuilder {
    let echo = async |turn: Turn| Ok(turn.input().to_owned());
    Runtime::builder().store(store).agent(spec("echo"), echo).limits(limits())
}

/// A path for a database, on the disk that has the build: the system's temporary folder may be in memory.
pub fn scratch() -> Fallible<(TempDir, PathBuf)> {
    let folder = tempfile::tempdir_in(Path::new(env!("CARGO_TARGET_TMPDIR")))?;
    let path = folder.path().join("bench.db");
    Ok((folder, path))
}

/// The seconds from one batch of spawns to its outcome. Every output is checked afterwards.
pub async fn fan_out(session: &Session, agent: &str, children: usize) -> Fallible<f64> {
    let started = Instant::now();
    session.spawn_all((0..children).map(|n| Spawn::new(agent, n.to_string()))).await?;
    let outcome = session.wait_outcome(Wait::all().forever()).await?;
    let seconds = started.elapsed().as_secs_f64();
    let outputs = outcome.completed().iter().map(|child| child.output().and_then(|text| text.parse().ok()));
    if outputs.eq((0..children).map(Some)) { Ok(seconds) } else { Err(outcome.summary().into()) }
}

/// `VmHWM` for the peak, or `VmRSS`.
pub fn mebibytes(field: &str) -> Fallible<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find(|line| line.starts_with(field));
    Ok(line.and_then(|line| line.split_whitespace().nth(1)).ok_or("no memory figure")?.parse::<f64>()? / 1024.0)
}

/// What this process has used.
pub fn cpu_seconds() -> f64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn measurement(name: &str, size: usize) -> Fallible<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["--measure", name, &size.to_string()]);
    Ok(command)
}

#[cfg(feature = "process")]
pub fn sh(folder: &Path, line: &str) -> Fallible<()> {
    let status = Command::new("sh").args(["-ec", line]).current_dir(folder).status()?;
    if status.success() { Ok(()) } else { Err(format!("{line} failed").into()) }
}
