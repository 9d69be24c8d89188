//! A lead with workers that report and finish. The lead holds no actor while it waits: each message wakes it.
//!
//!     cargo run --example lead

use std::time::Duration;

use serde_json::json;
use subagents::{AgentSpec, MemoryStore, Result, Root, Runtime, Source, Spawn, Turn, TurnResult};

async fn lead(turn: Turn) -> TurnResult {
    let session = turn.session();
    if turn.message().source() == Source::Person {
        // The keys make this safe to repeat after a crash.
        session.spawn_all(turn.input().split(", ").map(|text| Spawn::new("counter", text).key(text))).await?;
    } else {
        println!("the lead wakes: {}", turn.input());
    }
    // While a child works or a message is unread, returning only suspends the turn.
    let children = session.list().await?;
    Ok(children.iter().filter_map(|child| child.output()).collect::<Vec<&str>>().join(" "))
}

async fn counter(turn: Turn) -> TurnResult {
    if let Some(parent) = turn.session().parent() {
        turn.session().send_input(parent, format!("counting {:?}", turn.input())).await?;
    }
    turn.finish(json!({"words": turn.input().split(' ').count()})).await?;
    Ok(String::new())
}

#[tokio::main]
async fn main() -> Result<()> {
    let worker = AgentSpec::new("counter", "Counts the words of one text")
        .result_schema(json!({"type": "object", "required": ["words"]}));
    let runtime = Runtime::builder()
        .store(MemoryStore::new())
        .agent(AgentSpec::new("lead", "Gives each text to a counter").member(worker), lead)
        .runner("counter", counter)
        .start()
        .await?;

    let root = runtime.session(Root::new("demo").agent("lead")).await?;
    root.tell("one, two words, and three more").await?;
    let lead = root.settled(Duration::from_secs(10)).await?;
    println!("the lead is {}: {}", lead.status(), lead.output().unwrap_or_default());
    runtime.shutdown().await
}
