//! `repeat`, and replaying a stored history against new code.

use std::ops::ControlFlow::{Break, Continue};

use subagents::{testing::replay, *};

use crate::{
    leads::Log,
    past::{Service, flaky},
    rig::*,
};

#[tokio::test(start_paused = true)]
async fn a_wake_starts_at_the_last_round_and_any_number_of_rounds_fits_the_tree() {
    let mut service = Service::with(spec("lead"), Limits::new().max_agents(10), async |turn, log, _| {
        let sum = turn.repeat("research", 0, async |round, sum: u64| {
            log.add(format!("round {}", round.number()));
            // The lead's own handle is in the round too, and so is the round's in another task.
            let number = turn.step("number", || async { Ok(round.number()) }).await?;
            let elsewhere = round.clone();
            let spawned = async move { elsewhere.step("again", || async { Ok(number) }).await };
            assert_eq!(tokio::spawn(spawned).await??, round.number());
            let found =
                round.spawn_group("search", [number; 3].map(|number| job(&number.to_string()))).await?.all().await?;
            round.step("more", || async { Ok(round.call("one", job("x")).await?) }).await?;
            round.sleep("pause", secs(60)).await?;
            let sum = sum + found[2].value.parse::<u64>()?;
            Ok(if number == 49 { Break(sum) } else { Continue(sum) })
        });
        let sum = sum.await?;
        turn.sleep("after", secs(1)).await?;
        Ok(sum.to_string())
    })
    .await;
    service.begin("").await;
    pass(secs(1000)).await;
    service.deploy(1).await;
    assert_eq!(service.result().await, "1225");
    assert_eq!((service.count("round 0"), service.log.all().len()), (2, 100));
    let agents = service.observer().tree_status(service.id()).await.unwrap();
    assert_eq!((agents.agents().len(), agents.agents()[2].name.as_deref()), (202, Some("research 0 search 0")));
}

#[tokio::test(start_paused = true)]
async fn a_daily_job_does_not_drift() {
    let service = Service::new(async |turn, log, _| {
        let start = turn.step("start", || async { Ok(turn.now()) }).await?;
        turn.repeat("daily", start, async |round, due: Timestamp| {
            round.sleep_until("due", due).await?;
            log.add(round.now().since(start).as_secs());
            pass(secs(500)).await;
            Ok(if round.number() == 3 { Break(String::new()) } else { Continue(due + secs(86_400)) })
        })
        .await
    })
    .await;
    service.begin("").await;
    service.result().await;
    assert_eq!(service.log.all(), ["0", "86400", "172800", "259200"]);
}

#[tokio::test(start_paused = true)]
async fn a_round_reads_its_own_messages_and_makes_its_own_reports() {
    let service = Service::new(async |turn, _, _| {
        turn.repeat("chat", String::new(), async |round, mut heard: String| {
            round.progress("listening").await?;
            heard.extend(round.take_messages().await?.iter().map(Message::text));
            if let Woken::Message(message) = round.wait_for("next").message().await? {
                heard += message.text();
            }
            Ok(if heard.len() == 4 { Break(heard) } else { Continue(heard) })
        })
        .await
    })
    .await;
    let lead = service.begin("").await;
    assert_eq!(service.status(lead).await.unwrap().reason(), Some(QueueReason::Message));
    for text in ["a", "b", "c", "d"] {
        service.send_input(lead, text).await.unwrap();
        pass(secs(1)).await;
    }
    assert_eq!(service.result().await, "abcd");
    assert_eq!(service.history().await.iter().filter(|record| record.event().name() == "progressed").count(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_state_of_another_type_blocks() {
    let mut service = Service::new(async |turn, _, version| {
        if version == 2 {
            return turn.repeat("loop", String::new(), async |_, state| Ok(Break(state))).await;
        }
        turn.repeat("loop", 0, async |round, count: u32| {
            round.sleep("nap", secs(60)).await?;
            Ok(if count == 5 { Break("done".to_owned()) } else { Continue(count + 1) })
        })
        .await
    })
    .await;
    let lead = service.begin("").await;
    pass(secs(150)).await;
    service.deploy(2).await;
    pass(secs(60)).await;
    says(service.why_blocked(lead).await, &["the loop \"loop\"", "after round 1"]);
    service.deploy(1).await;
    assert_eq!(service.result().await, "done");
}

#[tokio::test(start_paused = true)]
async fn a_plain_loop_with_a_long_past_takes_short_sleeps_in_place() {
    let service = Service::new(async |turn, log, _| {
        log.add("run");
        for round in 0..200 {
            turn.sleep(format!("nap {round}"), ms(100)).await?;
        }
        turn.sleep("long", secs(3600)).await?;
        Ok("done".into())
    })
    .await;
    let lead = service.begin("").await;
    pass(secs(60)).await;
    assert_eq!((service.status(lead).await.unwrap().reason(), service.count("run")), (Some(QueueReason::Timer), 50));
    assert_eq!(service.result().await, "done");
}

async fn versioned(turn: Turn, log: Log, version: u32) -> TurnResult {
    let _permit = turn.enter_service("model").await?;
    let plan = turn.step(if version == 2 { "outline" } else { "plan" }, || flaky(&log, "plan", 1));
    let plan = plan.retry(Retry::attempts(2)).await?;
    let notes = turn.repeat("research", String::new(), async |round, mut notes: String| {
        let input = if version == 3 && round.number() == 1 { "other".into() } else { "x".repeat(300) };
        notes += &round.call::<String>("search", job(&input)).await?[..if version == 4 { 2 } else { 1 }];
        Ok(if round.number() == 2 { Break(notes) } else { Continue(notes) })
    });
    let notes = notes.await?;
    if version != 5 {
        turn.approve("publish", &if version == 6 { plan } else { notes.clone() }).await?;
    }
    Ok(if version == 7 { notes.to_uppercase() } else { notes })
}

#[tokio::test(start_paused = true)]
async fn a_replay_says_where_new_code_parts_from_a_history_and_does_no_work() {
    let service = Service::new(versioned).await;
    let lead = service.begin("").await;
    pass(secs(5)).await;
    let replayed = async |version| {
        let log = service.log.clone();
        let result = replay(&service.observer(), lead, move |turn| versioned(turn, log.clone(), version)).await;
        result.map_err(|error| error.to_string())
    };
    assert_eq!([replayed(1).await, replayed(7).await], [Ok(()), Ok(())]);
    says(replayed(5).await.unwrap_err(), &["the history has \"publish\", and the code returns \"xxx\""]);

    service.say_yes().await;
    service.result().await;
    let records = service.history().await.len();
    assert_eq!(replayed(1).await, Ok(()));
    for (version, how) in [
        (2, "the code calls \"outline\" instead"),
        (3, "the group \"research/1/search\" has another call"),
        (4, "round 0 of \"research\" ended with"),
        (6, "has another subject"),
        (7, "the turn returned \"xxx\", and the code returns \"XXX\""),
    ] {
        says(replayed(version).await.unwrap_err(), &["in turn 1", how]);
    }
    assert_eq!((service.history().await.len(), service.log.all().len()), (records, 2));
}
