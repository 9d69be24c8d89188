//! The one durable wait in its forms: approvals with a deadline, signals, messages, and several at once.

use serde::{Deserialize, Serialize};
use serde_json::json;
use subagents::*;

use crate::{past::Service, rig::*};

const DAY: u64 = 86_400;

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
struct Payment {
    cents: u32,
}

#[tokio::test(start_paused = true)]
async fn an_approval_ends_with_a_yes_a_no_a_message_or_its_deadline() {
    for (person, result) in
        [("yes", "Yes"), ("no", "No(Some(\"too long\"))"), ("steers", "shorter"), ("is away", "Expired")]
    {
        let mut service = Service::with(spec("lead"), Limits::new().ask_timeout(secs(5)), async |turn, _, _| {
            let approval = turn.approve("publish", "draft").timeout(secs(2 * DAY)).or_message().await?;
            turn.sleep("later", secs(3 * DAY)).await?;
            Ok(format!("{approval:?}"))
        })
        .await;
        let lead = service.begin("").await;
        for _ in 0..5 {
            pass(secs(3600)).await;
            service.deploy(1).await;
        }
        let ask = service.only_ask().await.id;
        assert!(service.runtime.actor().get_children().is_empty());
        match person {
            "yes" => service.answer(ask, json!(true)).await.unwrap(),
            "no" => service.refuse(ask, "too long").await.unwrap(),
            "steers" => drop(service.send_input(lead, "shorter").await.unwrap()),
            _ => pass(secs(2 * DAY)).await,
        }
        pass(secs(1)).await;
        let late = service.refusal(service.answer(ask, json!(true))).await;
        says(late, &[if person == "is away" { "its deadline passed" } else { "is not open" }]);
        says(service.result().await, &[result]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_loser_of_a_select_is_closed_and_loses_in_every_later_run() {
    for (is_answered, is_in_a_step) in [(true, false), (false, false), (true, true), (false, true)] {
        let service = Service::new(move |turn, log, _| async move {
            let race = || async {
                Ok(tokio::select! {
                    approved = turn.approve("publish", "draft") => approved.map(|()| "yes")?,
                    slept = turn.sleep("deadline", secs(60)) => slept.map(|()| "late")?,
                }
                .to_owned())
            };
            let winner = if is_in_a_step { turn.step("race", race).await? } else { race().await? };
            for nap in 0..20 {
                log.add(&winner);
                turn.sleep(format!("nap {nap}"), secs(60)).await?;
            }
            Ok(winner)
        })
        .await;
        service.begin("").await;
        let ask = service.only_ask().await.id;
        if !is_answered {
            pass(secs(61)).await;
        }
        assert_eq!(service.answer(ask, json!(true)).await.is_ok(), is_answered);
        let winner = service.result().await;
        assert_eq!(winner, if is_answered { "yes" } else { "late" });
        assert_eq!(service.count(&winner), service.log.all().len());
    }
}

#[tokio::test(start_paused = true)]
async fn an_ask_that_a_failure_dropped_is_there_after_the_retry() {
    for is_in_a_step in [false, true] {
        let service = Service::new(move |turn, log, _| async move {
            let both = || async {
                let approval = async { Ok(turn.approve("publish", "draft").await?) };
                let work = turn.step("work", || async {
                    pass(secs(1)).await;
                    crate::past::flaky(&log, "work", 1).await
                });
                Ok(tokio::try_join!(work, approval)?.0)
            };
            if is_in_a_step { turn.step("outer", both).await } else { both().await }
        })
        .await;
        let lead = service.begin("").await;
        assert_eq!(service.result().await, "work is down");
        service.retry(lead).await.unwrap();
        pass(secs(1)).await;
        service.say_yes().await;
        assert_eq!(service.result().await, "work");
    }
}

#[tokio::test(start_paused = true)]
async fn signals_are_kept_by_name_and_each_is_read_once() {
    let mut service = Service::new(async |turn, _, _| {
        turn.sleep("busy", secs(60)).await?;
        let mut sum = 0;
        while let Some(payment) = turn.signal::<Payment>("paid").timeout(secs(DAY)).await? {
            sum += payment.cents;
        }
        let note: String = turn.signal("note").await?;
        Ok(format!("{sum} {note}"))
    })
    .await;
    let lead = service.begin("").await;
    service.signal(lead, "note", "early").await.unwrap();
    for _ in 0..2 {
        service.signal(lead, "paid", Payment { cents: 1 }).key("delivery 1").await.unwrap();
    }
    let other_value = service.signal(lead, "paid", Payment { cents: 9 }).key("delivery 1");
    assert!(matches!(service.refusal(other_value).await, Error::KeyConflict { .. }));
    pass(secs(3600)).await;
    service.deploy(1).await;

    let row = service.observer().agent_status(lead).await.unwrap();
    assert_eq!(
        (row.reason, row.waits_for.unwrap().to_string()),
        (Some(QueueReason::Signal), "waits for the signal paid".into())
    );
    says(service.refusal(service.signal(lead, "paid", "a lot")).await, &["does not fit", "\"paid\" was not recorded"]);
    says(service.refusal(service.signal(lead, "", 1)).await, &["cannot name a signal"]);
    says(service.refusal(service.signal(service.id(), "paid", 1)).await, &["no runner"]);
    Operator::new(service.store.clone()).signal(lead, "paid", json!({"cents": 20})).await.unwrap();
    assert_eq!(service.result().await, "21 early");
}

#[tokio::test(start_paused = true)]
async fn an_early_signal_of_the_wrong_type_is_an_error_and_is_kept() {
    for is_code_mended in [false, true] {
        let mut service = Service::new(async |turn, _, version| {
            turn.sleep("busy", secs(1)).await?;
            if version == 2 {
                return Ok(turn.signal("paid").await?);
            }
            Ok(turn.signal::<Payment>("paid").await?.cents.to_string())
        })
        .await;
        let lead = service.begin("").await;
        service.signal(lead, "paid", "5").await.unwrap();
        says(service.result().await, &["the signal \"paid\" does not fit its type", "its value is"]);
        if is_code_mended {
            service.deploy(2).await;
        }
        service.retry(lead).await.unwrap();
        pass(secs(1)).await;
        if !is_code_mended {
            service.signal(lead, "paid", Payment { cents: 5 }).await.unwrap();
        }
        assert_eq!(service.result().await, "5");
    }
}

#[tokio::test(start_paused = true)]
async fn a_signal_that_was_read_as_another_type_blocks() {
    let mut service = Service::new(async |turn, _, version| {
        match version {
            1 => assert_eq!(turn.signal::<u32>("paid").await?, 5),
            _ => drop(turn.signal::<String>("paid").await?),
        }
        turn.sleep("nap", secs(1)).await?;
        Ok("done".into())
    })
    .await;
    let lead = service.begin("").await;
    service.signal(lead, "paid", 5).await.unwrap();
    service.deploy(2).await;
    pass(secs(2)).await;
    says(service.why_blocked(lead).await, &["signal paid", "another type"]);
}

#[tokio::test(start_paused = true)]
async fn a_webhook_can_come_before_the_turn_and_starts_none() {
    let lead = async |turn: Turn| Ok(turn.signal::<u32>("paid").await?.to_string());
    let rig = Rig::of(lead, [], Root::new("test").agent("worker")).await;
    rig.signal(rig.id(), "paid", 7).await.unwrap();
    assert_eq!(rig.settled(secs(1)).await.unwrap().ending(), None);
    rig.tell("order").await.unwrap();
    assert_eq!(rig.settled(secs(1)).await.unwrap().output(), Some("7"));
    rig.tell("another").await.unwrap();
    assert_eq!(rig.settled(secs(DAY)).await.unwrap().reason(), Some(QueueReason::Signal));
}

#[tokio::test(start_paused = true)]
async fn a_wait_takes_several_things_and_refuses_to_wait_for_nothing() {
    let service = Service::new(async |turn, _, _| {
        let mut seen = vec![turn.wait_for("nothing").await.unwrap_err().to_string()];
        for number in 0..4 {
            let wait = turn.wait_for(format!("wait {number}")).ask(Ask::text("Which?")).message();
            seen.push(json!(wait.signal::<u32>("a").signal::<bool>("b").timeout(secs(60)).await?).to_string());
        }
        let (one, other) =
            tokio::join!(turn.signal::<u32>("c").timeout(secs(1)), turn.signal::<u32>("c").timeout(secs(1)));
        seen.push(format!("{:?} {}", one?, other.unwrap_err()));
        Ok(seen.join("\n"))
    })
    .await;
    let lead = service.begin("").await;
    service.answer(service.only_ask().await.id, json!("this")).await.unwrap();
    service.signal(lead, "b", true).await.unwrap();
    service.send_input(lead, "hello").await.unwrap();
    let result = service.result().await;
    let lines: Vec<&str> = result.lines().collect();
    says(lines[0], &["nothing could end this wait"]);
    assert_eq!(lines[1..3], [r#"{"answer":{"value":"this","why":null}}"#, r#"{"signal":{"name":"b","value":true}}"#]);
    says(lines[3], &["hello"]);
    assert_eq!(lines[4], r#""time""#);
    says(lines[5], &["None the name \"c\" is used twice"]);
}

#[tokio::test(start_paused = true)]
async fn each_ask_comes_once_to_whoever_watches() {
    let service = Service::new(async |turn, _, _| {
        turn.approve("one", &1).await?;
        turn.sleep("nap", secs(DAY)).await?;
        Ok(format!("{:?}", turn.question::<u8>("two", "How many?").timeout(secs(1)).await?))
    })
    .await;
    service.begin("").await;
    let mut asks = service.watch_asks();
    let first = asks.next().await.unwrap().unwrap();
    service.answer(first.id, json!(true)).await.unwrap();
    assert_eq!(asks.next().await.unwrap().unwrap().ask.name(), Some("two"));
    assert_eq!(service.result().await, "None");
}

#[tokio::test(start_paused = true)]
async fn a_report_can_be_had_though_a_stray_message_begins_the_next_turn() {
    const REPORT: AgentType<u32, u32> = AgentType::new("worker");
    let lead = REPORT.runner(async |turn, number| Ok(turn.approve("publish", &number).await.map(|()| number + 1)?));
    let rig = Rig::of(lead, [], Root::new("test").agent("worker")).await;
    rig.tell("1").await.unwrap();
    rig.settled(secs(1)).await.unwrap();
    rig.tell("thanks!").await.unwrap();
    rig.answer(rig.asks().await.unwrap()[0].0, json!(true)).await.unwrap();
    let mut endings = rig.observer().turn_endings(rig.id());
    assert_eq!(endings.next().await.unwrap().unwrap().output(), Some("2"));
    says(endings.next().await.unwrap().unwrap().error().unwrap(), &["the input does not fit"]);
}

#[tokio::test(start_paused = true)]
async fn a_host_cancels_its_whole_tree_by_its_own_id() {
    let rig =
        Rig::of(scripted().on("lead", script().spawn(job("long")).hang()), [], Root::new("test").agent("worker")).await;
    rig.tell("lead").await.unwrap();
    pass(secs(1)).await;
    assert_eq!(rig.cancel(rig.id()).await, Ok(Status::Cancelled));
    assert_eq!(rig.tree().await, [Status::Cancelled]);
}

/// With a timer every half second, this would not end for a month.
#[tokio::test(start_paused = true)]
async fn a_paused_clock_skips_a_sleep_of_a_century() {
    let (rig, _) = crate::leads::logged(async |turn, _| {
        turn.sleep("century", secs(36_500 * DAY)).await?;
        Ok("woke".into())
    })
    .await;
    assert_eq!(rig.delegate(job("")).await.unwrap().output(), Some("woke"));
}

#[tokio::test(start_paused = true)]
async fn a_gate_is_defined_and_widened_while_turns_run() {
    let (rig, log) = crate::leads::logged(async |turn, log| {
        let _permit = turn.enter("api").await?;
        log.add("entered");
        pass(secs(60)).await;
        Ok(String::new())
    })
    .await;
    rig.runtime.set_gate("api", Gate::new().at_once(1)).await.unwrap();
    rig.jobs(["a", "b", "c"]).await;
    pass(secs(1)).await;
    assert_eq!(log.all().len(), 1);
    Operator::new(rig.store.clone()).set_gate("api", Gate::new().at_once(3)).await.unwrap();
    pass(secs(1)).await;
    assert_eq!(log.all().len(), 3);
    says(rig.runtime.set_gate("api", Gate::new().at_once(0)).await.unwrap_err(), &["nobody could pass"]);
}

#[tokio::test(start_paused = true)]
async fn a_select_has_the_same_winner_in_every_run_however_it_is_written() {
    async fn next_order(turn: &Turn) -> Result<u32> {
        turn.signal("order").await
    }
    for task in ["behind a function", "kept over the loop"] {
        let service = Service::new(async |turn, log, _| {
            let mut kept = (turn.task() == "kept over the loop").then(|| turn.signal::<u32>("order"));
            let mut ticks = 0;
            loop {
                let order = async {
                    match &mut kept {
                        Some(kept) => kept.await,
                        None => next_order(&turn).await,
                    }
                };
                tokio::select! {
                    order = order => break order.map(|_| ())?,
                    slept = turn.sleep(format!("tick {ticks}"), secs(60)) => slept?,
                }
                ticks += 1;
            }
            for nap in 0..20 {
                log.add(ticks);
                turn.sleep(format!("nap {nap}"), secs(60)).await?;
            }
            Ok(ticks.to_string())
        })
        .await;
        let lead = service.begin(task).await;
        let began = service.observer().now();
        pass(secs(330)).await;
        service.signal(lead, "order", 1).await.unwrap();
        assert_eq!((service.result().await, service.count("5")), ("5".into(), service.log.all().len()), "{task}");
        assert_eq!(service.observer().now().since(began).as_secs(), 330 + 20 * 60, "no run stood still");
    }
}

#[tokio::test(start_paused = true)]
async fn of_two_waits_that_ended_while_nothing_ran_the_earlier_wins() {
    for (is_in_time, winner) in [(true, "yes"), (false, "late")].repeat(8) {
        let mut service = Service::new(async |turn, _, _| {
            Ok(tokio::select! {
                approved = turn.approve("publish", "draft") => approved.map(|()| "yes")?,
                slept = turn.sleep("deadline", secs(60)) => slept.map(|()| "late")?,
            }
            .to_owned())
        })
        .await;
        service.begin("").await;
        let ask = service.only_ask().await.id;
        service.kill().await;
        pass(secs(if is_in_time { 30 } else { 90 })).await;
        let operator = Operator::new(service.store.clone());
        operator.answer(service.id(), ask, json!(true)).await.unwrap();
        operator.leave().await.unwrap();
        pass(secs(90)).await;
        service.rig.restart().await;
        assert_eq!(service.result().await, winner);
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_waits_again_only_if_the_lead_has_not_acted_on_the_timeout() {
    for (task, result) in [("refunds", "refund"), ("gives up", "shipped")] {
        let service = Service::new(async |turn, log, _| match turn.signal::<u32>("paid").timeout(secs(DAY)).await? {
            Some(_) => Ok("shipped".into()),
            None if turn.task() == "refunds" => turn.step("refund", || crate::past::flaky(&log, "refund", 1)).await,
            None => Err("it is down to the customer".into()),
        })
        .await;
        let lead = service.begin(task).await;
        says(service.result().await, &["is down"]);
        service.signal(lead, "paid", 1).await.unwrap();
        service.retry(lead).await.unwrap();
        assert_eq!(service.result().await, result);
    }
}
