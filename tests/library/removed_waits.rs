//! A deploy removes or renames a wait that is open. What that wait takes is not lost.

use subagents::*;

use crate::{past::Service, rig::*};

#[derive(Clone, Copy, Debug)]
enum Place {
    BeforeAReturn,
    BeforeASleep,
    InAStep,
    InARound,
}

/// Waits for the signal `go`, and in version 1 for a message too.
async fn until_go(turn: &Turn, version: u32) {
    let steered = async {
        if version > 1 {
            std::future::pending::<()>().await;
        }
        turn.wait_for("steer").message().await
    };
    tokio::select! {
        _ = steered => {}
        _ = turn.signal::<bool>("go") => {}
    }
}

#[tokio::test(start_paused = true)]
async fn a_follow_up_is_not_lost_to_a_removed_wait() {
    for place in [Place::BeforeAReturn, Place::BeforeASleep, Place::InAStep, Place::InARound] {
        let mut service = Service::new(move |turn, _, version| async move {
            if turn.input() != "task" {
                return Ok(format!("read {}", turn.input()));
            }
            let work = async || -> Result<(), TurnError> {
                until_go(&turn, version).await;
                tokio::time::sleep(secs(10)).await;
                Ok(())
            };
            match place {
                Place::BeforeAReturn => work().await?,
                Place::BeforeASleep => {
                    until_go(&turn, version).await;
                    turn.sleep("nap", secs(600)).await?;
                }
                Place::InAStep => turn.step("work", &work).await?,
                Place::InARound => {
                    let round = |_, ()| async { work().await.map(std::ops::ControlFlow::Break) };
                    turn.repeat("work", (), round).await?;
                }
            }
            Ok("done".to_owned())
        })
        .await;
        let lead = service.begin("task").await;
        service.deploy(2).await;
        service.signal(lead, "go", true).await.unwrap();
        pass(secs(5)).await;
        service.send_input(lead, "one more thing").await.unwrap();
        assert_eq!(service.result().await, "read one more thing", "{place:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_renamed_wait_gets_the_signal_that_woke_the_lead() {
    let mut service = Service::new(async |turn, _, version| {
        let name = if version == 1 { "pay" } else { "payment" };
        Ok(serde_json::json!(turn.wait_for(name).signal::<u32>("paid").await?).to_string())
    })
    .await;
    let lead = service.begin("").await;
    service.deploy(2).await;
    service.signal(lead, "paid", 1250).await.unwrap();
    says(service.result().await, &["1250"]);
}

#[tokio::test(start_paused = true)]
async fn a_message_that_the_old_code_has_read_is_not_given_again() {
    let mut service = Service::new(async |turn, _, version| {
        if version == 1 {
            turn.wait_for("steer").message().await?;
        }
        turn.sleep("nap", secs(600)).await?;
        Ok(format!("read {}", turn.input()))
    })
    .await;
    let lead = service.begin("task").await;
    service.send_input(lead, "shorter").await.unwrap();
    pass(secs(5)).await;
    service.deploy(2).await;
    assert_eq!(service.result().await, "read task");
}

#[tokio::test(start_paused = true)]
async fn the_ask_of_a_slow_branch_stays_open_though_a_run_parks_before_it() {
    let service = Service::new(async |turn, _, _| {
        let slow = async {
            tokio::time::sleep(secs(1)).await;
            turn.approve("publish", "draft").or_message().await
        };
        let other = async {
            turn.step("work", || async {
                tokio::time::sleep(secs(2)).await;
                Ok(())
            })
            .await?;
            turn.sleep("first", secs(600)).await?;
            turn.sleep("second", secs(600)).await?;
            Ok::<_, TurnError>(())
        };
        let (approval, slept) = tokio::join!(slow, other);
        slept?;
        Ok(format!("{:?}", approval?))
    })
    .await;
    service.begin("").await;
    pass(secs(900)).await;
    service.say_yes().await;
    assert_eq!(service.result().await, "Yes");
}

#[tokio::test(start_paused = true)]
async fn a_removed_wait_that_was_the_last_to_begin_gives_its_message_back() {
    let mut service = Service::new(async |turn, _, version| {
        let steered = async {
            if version == 1 {
                turn.wait_for("steer").message().await.unwrap();
            }
        };
        tokio::join!(turn.sleep("nap", secs(600)), steered).0?;
        Ok(format!("read {}", turn.input()))
    })
    .await;
    let lead = service.begin("task").await;
    service.deploy(2).await;
    service.send_input(lead, "one more thing").await.unwrap();
    assert_eq!(service.result().await, "read one more thing");
}

#[tokio::test(start_paused = true)]
async fn a_message_that_a_slow_branch_has_handled_is_not_given_again_after_a_crash() {
    let mut service = Service::new(async |turn, log, _| {
        let slow = async {
            tokio::time::sleep(secs(1)).await;
            turn.wait_for("first").message().await?;
            turn.step("handle", || async { Ok(()) }).await?;
            Ok::<_, TurnError>(turn.wait_for("second").message().timeout(secs(900)).await?)
        };
        let other = async {
            let work = || async {
                log.add("work");
                if log.all().len() == 1 {
                    std::future::pending::<()>().await;
                }
                Ok(())
            };
            turn.step("work", work).await?;
            Ok::<_, TurnError>(turn.sleep("nap", secs(600)).await?)
        };
        let (second, ()) = tokio::try_join!(slow, other)?;
        Ok(format!("{second:?}"))
    })
    .await;
    let lead = service.begin("task").await;
    service.send_input(lead, "only one").await.unwrap();
    pass(secs(5)).await;
    service.deploy(1).await;
    assert_eq!(service.result().await, "Time");
}
