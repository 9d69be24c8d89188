//! Leads that release 0.2.0 left asleep, asking and in mid-step.
//!
//! That release wrote `tests/fixtures/format-2-leads.sqlite` with the very `lead` below. It answered each first ask, and was
//! then killed.

use std::{fs, time::Duration};

use serde_json::json;
use subagents::*;

use crate::{leads::Log, rig::*};

async fn lead(turn: Turn, log: Log) -> TurnResult {
    let work = |what: &'static str| {
        let log = log.clone();
        async move {
            log.add(what);
            Ok(what.to_owned())
        }
    };
    let plan = turn.step("plan", || work("plan")).await?;
    let found = turn.spawn_group("search", ["a", "b"].map(|input| Spawn::new("worker", input))).await?.all().await?;
    turn.sleep("short", Duration::from_millis(10)).await?;
    turn.approve("first", &json!({"plan": plan, "found": found.len()})).await?;
    let last = match turn.task() {
        "asleep" => turn.sleep("long", Duration::from_secs(5)).await.map(|()| "woke".to_owned())?,
        "asking" => turn.approve("second", &plan).await.map(|()| "approved".to_owned())?,
        "questioning" => turn.question::<u8>("size", "How many?").await?.to_string(),
        _ => {
            let around_calls = || async {
                let inner = turn.step("inner", || work("inner")).await?;
                let child = turn.call::<String>("child", Spawn::new("worker", "c")).await?;
                turn.approve("nested", &inner).await?;
                Ok(format!("{inner} {child}"))
            };
            turn.step("outer", around_calls).await?
        }
    };
    Ok(format!("{plan} {} {last}", found[1].value))
}

#[tokio::test]
async fn they_carry_on_and_do_nothing_twice() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("copy.db");
    fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-2-leads.sqlite"), &path).unwrap();
    let log = Log::default();
    let runner = {
        let log = log.clone();
        move |turn| lead(turn, log.clone())
    };
    let builder = Runtime::builder().store(SqliteStore::open(path).unwrap()).agent(spec("worker"), scripted());
    let runtime = builder.runner("lead", runner.clone()).start().await.unwrap();
    let observer = runtime.observer();
    let root = observer.roots().await.unwrap()[0].id;
    let before = observer.tree_status(root).await.unwrap().agents().len();
    let asks = observer.asks(root).await.unwrap();
    assert_eq!(asks.len(), 3);
    for lead in observer.list(root).await.unwrap() {
        testing::replay(&observer, lead.id, runner.clone()).await.unwrap();
    }

    let session = runtime.session("leads").await.unwrap();
    for open in asks {
        let answer = if open.ask.prompt() == "How many?" { json!(7) } else { json!(true) };
        session.answer(open.id, answer).await.unwrap();
    }
    let leads = session.wait(Wait::all()).await.unwrap();
    let outputs: Vec<&str> = leads.iter().map(|lead| lead.output().unwrap_or_else(|| panic!("{lead:?}"))).collect();
    assert_eq!(outputs, ["plan b woke", "plan b approved", "plan b 7", "plan b inner c"]);
    assert_eq!((log.all().len(), observer.tree_status(root).await.unwrap().agents().len()), (0, before));
    testing::check_history(&observer.history(root).await.unwrap()).unwrap();
}
