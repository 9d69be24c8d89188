//! Memory: of suspended parents, over a long run, and when a limit is passed.

use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use serde_json::{Value, json};
use subagents::{
    Brief, Envelope, Error, Limit, Limits, Operator, QueueReason, Root, Runtime, Spawn, SqliteStore, Turn, TurnError,
    Wait, files, testing::FaultyStore,
};

use crate::{
    Fallible,
    rig::{builder, mebibytes, scratch, spec},
};

/// Each parent has one child, which has no runner and so stays queued. Its memory counts as its parent's.
pub async fn suspended(parents: usize) -> Fallible<Value> {
    let (_folder, path) = scratch()?;
    let store = FaultyStore::new(SqliteStore::open(path)?);
    let parent = async |turn: Turn| Ok(turn.session().spawn(Spawn::new("absent", "")).await?.to_string());
    let runtime = builder(store.clone()).agent(spec("parent"), parent).declare(spec("absent")).start().await?;
    let session = runtime.session("bench").await?;
    let before = mebibytes("VmRSS")?;
    session.spawn_all((0..parents).map(|_| Spawn::new("parent", ""))).await?;
    while session.diagnostics().await?.queue.suspended < parents {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    tokio::time::sleep(Duration::from_millis(200)).await;
    let bytes_each = (mebibytes("VmRSS")? - before) * f64::from(1 << 20) / parents as f64;

    let reads = store.journal_reads();
    let started = Instant::now();
    let tree = session.observer().tree_status(session.id()).await?;
    let seconds = started.elapsed().as_secs_f64();
    assert_eq!(tree.agents().iter().filter(|agent| agent.reason == Some(QueueReason::Children)).count(), parents);
    let actors = runtime.actor().get_children().len();
    let reads = store.journal_reads() - reads;
    Ok(json!({"bytes_each": bytes_each, "actors": actors, "journal_reads": reads, "seconds": seconds}))
}

/// One runtime opens roots, runs a mixed tree in each and prunes them, with a pause after each round.
pub async fn churn(minutes: usize) -> Fallible<Value> {
    let (_folder, path) = scratch()?;
    let store = SqliteStore::open(path)?;
    let mixed = async |turn: Turn| match turn.input() {
        "fail" => Err(TurnError::new("it broke")),
        "panic" => std::panic::resume_unwind(Box::new("it blew up")),
        "hang" => std::future::pending().await,
        "nest" => Ok(turn.session().spawn(Spawn::new("echo", "")).await?.to_string()),
        other => Ok(other.to_owned()),
    };
    let limits = crate::rig::limits().grace(Duration::from_millis(5));
    let runtime = builder(store.clone()).agent(spec("mixed"), mixed).limits(limits).start().await?;
    let operator = Operator::new(store);
    let started = Instant::now();
    let mut round = 0;
    let mut by_minute = Vec::new();
    while by_minute.len() < minutes {
        round += 1;
        try_join_all((0..4).map(|lane| one_tree(&runtime, format!("{round}-{lane}")))).await?;
        if round % 20 == 0 {
            operator.prune(Duration::ZERO).await?;
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
        if started.elapsed().as_secs() as usize / 60 > by_minute.len() {
            by_minute.push(mebibytes("VmRSS")?);
        }
    }
    let early = by_minute.iter().take(5).copied().fold(0.0, f64::max);
    let last = by_minute.last();
    Ok(json!({"trees": round * 4, "early": early, "last": last, "by_minute": by_minute}))
}

async fn one_tree(runtime: &Runtime, name: String) -> Fallible<()> {
    let session = runtime.session(name).await?;
    let inputs = ["hang", "hang", "ok", "fail", "panic", "nest"].into_iter().cycle().take(48);
    let ids =
        session.spawn_all(inputs.map(|input| Spawn::new("mixed", input).timeout(Duration::from_millis(50)))).await?;
    session.cancel(ids[0]).await?;
    session.send_input(ids[2], "again").await?;
    session.wait(Wait::all().timeout(Duration::from_millis(1))).await?;
    session.diagnostics().await?;
    session.wait(Wait::all().forever()).await?;
    try_join_all(ids.iter().take(8).map(|&id| session.close(id))).await?;
    Ok(())
}

/// Passes each default limit that refuses, with texts of `bytes`. Gives the seconds that the slowest refusal took.
pub async fn refusals(bytes: usize) -> Fallible<Value> {
    async fn refused<T>(limit: Limit, call: impl Future<Output = Result<T, Error>>) -> f64 {
        let started = Instant::now();
        assert!(matches!(call.await, Err(Error::OverLimit { limit: passed, .. }) if passed == limit), "{limit}");
        started.elapsed().as_secs_f64()
    }
    let greedy = async |turn: Turn| {
        let session = turn.session();
        let job = || Spawn::new("echo", "");
        try_join_all((0..4).map(|_| session.delegate(job()))).await?;
        let delegations = refused(Limit::MaxDelegations, session.delegate(job())).await;
        let brief = || Spawn::composed(Brief::new("p".repeat(20), "t".repeat(40), "d".repeat(15)));
        let alive = refused(Limit::MaxAlive, session.spawn_all((0..4).map(|_| brief()))).await;
        Ok(delegations.max(alive).to_string())
    };
    let (folder, path) = scratch()?;
    let builder = builder(SqliteStore::open(path)?).limits(Limits::new()).declare(spec("absent"));
    let runtime = builder.agent(spec("greedy").envelope(Envelope::new()), greedy).start().await?;
    let session = runtime.session("bench").await?;
    let huge = "x".repeat(bytes);
    let shallow = runtime.session(Root::new("shallow").limits(Limits::new().max_depth(0))).await?;
    let idle = session.spawn(Spawn::new("absent", "")).await?;
    try_join_all((1..10_000).map(|_| session.send_input(idle, ""))).await?;
    let mut seconds = vec![
        refused(Limit::MaxTextBytes, async { session.spawn(Spawn::new("echo", &huge)).await }).await,
        refused(Limit::MaxTextBytes, async { session.send_input(idle, &huge).await }).await,
        refused(Limit::MaxUnread, session.send_input(idle, "")).await,
        refused(Limit::MaxAgents, async { session.spawn_all((0..1_000_000).map(|_| Spawn::new("echo", ""))).await })
            .await,
        refused(Limit::MaxDepth, shallow.spawn(Spawn::new("echo", ""))).await,
        session
            .delegate(Spawn::new("greedy", ""))
            .await?
            .output()
            .ok_or("a limit inside a turn did not refuse")?
            .parse()?,
    ];
    std::fs::File::create(folder.path().join("huge.md"))?.set_len(1 << 36)?;
    let started = Instant::now();
    assert!(files::load(folder.path())?.problems()[0].message.contains("1 MiB"));
    seconds.push(started.elapsed().as_secs_f64());
    Ok(json!({"slowest": seconds.into_iter().fold(0.0, f64::max), "peak": mebibytes("VmHWM")?}))
}
