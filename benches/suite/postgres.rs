//! Workers on the server that `scripts/with-postgres` starts.

use std::{
    io::{BufRead, BufReader, Read},
    process::{Child, Stdio},
    time::Duration,
};

use serde_json::{Value, json};
use subagents::{AgentId, PostgresStore, Runtime, Turn};

use crate::{
    Fallible,
    rig::{CAP, builder, fan_out, limits, measurement, spec},
};

const SLOTS: usize = 16;
const NAPS: usize = 1280;

fn url() -> Fallible<String> {
    Ok(std::env::var("SUBAGENTS_TEST_POSTGRES").map_err(|_| "run this under scripts/with-postgres")?
        + "/postgres?sslmode=disable")
}

/// Only a transaction that writes takes an id.
async fn transactions() -> Fallible<f64> {
    let (client, connection) = tokio_postgres::connect(&url()?, tokio_postgres::NoTls).await?;
    tokio::spawn(connection);
    Ok(client.query_one("SELECT txid_current()::float8", &[]).await?.get(0))
}

async fn measure(runtime: Runtime, agent: &str, children: usize) -> Fallible<Value> {
    let session = runtime.session(AgentId::generate().to_string()).await?;
    let before = transactions().await?;
    let seconds = fan_out(&session, agent, children).await?;
    let commits = (transactions().await? - before) / children as f64;
    runtime.shutdown().await?;
    Ok(json!({"children_per_second": children as f64 / seconds, "commits_per_child": commits}))
}

/// One worker, which also makes the calls.
pub async fn instant(children: usize) -> Fallible<Value> {
    let runtime = builder(PostgresStore::connect(&url()?).await?).capacity(CAP).start().await?;
    measure(runtime, "echo", children).await
}

/// This process has no runner. Each worker is a process, which ends with its stdin.
pub async fn spread(workers: usize) -> Fallible<Value> {
    let start = |_: usize| -> Fallible<Child> {
        let mut worker = measurement("worker", SLOTS)?.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        BufReader::new(worker.stdout.as_mut().ok_or("no stdout")?).read_line(&mut String::new())?;
        Ok(worker)
    };
    let workers: Vec<Child> = (0..workers).map(start).collect::<Fallible<_>>()?;
    let builder = Runtime::builder().store(PostgresStore::connect(&url()?).await?);
    let figures = measure(builder.declare(spec("nap")).limits(limits()).start().await?, "nap", NAPS).await?;
    for mut worker in workers {
        worker.wait()?;
    }
    Ok(figures)
}

pub async fn worker(slots: usize) -> Fallible<Value> {
    let nap = async |turn: Turn| {
        tokio::time::sleep(Duration::from_millis(100)).await;
        Ok(turn.input().to_owned())
    };
    let builder = Runtime::builder().store(PostgresStore::connect(&url()?).await?);
    let runtime = builder.agent(spec("nap"), nap).capacity(slots).start().await?;
    println!("ready");
    std::io::stdin().read_to_end(&mut Vec::new())?;
    runtime.shutdown().await?;
    Ok(Value::Null)
}
