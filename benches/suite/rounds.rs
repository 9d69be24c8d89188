//! Loops of many rounds. Each round has a step, a group of three and a sleep.

use std::{
    ops::ControlFlow::{Break, Continue},
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::{Value, json};
use subagents::{AgentSpec, MemoryStore, OnCrash, Runner, Spawn, SqliteStore, Turn, TurnError, store::Store};

use crate::{
    Fallible,
    rig::{builder, cpu_seconds, mebibytes, median, scratch, spec},
};

/// Long enough for the lead to leave memory in most rounds.
const SHORT_SLEEP: Duration = Duration::from_millis(5);
/// How many rounds are looked at, from the 10th on and from the last on.
const SAMPLE: usize = 200;

async fn one_round(turn: &Turn, suffix: &str, sleep: Duration) -> Result<(), TurnError> {
    let query = turn.step(format!("plan{suffix}"), || async { Ok("the query".to_owned()) }).await?;
    turn.spawn_group(format!("search{suffix}"), [&query; 3].map(|query| Spawn::new("echo", query)))
        .await?
        .all()
        .await?;
    Ok(turn.sleep(format!("pause{suffix}"), sleep).await?)
}

async fn run_lead(store: impl Store, lead_spec: AgentSpec, lead: impl Runner) -> Fallible<()> {
    let runtime = builder(store).agent(lead_spec, lead).start().await?;
    let ended = runtime.session("bench").await?.delegate(Spawn::new("lead", "")).await?;
    ended.output().ok_or_else(|| format!("{ended:?}"))?;
    Ok(())
}

/// What the process had used when a round was first entered.
struct Mark {
    cpu: f64,
    mebibytes: f64,
}

/// The mean CPU time of a round and the process's memory, early and after `rounds` rounds.
pub async fn in_repeat(rounds: usize) -> Fallible<Value> {
    let marks: Arc<Mutex<Vec<Mark>>> = Arc::default();
    let lead = {
        let marks = marks.clone();
        move |turn: Turn| {
            let marks = marks.clone();
            async move {
                let marks = &marks;
                turn.repeat("loop", (), |round, ()| async move {
                    mark(marks, round.number() as usize).map_err(TurnError::new)?;
                    one_round(&round, "", SHORT_SLEEP).await?;
                    Ok(if round.number() as usize == rounds + SAMPLE { Break(String::new()) } else { Continue(()) })
                })
                .await
            }
        }
    };
    let (_folder, path) = scratch()?;
    run_lead(SqliteStore::open(path)?, spec("lead"), lead).await?;

    let marks = marks.lock().or(Err("the lead panicked"))?;
    let cpu = |first: usize| (marks[first + SAMPLE].cpu - marks[first].cpu) / SAMPLE as f64;
    let memory = |first: usize| median(marks[first..first + 10].iter().map(|mark| mark.mebibytes).collect());
    Ok(
        json!({"early_cpu": cpu(10), "late_cpu": cpu(rounds), "early_memory": memory(10), "late_memory": memory(rounds)}),
    )
}

fn mark(marks: &Mutex<Vec<Mark>>, round: usize) -> Fallible<()> {
    let mut marks = marks.lock().or(Err("the lead panicked"))?;
    if marks.len() == round {
        marks.push(Mark { cpu: cpu_seconds(), mebibytes: mebibytes("VmRSS")? });
    }
    Ok(())
}

async fn plain_loop(store: impl Store, lead_spec: AgentSpec, rounds: usize, sleep: Duration) -> Fallible<Value> {
    let lead = move |turn: Turn| async move {
        for round in 0..rounds {
            one_round(&turn, &format!(" {round}"), sleep).await?;
        }
        Ok(String::new())
    };
    let before = cpu_seconds();
    run_lead(store, lead_spec, lead).await?;
    Ok(json!({"cpu": cpu_seconds() - before}))
}

/// A lead that is resumed after a crash takes short sleeps in place once its past is long. Any other is run again from the
/// top in every round.
pub async fn in_a_plain_loop(rounds: usize, on_crash: OnCrash) -> Fallible<Value> {
    let (_folder, path) = scratch()?;
    plain_loop(SqliteStore::open(path)?, spec("lead").on_crash(on_crash), rounds, SHORT_SLEEP).await
}

/// With no disk to pay for, the runs from the top are most of the cost.
pub async fn in_a_plain_loop_in_memory(rounds: usize) -> Fallible<Value> {
    plain_loop(MemoryStore::new(), spec("lead"), rounds, SHORT_SLEEP).await
}
