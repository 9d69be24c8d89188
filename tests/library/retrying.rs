//! Carrying on turns that did not complete, and what a root shows of them.

use serde_json::json;
use subagents::{Status::*, *};

use crate::{leads::Log, rig::*};

/// A child logs its input. One that starts with `flaky` fails until it has been retried, and `slow` takes a minute.
async fn child(turn: &Turn, log: &Log) -> TurnResult {
    log.add(turn.input());
    if turn.input().starts_with("flaky") && turn.times_retried() == 0 {
        return Err(TurnError::new("it broke"));
    }
    if turn.input().starts_with("slow") {
        turn.cancellation().run_until_cancelled(pass(secs(60))).await.ok_or(Error::TurnEnded)?;
    }
    Ok(format!("did {}", turn.input()))
}

async fn rig_with<F>(lead: fn(Turn, Log) -> F, root: Root) -> (Rig, Log)
where
    F: Future<Output = TurnResult> + Send + 'static,
{
    let log = Log::default();
    let theirs = log.clone();
    let runner = move |turn: Turn| {
        let log = theirs.clone();
        async move { if turn.spec().name() == "lead" { lead(turn, log).await } else { child(&turn, &log).await } }
    };
    (Rig::of(runner, [spec("lead").on_crash(OnCrash::Resume).escalate()], root).await, log)
}

async fn rig_of<F: Future<Output = TurnResult> + Send + 'static>(lead: fn(Turn, Log) -> F) -> (Rig, Log) {
    rig_with(lead, Root::new("test")).await
}

async fn gather(turn: Turn, log: Log) -> TurnResult {
    turn.step("plan", || async {
        log.add("plan");
        Ok(())
    })
    .await?;
    let results = turn.spawn_group::<String, _, _, _>("all", turn.task().split(' ').map(job)).await?.all().await?;
    Ok(Vec::from_iter(results.into_iter().map(|result| result.value)).join(", "))
}

/// Every way to read the root's status gives the same.
async fn root_status(rig: &Rig) -> Status {
    let observer = rig.observer();
    let status = observer.tree_status(rig.id()).await.unwrap().top().status;
    assert_eq!(observer.overview(rig.id()).await.unwrap().status, status);
    assert_eq!(observer.agent(rig.id()).await.unwrap().status(), status);
    assert_eq!(observer.agent_status(rig.id()).await.unwrap().status, status);
    status
}

#[tokio::test(start_paused = true)]
async fn each_ending_but_success_goes_on_as_the_same_turn() {
    let (rig, log) = rig_with(gather, Root::new("test").limits(Limits::new().max_running(1))).await;
    let [_, flaky, slow, never] = rig.jobs(["fine", "flaky", "slow", "never"]).await;
    pass(secs(1)).await;
    rig.cancel(never).await.unwrap();
    rig.cancel(slow).await.unwrap();
    assert_eq!(root_status(&rig).await, Failed);

    assert_eq!(rig.retry(rig.id()).await.unwrap(), [flaky, slow, never]);
    assert_eq!(rig.retry(rig.id()).await.unwrap(), []);
    let children = rig.all().await;
    assert!(children.iter().all(|child| child.status() == Completed && child.ending().unwrap().turn_id().get() == 1));
    assert_eq!(log.all(), ["fine", "flaky", "slow", "flaky", "slow", "never"]);
    assert_eq!(root_status(&rig).await, Completed);
}

#[tokio::test(start_paused = true)]
async fn a_retry_has_its_whole_timeout_again_and_the_messages_that_were_dropped() {
    let (rig, log) = rig_of(gather).await;
    let slow = rig.spawn(job("slow").timeout(secs(40))).await.unwrap();
    rig.send_input(slow, "more").await.unwrap();
    assert_eq!(statuses(&rig.all().await), [TimedOut]);
    assert_eq!(root_status(&rig).await, TimedOut);
    pass(secs(100)).await;
    rig.retry(slow).await.unwrap();
    pass(secs(39)).await;
    assert_eq!(rig.now().await, [Running]);
    assert_eq!(rig.all().await[0].ending().unwrap().discarded(), 1);
    assert_eq!(log.all(), ["slow", "slow"]);
}

