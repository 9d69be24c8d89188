//! Every run of a lead is given its results in the same order, whatever it selects among.

use std::{ops::ControlFlow::Break, pin::pin};

use futures_util::{StreamExt, stream::FuturesUnordered};
use subagents::*;
use tokio::time::Instant;

use crate::{
    leads::Log,
    past::{Service, flaky},
    rig::*,
};

const RUNS: usize = 20;

/// Has the lead be run from the top many times, each of which logs what it saw.
async fn run_again_and_again(turn: &Turn, log: &Log, seen: impl ToString) -> TurnResult {
    log.add(format!("saw {}", seen.to_string()));
    for run in 1..RUNS {
        turn.sleep(format!("run {run}"), secs(3600)).await?;
    }
    Ok(seen.to_string())
}

/// Gives what the lead saw, once each of its runs has seen the same.
async fn seen_by_every_run(service: &Service) -> String {
    let seen = service.result().await;
    let mut all = service.log.all();
    all.retain(|line| line.starts_with("saw "));
    assert!(all.len() >= RUNS && all.iter().all(|line| *line == format!("saw {seen}")), "{seen}: {all:?}");
    seen
}

/// One named call of each kind, which takes a second.
async fn call_of_kind(turn: &Turn, kind: &str, name: &str) -> Result<(), TurnError> {
    let work = async |result| {
        pass(secs(1)).await;
        result
    };
    match kind {
        "step" => turn.step(name, || work(Ok(()))).await?,
        "failure" => drop(turn.step(name, || work(Err("down".into()))).await),
        "sleep" => turn.sleep(name, secs(1)).await?,
        "call" => drop(turn.call::<String>(name, job("slow")).await?),
        "settled" => drop(turn.spawn_group::<String, _, _, _>(name, [job("slow")]).await?.settled().await?),
        "first" => {
            drop(turn.spawn_group::<String, _, _, _>(name, [job("slow"), job("slow")]).await?.first_ok(1).await?)
        }
        _ => turn.repeat(name, (), async |_, ()| work(Ok(())).await.map(Break)).await?,
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_tie_between_any_two_calls_has_one_winner() {
    let kinds = ["step", "failure", "sleep", "call", "settled", "first", "loop"];
    for one in kinds {
        for other in kinds {
            let service = Service::new(move |turn, log, _| async move {
                let winner = tokio::select! {
                    _ = call_of_kind(&turn, one, "one") => format!("the first of {one} and {other}"),
                    _ = call_of_kind(&turn, other, "other") => format!("the second of {one} and {other}"),
                };
                run_again_and_again(&turn, &log, winner).await
            })
            .await;
            service.begin("").await;
            seen_by_every_run(&service).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn steps_come_out_of_a_stream_in_the_order_in_which_they_ended() {
    let service = Service::new(async |turn, log, _| {
        let mut order = Vec::new();
        let (turn, log) = (&turn, &log);
        let step = async |seconds: u64| log.step(turn, &format!("takes {seconds}"), seconds).await.map(|_| seconds);
        let mut steps = FuturesUnordered::from_iter([3, 1, 4, 2].map(step));
        while let Some(seconds) = steps.next().await {
            let seconds = seconds?;
            log.step(turn, &format!("after {seconds}"), 0).await?;
            order.push(seconds);
        }
        run_again_and_again(turn, log, format!("{order:?}")).await
    })
    .await;
    service.begin("").await;
    assert_eq!(seen_by_every_run(&service).await, "[1, 2, 3, 4]");
}

#[tokio::test(start_paused = true)]
async fn a_branch_keeps_its_win_though_it_awaits_other_things_too() {
    let service = Service::new(async |turn, log, _| {
        let order = Log::default();
        let with_a_pause = async {
            pass(ms(100)).await;
            log.step(&turn, "fast", 1).await.map(|_| order.add("fast"))
        };
        let plain = async { log.step(&turn, "slow", 2).await.map(|_| order.add("slow")) };
        tokio::try_join!(plain, with_a_pause)?;
        run_again_and_again(&turn, &log, order.all().join(" ")).await
    })
    .await;
    service.begin("").await;
    assert_eq!(seen_by_every_run(&service).await, "fast slow");
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_the_lead_is_not_polling_holds_nothing_up() {
    let service = Service::new(async |turn, log, _| {
        let started = Instant::now();
        let mut steps = 0;
        {
            let mut deadline = pin!(turn.sleep("deadline", secs(10)));
            loop {
                tokio::select! {
                    _ = &mut deadline => break,
                    _ = turn.sleep(format!("tick {steps}"), secs(1)) => log.step(&turn, &format!("work {steps}"), 5).await?,
                };
                steps += 1;
            }
        }
        log.add(format!("took {:?}", started.elapsed()));
        run_again_and_again(&turn, &log, steps).await
    })
    .await;
    service.begin("").await;
    assert_eq!(seen_by_every_run(&service).await, "2");
    assert!(service.count("took 0ns") >= RUNS - 1, "{:?}", service.log.all());
}

#[tokio::test(start_paused = true)]
async fn steps_that_new_code_has_left_out_hold_a_run_up_once() {
    let mut service = Service::new(async |turn, log, version| {
        let started = Instant::now();
        for number in 0..30 {
            if version == 1 {
                log.step(&turn, &format!("old {number}"), 0).await?;
            }
            log.step(&turn, &format!("kept {number}"), 0).await?;
        }
        let took = started.elapsed();
        turn.approve("publish", "draft").await?;
        Ok(format!("{took:?}"))
    })
    .await;
    service.begin("").await;
    pass(secs(1)).await;
    service.deploy(2).await;
    service.say_yes().await;
    assert_eq!(service.result().await, "250ms");
}

#[tokio::test(start_paused = true)]
async fn a_step_that_lost_to_a_plain_timer_loses_again() {
    let service = Service::new(async |turn, log, _| {
        let work = || async {
            log.add("work");
            pass(secs(if log.all().len() == 1 { 60 } else { 0 })).await;
            Ok(())
        };
        let is_in_time = tokio::time::timeout(secs(10), turn.step("work", work)).await.is_ok();
        run_again_and_again(&turn, &log, is_in_time).await
    })
    .await;
    service.begin("").await;
    assert_eq!(seen_by_every_run(&service).await, "false");
    assert_eq!(service.count("work"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_the_lead_has_made_up_for_stands() {
    let service = Service::new(async |turn, log, _| {
        log.step(&turn, "reserve", 0).await?;
        let charged = turn.step("charge", || flaky(&log, "charge", 1)).await;
        if charged.is_err() {
            log.step(&turn, "release", 0).await?;
        }
        charged
    })
    .await;
    let lead = service.begin("").await;
    assert_eq!(service.result().await, "charge is down");
    service.retry(lead).await.unwrap();
    assert_eq!(service.result().await, "charge is down");
    assert_eq!(service.log.all(), ["reserve", "charge", "release"]);
}
