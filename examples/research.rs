//! A lead in straight-line code. Kill it at any moment and start it again: nothing that was saved is done twice.
//!
//!     cargo run --example research

use std::{env, error::Error, io, time::Duration};

use serde::{Deserialize, Serialize};
use subagents::{AgentType, Limits, OnCrash, Runtime, Session, SqliteStore, Turn, TurnError};
use tokio::time::sleep;

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
struct Finding {
    text: String,
}

const RESEARCH: AgentType<String, String> = AgentType::new("research");
const SEARCH: AgentType<String, Finding> = AgentType::new("search");

async fn research(turn: Turn, question: String) -> Result<String, TurnError> {
    let plan: Vec<String> = turn.step("plan", || make_plan(&question)).await?;
    let searches = turn.spawn_group("search", plan.iter().map(|query| SEARCH.call(query).key(query))).await?;
    let found = searches.first_ok(3).await?; // cancels the rest
    let mut texts: Vec<String> = found.into_iter().map(|finding| finding.value.text).collect();
    texts.sort();
    turn.approve("publish", &texts).await?; // may take days
    turn.sleep("embargo", Duration::from_millis(500)).await?;
    turn.step("write", || write_up(&texts)).await
}

async fn make_plan(question: &str) -> Result<Vec<String>, TurnError> {
    work("plan", 30).await;
    Ok(["web", "broken index", "books", "papers", "slow archive"].map(|place| format!("{place}: {question}")).into())
}

async fn search(_turn: Turn, query: String) -> Result<Finding, TurnError> {
    let (place, _) = query.split_once(':').ok_or("the query names no place")?;
    work(&query, if place == "slow archive" { 60_000 } else { 10 * place.len().min(7) as u64 }).await;
    if place == "broken index" {
        Err("it is down".into())
    } else {
        Ok(Finding { text: format!("scattering ({place})") })
    }
}

async fn write_up(texts: &[String]) -> Result<String, TurnError> {
    work("write", 200).await;
    Ok(texts.join(", "))
}

/// Stands in for a call of a model.
async fn work(what: &str, millis: u64) {
    println!("working on {what}");
    sleep(Duration::from_millis(millis)).await;
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let lead = RESEARCH.spec("Answers a question from several sources").on_crash(OnCrash::Resume).escalate();
    let runtime = Runtime::builder()
        .store(SqliteStore::open(env::args().nth(1).unwrap_or("research.db".into()))?)
        .agent(lead, RESEARCH.runner(research))
        .agent(SEARCH.spec("Looks one query up in one place").on_crash(OnCrash::Resume), SEARCH.runner(search))
        .limits(Limits::new().max_resumes(100))
        .start()
        .await?;

    let session = runtime.session("research").await?; // creates the root, or recovers it
    let request = RESEARCH.call(&"Why is the sky blue?".into()).key("sky").into_spawn()?;
    tokio::select! {
        lead = session.delegate(request) => println!("answer: {}", RESEARCH.output(&lead?)?),
        Err(error) = answer_asks(&session) => return Err(error),
    }
    Ok(runtime.shutdown().await?)
}

/// Puts each ask to the person at the keyboard.
async fn answer_asks(session: &Session) -> Result<(), Box<dyn Error>> {
    let mut asks = session.watch_asks();
    while let Some(open) = asks.next().await {
        let open = open?;
        println!("{} [y/n]", open.ask.prompt());
        let line = io::stdin().lines().next().ok_or("no answer; run it again to give one")??;
        session.answer(open.id, line.trim().eq_ignore_ascii_case("y").into()).await?;
    }
    Ok(())
}