#[tokio::test(start_paused = true)]
async fn a_lead_keeps_its_steps_and_takes_along_the_child_that_failed_it_and_those_it_cancelled() {
    let (mut rig, log) = rig_of(gather).await;
    let lead = rig.spawn(Spawn::new("lead", "fine flaky slow")).await.unwrap();
    rig.all().await;
    assert_eq!(rig.tree().await, [Failed, Completed, Failed, Cancelled]);
    let flaky = rig.observer().list(lead).await.unwrap()[1].id;
    says(rig.refusal(rig.retry(flaky)).await, &["retry that agent instead"]);

    rig.crash().await;
    rig.retry(lead).await.unwrap();
    assert_eq!(rig.all().await[0].output(), Some("did fine, did flaky, did slow"));
    assert_eq!(log.all().iter().filter(|line| ["plan", "fine"].contains(&line.as_str())).count(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_a_lead_has_built_on_stays() {
    let lead = |turn: Turn, _: Log| async move {
        let first = turn.call::<String>("first", job("flaky")).await.unwrap_or("fallback".into());
        let kept = turn.step("keep", || async { Ok(first.clone()) }).await?;
        if turn.times_retried() == 0 { Err(TurnError::new("not yet")) } else { Ok(format!("{first} {kept}")) }
    };
    let (rig, _) = rig_of(lead).await;
    rig.delegate(Spawn::new("lead", "")).await.unwrap();
    rig.retry(rig.id()).await.unwrap();
    assert_eq!(rig.all().await[0].output(), Some("fallback fallback"));
    assert_eq!(rig.tree().await, [Completed, Failed]);
}

#[tokio::test(start_paused = true)]
async fn a_detached_child_is_replaced_also_in_a_group() {
    let (mut rig, _) = rig_of(gather).await;
    let lost = rig.spawn(job("slow").key("k").name("n")).await.unwrap();
    rig.spawn(Spawn::new("lead", "slow fine")).await.unwrap();
    pass(secs(1)).await;
    rig.crash().await;
    assert_eq!(statuses(&rig.all().await), [Detached, Failed]);

    let new = Operator::new(rig.store.clone()).retry(rig.id()).await.unwrap()[0];
    let children = rig.all().await;
    assert_eq!(Vec::from_iter(children.iter().map(Child::is_replaced)), [true, false, false]);
    assert_eq!([children[1].output(), children[2].output()], [Some("did slow, did fine"), Some("did slow")]);
    assert_eq!(rig.spawn(job("slow").key("k").name("n")).await.unwrap(), new);
    assert_eq!(rig.observer().resolve("test/n").await.unwrap(), new);
    assert_eq!(rig.retry(lost).await.unwrap(), []);
    assert_eq!(root_status(&rig).await, Completed);
}

#[tokio::test(start_paused = true)]
async fn a_suspended_parent_sleeps_on_until_its_retried_child_ends() {
    let lead = |turn: Turn, log: Log| async move {
        log.add("lead");
        turn.session().spawn(job("slow").key("k")).await?;
        Ok(turn.input().to_owned())
    };
    let (rig, log) = rig_of(lead).await;
    let lead = rig.spawn(Spawn::new("lead", "task")).await.unwrap();
    pass(secs(1)).await;
    assert_eq!(Operator::new(rig.store.clone()).cancel(rig.id()).await.unwrap(), Cancelled);
    rig.retry(lead).await.unwrap();
    assert_eq!(rig.status(lead).await.unwrap().reason(), Some(QueueReason::Children));
    says(rig.all().await[0].output().unwrap(), &[r#""outcome":"completed""#]);
    assert_eq!(log.all(), ["lead", "slow", "slow", "lead"]);
}

#[tokio::test(start_paused = true)]
async fn an_ask_that_was_open_or_ran_out_of_time_is_open_again() {
    let lead =
        |turn: Turn, _: Log| async move { Ok(turn.approve("publish", &"it").await.map(|()| "done".to_owned())?) };
    let (rig, _) = rig_with(lead, Root::new("test").limits(Limits::new().ask_timeout(secs(10)))).await;
    let lead = rig.delegate(Spawn::new("lead", "")).await.unwrap();
    says(lead.error().unwrap(), &["nobody answered"]);
    rig.retry(lead.id()).await.unwrap();
    pass(secs(9)).await;
    let open = rig.asks().await.unwrap();
    rig.cancel(lead.id()).await.unwrap();
    assert_eq!(rig.asks().await.unwrap(), []);

    rig.retry(lead.id()).await.unwrap();
    pass(secs(9)).await;
    assert_eq!(rig.asks().await.unwrap(), open);
    rig.answer(open[0].0, json!(true)).await.unwrap();
    assert_eq!(rig.all().await[0].output(), Some("done"));
}

#[tokio::test(start_paused = true)]
async fn a_larger_budget_carries_on_what_the_budget_stopped_and_pays_for_nothing_twice() {
    let lead = |turn: Turn, log: Log| async move {
        for round in 0..8 {
            let call = || async {
                turn.check_budget().await?;
                turn.record_usage(Usage::call(1, 1)).await?;
                log.add("call");
                Ok(())
            };
            turn.step(format!("round {round}"), call).await?;
        }
        Ok("done".to_owned())
    };
    let budget = |calls| Root::new("test").limits(Limits::new().max_running(1).budget_calls(calls));
    let (mut rig, log) = rig_with(lead, budget(5)).await;
    rig.spawn_all([job("flaky"), Spawn::new("lead", ""), job("fine")]).await.unwrap();
    assert_eq!(statuses(&rig.all().await), [Failed; 3]);
    assert_eq!(rig.refusal(rig.retry(rig.id())).await, Error::BudgetExhausted);

    rig.root = budget(100);
    rig.crash().await;
    assert_eq!(statuses(&rig.all().await), [Failed, Completed, Completed]);
    assert_eq!(log.all().iter().filter(|line| *line == "call").count(), 8);
}

#[tokio::test(start_paused = true)]
async fn a_root_with_a_runner_goes_on_with_its_own_turn() {
    let (rig, _) = rig_with(gather, Root::new("test").agent("lead")).await;
    rig.tell("flaky fine").await.unwrap();
    assert_eq!(rig.settled(secs(10)).await.unwrap().status(), Failed);
    assert_eq!(rig.retry(rig.id()).await.unwrap(), [rig.id()]);
    assert_eq!(rig.settled(secs(10)).await.unwrap().output(), Some("did flaky, did fine"));
    rig.history().await;
}

#[tokio::test(start_paused = true)]
async fn closing_a_failed_child_does_not_hide_its_failure_from_the_root() {
    let (rig, _) = rig_of(gather).await;
    let [fine, flaky] = rig.jobs(["fine", "flaky"]).await;
    rig.all().await;
    for child in [fine, flaky] {
        rig.close(child).await.unwrap();
        assert_eq!(root_status(&rig).await, Failed);
    }
    rig.delegate(job("instead").replacing(flaky)).await.unwrap();
    assert_eq!(root_status(&rig).await, Completed);
}

#[tokio::test(start_paused = true)]
async fn an_output_that_does_not_fit_the_result_schema_fails_its_turn() {
    let echo = async |turn: Turn| Ok(turn.input().to_owned());
    let specs = [
        spec("count").result_schema(json!({"type": "integer"})),
        spec("word").result_schema(json!({"type": "string"})),
    ];
    let rig = Rig::of(echo, specs, Root::new("test")).await;
    let requests = [("count", " 3\n"), ("count", "three"), ("count", "[]"), ("word", "3"), ("word", "three")];
    rig.spawn_all(requests.map(|(agent, input)| Spawn::new(agent, input))).await.unwrap();
    let children = rig.all().await;
    assert_eq!(statuses(&children), [Completed, Failed, Failed, Completed, Completed]);
    says(children[1].error().unwrap(), &["result_schema", "not JSON"]);
    assert_eq!(children[1].output(), Some("three"));
}
