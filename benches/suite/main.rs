//! Every benchmark, beside its target. docs/internals/benchmarks.md has the method.
//!
//!     cargo bench -- [--peer 'COMMAND {}']… [--chart FILE] [GROUP…]
//!
//! Each measurement runs in a process of its own, which is this program with `--measure`, so that its peak memory
//! is its own.

#[cfg(feature = "cli")]
mod backlog;
mod baselines;
mod chart;
#[cfg(feature = "process")]
mod commands;
mod fan_out;
mod growth;
mod leads;
mod long_life;
#[cfg(feature = "model")]
mod model;
#[cfg(feature = "cli")]
mod page;
#[cfg(feature = "postgres")]
mod postgres;
mod rig;
mod rounds;
#[cfg(feature = "cli")]
mod sandbox;
mod targets;
#[cfg(feature = "acp")]
mod waiting;
#[cfg(feature = "process")]
mod workspaces;

use serde_json::Value;
use subagents::OnCrash;

type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn main() -> Fallible<()> {
    let mut words = std::env::args().skip(1).filter(|word| word != "--bench");
    let mut suite = targets::Suite::default();
    let mut groups = Vec::new();
    let mut chart = None;
    while let Some(word) = words.next() {
        let mut value = || words.next().ok_or_else(|| format!("{word} needs a value"));
        match word.as_str() {
            "--measure" => {
                let name = value()?;
                let size = value()?.parse()?;
                println!("{}", tokio::runtime::Runtime::new()?.block_on(measure(&name, size))?);
                return Ok(());
            }
            "--peer" => suite.peers.push(value()?),
            "--release-suite" => suite.release = Some(value()?),
            "--chart" => chart = Some(value()?),
            _ => groups.push(word),
        }
    }
    if groups.is_empty() {
        groups = targets::DEFAULT_GROUPS.map(String::from).into();
    }
    for group in &groups {
        suite.run(group)?;
    }
    if let Some(path) = chart {
        std::fs::write(path, chart::bars(&suite.rates))?;
    }
    Ok(())
}

async fn measure(name: &str, size: usize) -> Fallible<Value> {
    match name {
        "sqlite" => fan_out::on_sqlite(size).await,
        "floor" => fan_out::with_floor(size).await,
        "past" => long_life::after_a_past(size).await,
        "open" => long_life::open_and_call().await,
        "waves" => long_life::in_waves(size).await,
        #[cfg(feature = "cli")]
        "outputs" => long_life::large_outputs(size),
        #[cfg(feature = "cli")]
        "roots" => long_life::listing(size).await,
        "parents" => fan_out::under_parents(size).await,
        "memory" => fan_out::in_memory(size).await,
        "wake" => fan_out::waking(size).await,
        "actors" => tokio::spawn(baselines::actors(size)).await?,
        "suspended" => growth::suspended(size).await,
        "sleepers" => leads::sleepers(size).await,
        "signals" => leads::awaiting_a_signal(size).await,
        "repeat" => rounds::in_repeat(size).await,
        "loop" => rounds::in_a_plain_loop(size, OnCrash::Resume).await,
        "parked-loop" => rounds::in_a_plain_loop(size, OnCrash::Detach).await,
        "loop-in-memory" => rounds::in_a_plain_loop_in_memory(size).await,
        "steps" => leads::steps(size).await,
        "tokens" => leads::tokens(size).await,
        #[cfg(feature = "process")]
        "commands" => commands::beside_xargs(size).await,
        #[cfg(feature = "process")]
        "cancel" => commands::cancelling(size).await,
        #[cfg(feature = "acp")]
        "asks" => waiting::asks(size).await,
        #[cfg(feature = "acp")]
        "follow-ups" => waiting::follow_ups(size).await,
        #[cfg(feature = "acp")]
        "coding-agent" => waiting::be_a_coding_agent(),
        #[cfg(feature = "process")]
        "workspaces" => workspaces::beside_git(size).await,
        #[cfg(feature = "model")]
        "model" => model::long_turn(size).await,
        #[cfg(feature = "model")]
        "chat" => model::chat(size).await,
        #[cfg(feature = "cli")]
        "page" => page::first_view(size).await,
        #[cfg(feature = "cli")]
        "merge" => backlog::merging(size),
        #[cfg(feature = "cli")]
        "status" => backlog::status(size),
        #[cfg(feature = "cli")]
        "sandbox" => sandbox::turns(size).await,
        "churn" => growth::churn(size).await,
        "limits" => growth::refusals(size).await,
        #[cfg(feature = "postgres")]
        "postgres" => postgres::instant(size).await,
        #[cfg(feature = "postgres")]
        "workers" => postgres::spread(size).await,
        #[cfg(feature = "postgres")]
        "worker" => postgres::worker(size).await,
        _ => Err(format!("this build has no measurement named {name}").into()),
    }
}
