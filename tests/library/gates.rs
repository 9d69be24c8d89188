//! Limits that trees and workers share.

use std::{sync::Arc, time::Duration};

use subagents::{testing::*, *};
use tokio::time::Instant;

use crate::{leads::Log, rig::*};

/// Its turns hold a permit for a second, and log their input and the millisecond at which they got it.
fn builder(gate: Gate, log: &Log) -> RuntimeBuilder {
    let log = log.clone();
    let began = Instant::now();
    let runner = move |turn: Turn| {
        let log = log.clone();
        async move {
            let permit = turn.enter("api").await?;
            log.add(format!("{} {}", turn.input(), began.elapsed().as_millis()));
            if turn.input() == "throttled" {
                permit.pause_gate(secs(30));
            }
            pass(secs(if turn.input() == "long" { 500 } else { 1 })).await;
            Ok(String::new())
        }
    };
    let limits = Limits::new().max_running(1000).max_tree_running(1000);
    Runtime::builder().agent(spec("worker"), runner).gate("api", gate).limits(limits)
}

async fn rig(gate: Gate) -> (Rig, Log) {
    let log = Log::default();
    let theirs = log.clone();
    (
        Rig::start(
            FaultyStore::new(MemoryStore::new()),
            Arc::new(move || builder(gate.clone(), &theirs)),
            Root::new("test"),
        )
        .await,
        log,
    )
}

fn inputs(log: &Log) -> Vec<String> {
    log.all().iter().map(|line| line.split(' ').next().unwrap().into()).collect()
}

fn times(log: &Log) -> Vec<u64> {
    log.all().iter().map(|line| line.split(' ').nth(1).unwrap().parse().unwrap()).collect()
}

#[tokio::test(start_paused = true)]
async fn nine_hundred_jobs_pass_a_rate_limit_and_none_times_out() {
    let (rig, log) = rig("5,60/1m".parse().unwrap()).await;
    rig.spawn_all((0..900).map(|_| job("a"))).await.unwrap();
    assert_eq!(summarize(rig.all().await).tally(), "900 completed");
    let times = times(&log);
    assert!(times.windows(6).all(|six| six[5] - six[0] >= 1000), "more than five held a permit");
    assert!(times.windows(61).all(|run| run[60] - run[0] >= 60_000), "more than sixty passed in a minute");
    assert!(times[899] < 15 * 60_000, "the gate stood idle: {}", times[899]);
}

#[tokio::test(start_paused = true)]
async fn waiters_pass_by_priority_and_then_each_tree_in_turn() {
    let (rig, log) = rig(Gate::new().at_once(1)).await;
    rig.jobs(["a"; 6]).await;
    pass(ms(200)).await;
    let row = rig.observer().list(rig.id()).await.unwrap().remove(5);
    assert_eq!(row.waits_for.unwrap().to_string(), "waits at the gate api");
    let turns = rig.diagnostics().await.unwrap().turns;
    assert_eq!(turns.iter().filter(|turn| turn.waits_for.is_some() && turn.deadline_in_ms.is_none()).count(), 5);

    let other = rig.runtime.session("other").await.unwrap();
    other.spawn_all([job("b"), job("b"), job("!").priority(1)]).await.unwrap();
    rig.all().await;
    assert_eq!(inputs(&log).concat(), "a!ababaaa");
    assert!(rig.observer().list(rig.id()).await.unwrap().iter().all(|row| row.waits_for.is_none()));
}

#[tokio::test(start_paused = true)]
async fn workers_take_turns_and_a_dead_ones_permits_come_back() {
    let store = MemoryStore::new();
    let log = Log::default();
    let start = async |name: &str| {
        let runtime = builder(Gate::new().at_once(1), &log).store(store.clone()).start().await.unwrap();
        (runtime.session(name).await.unwrap(), runtime)
    };
    let [(one, _), (two, _), (three, doomed)] = [start("one").await, start("two").await, start("three").await];
    three.spawn(job("long")).await.unwrap();
    for (session, input) in [(&one, "a"), (&two, "b")] {
        pass(ms(10)).await;
        session.spawn_all([input; 3].map(job)).await.unwrap();
    }
    pass(secs(100)).await;
    assert_eq!(inputs(&log), ["long"]);
    doomed.actor().kill();
    assert!(two.wait_outcome(Wait::all().timeout(secs(10))).await.unwrap().is_complete());
    assert_eq!(inputs(&log)[1..].concat(), "ababab");
}

#[tokio::test(start_paused = true)]
async fn a_pause_holds_for_all_and_a_cancelled_waiter_costs_nothing() {
    let (rig, log) = rig(Gate::new().at_once(1)).await;
    let [_, cancelled, _] = rig.jobs(["throttled", "never", "next"]).await;
    pass(secs(5)).await;
    rig.cancel(cancelled).await.unwrap();
    rig.all().await;
    assert_eq!((inputs(&log), times(&log)[1] / 1000), (vec!["throttled".into(), "next".into()], 30));
}

#[tokio::test(start_paused = true)]
async fn a_definition_is_stored_and_the_last_one_wins() {
    let (rig, log) = rig(Gate::new().at_once(1)).await;
    drop(Runtime::builder().store(rig.store.clone()).gate("api", Gate::new().at_once(3)).start().await.unwrap());
    rig.jobs(["a"; 4]).await;
    rig.all().await;
    assert_eq!(times(&log).iter().map(|ms| ms / 1000).collect::<Vec<_>>(), [0, 0, 0, 1]);
}

#[tokio::test(start_paused = true)]
async fn an_unknown_or_malformed_gate_says_what_to_do() {
    let rig = Rig::new(ScriptedRunner::new().otherwise(script().enter("nowhere"))).await;
    says(rig.delegate(job("")).await.unwrap().error().unwrap(), &["no gate \"nowhere\"", "--gate"]);
    for bad in ["", "0", "five", "-1", "5,6", "5/", "5/0s", "0/1m", "1/1m,2/1s", "5;60/1m", "99999999999", "5/60"] {
        says(bad.parse::<Gate>().unwrap_err(), &["write 5 for five at once"]);
    }
    assert_eq!(" 60 / 1min , 5 ".parse::<Gate>(), "5,60/m".parse());
    let shut = Runtime::builder().store(MemoryStore::new()).gate("api", Gate::new().per(1, Duration::ZERO));
    says(shut.start().await.unwrap_err(), &["nobody could pass"]);
}
