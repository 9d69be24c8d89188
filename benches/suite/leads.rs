//! Waits, steps and activity.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use subagents::{Runner, Spawn, SqliteStore, Turn, testing::FaultyStore};

use crate::{
    Fallible,
    rig::{builder, mebibytes, median, scratch, spec},
};

pub async fn sleepers(agents: usize) -> Fallible<Value> {
    waiting_leads(agents, async |turn: Turn| {
        turn.sleep("embargo", Duration::from_secs(3600)).await?;
        Ok(String::new())
    })
    .await
}

pub async fn awaiting_a_signal(agents: usize) -> Fallible<Value> {
    waiting_leads(agents, async |turn: Turn| Ok(turn.signal("paid").await?)).await
}

async fn waiting_leads(agents: usize, sleeper: impl Runner) -> Fallible<Value> {
    let (_folder, path) = scratch()?;
    let runtime = builder(SqliteStore::open(path)?).agent(spec("sleeper"), sleeper).start().await?;
    let session = runtime.session("bench").await?;
    let before = mebibytes("VmRSS")?;
    session.spawn_all((0..agents).map(|n| Spawn::new("sleeper", n.to_string()))).await?;
    runtime.idle().await;
    tokio::time::sleep(Duration::from_millis(200)).await;
    let bytes_each = (mebibytes("VmRSS")? - before) * f64::from(1 << 20) / agents as f64;
    assert_eq!(session.diagnostics().await?.queue.suspended, agents);
    Ok(json!({"bytes_each": bytes_each, "actors": runtime.actor().get_children().len()}))
}

/// Late steps of one turn alternate with the tenth step of new ones, so that both meet the disk in the same state.
pub async fn steps(count: usize) -> Fallible<Value> {
    async fn timed_step(turn: &Turn, number: usize) -> Result<f64, subagents::TurnError> {
        let started = Instant::now();
        turn.step(number.to_string(), || async { Ok(number) }).await?;
        Ok(started.elapsed().as_secs_f64())
    }
    let short = async |turn: Turn| {
        for number in 1..10 {
            timed_step(&turn, number).await?;
        }
        Ok(timed_step(&turn, 10).await?.to_string())
    };
    let long = move |turn: Turn| async move {
        let mut late = Vec::new();
        let mut tenth = Vec::new();
        for number in 1..count + 200 {
            let seconds = timed_step(&turn, number).await?;
            if number >= count {
                late.push(seconds);
                tenth.push(turn.call(&format!("short {number}"), Spawn::new("short", "")).await?.parse()?);
            }
        }
        Ok(json!({"late": median(late), "tenth": median(tenth)}).to_string())
    };
    let (_folder, path) = scratch()?;
    let runtime =
        builder(SqliteStore::open(path)?).agent(spec("short"), short).agent(spec("long"), long).start().await?;
    let child = runtime.session("bench").await?.delegate(Spawn::new("long", "")).await?;
    Ok(serde_json::from_str(child.output().ok_or_else(|| format!("{child:?}"))?)?)
}

/// 200 tokens a second, as from a fast model. The commits are all those of the turn, with its spawn and its ending.
pub async fn tokens(count: usize) -> Fallible<Value> {
    let talker = move |turn: Turn| async move {
        let mut pace = tokio::time::interval(Duration::from_millis(5));
        for token in 0..count {
            pace.tick().await;
            turn.emit(format!("{token} "))?;
        }
        Ok(String::new())
    };
    let (_folder, path) = scratch()?;
    let store = FaultyStore::new(SqliteStore::open(path)?);
    let runtime = builder(store.clone()).agent(spec("talker"), talker).start().await?;
    let session = runtime.session("bench").await?;
    let mut feed = session.activity();
    let before = store.commits();
    let mut in_order = 0;
    session.delegate(Spawn::new("talker", "")).await?;
    for token in 0..count {
        in_order += usize::from(feed.next().await.ok_or("the feed ended")??.activity == format!("{token} ").into());
    }
    Ok(json!({"commits": store.commits() - before, "in_order": in_order}))
}
