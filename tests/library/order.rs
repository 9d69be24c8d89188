//! Children that come after their siblings, and the other things that a spawn can name.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use subagents::{Status::*, *};

use crate::rig::*;

/// `flaky` fails until the flag is set.
async fn rig_with_a_flaky_child() -> (Rig, Arc<AtomicBool>) {
    let is_mended = Arc::new(AtomicBool::new(false));
    let flag = is_mended.clone();
    let runner = move |turn: Turn| {
        let fails = turn.input() == "flaky" && !flag.load(SeqCst);
        async move {
            pass(secs(1)).await;
            if fails { Err(TurnError::new("it broke")) } else { Ok(turn.input().to_owned()) }
        }
    };
    (Rig::new(runner).await, is_mended)
}

async fn chain(rig: &Rig, first: &str) -> Vec<AgentId> {
    let requests = [job(first).name("first").key("a"), job("b").key("b").after_key("a"), job("c").after_key("b")];
    rig.spawn_all(requests).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_child_waits_for_all_its_predecessors_without_a_slot_and_through_a_crash() {
    let mut rig = Rig::limited(scripted(), Limits::new().max_running(2)).await;
    let slow = rig.spawn(Spawn::new("resumer", "slow")).await.unwrap();
    let long = rig.spawn(Spawn::new("resumer", "long")).await.unwrap();
    let last = rig.spawn(job("last").after(slow).after(long).timeout(secs(5))).await.unwrap();
    rig.spawn(job("beside")).await.unwrap();

    pass(secs(30)).await;
    assert_eq!(rig.now().await, [Completed, Running, Queued, Completed]);
    rig.crash().await;
    rig.send_input(last, "and this").await.unwrap();
    assert_eq!(rig.status(last).await.unwrap().reason(), Some(QueueReason::After));
    assert_eq!(statuses(&rig.all().await), [Completed; 4]);

    let late = rig.delegate(job("late").after(slow)).await.unwrap();
    assert_eq!(late.output(), Some("late"));
}

#[tokio::test(start_paused = true)]
async fn a_failure_cancels_all_that_come_after_and_a_retry_of_any_brings_all_back() {
    for retried in 0..3 {
        let (rig, is_mended) = rig_with_a_flaky_child().await;
        let ids = chain(&rig, "flaky").await;
        let children = rig.all().await;
        assert_eq!(statuses(&children), [Failed, Cancelled, Cancelled]);
        assert_eq!(children[1].stop_reason(), Some(StopReason::PredecessorFailed));
        says(children[1].error().unwrap(), &["comes after \"first\""]);

        is_mended.store(true, SeqCst);
        assert_eq!(rig.retry(ids[retried]).await.unwrap(), ids);
        assert_eq!(rig.now().await, [Running, Queued, Queued]);
        let children = rig.all().await;
        assert_eq!(children.iter().map(Child::output).collect::<Vec<_>>(), [Some("flaky"), Some("b"), Some("c")]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_follow_up_or_a_replacement_brings_them_back_too() {
    let (rig, _) = rig_with_a_flaky_child().await;
    let ids = chain(&rig, "flaky").await;
    rig.all().await;
    rig.send_input(ids[0], "try it another way").await.unwrap();
    assert_eq!(statuses(&rig.all().await), [Completed; 3]);

    let (rig, _) = rig_with_a_flaky_child().await;
    let ids = chain(&rig, "flaky").await;
    rig.all().await;
    rig.spawn(job("better").replacing(ids[0])).await.unwrap();
    assert_eq!(statuses(&rig.all().await), [Failed, Completed, Completed, Completed]);
}

#[tokio::test(start_paused = true)]
async fn replacing_a_child_at_work_cancels_only_that_child() {
    let rig = Rig::new(scripted()).await;
    let ids = chain(&rig, "hang").await;
    rig.spawn(job("slow").replacing(ids[0])).await.unwrap();
    assert_eq!(statuses(&rig.all().await), [Cancelled, Completed, Completed, Completed]);
    assert_eq!(rig.endings_of(ids[1]).await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn those_after_a_detached_child_follow_its_replacement() {
    let mut rig = Rig::new(scripted()).await;
    let ids = chain(&rig, "long").await;
    rig.crash().await;
    assert_eq!(rig.now().await, [Detached, Cancelled, Cancelled]);
    rig.close(ids[1]).await.unwrap();
    rig.retry(rig.id()).await.unwrap();
    assert_eq!(statuses(&rig.all().await), [Detached, Closed, Completed, Completed, Completed]);
}

#[tokio::test(start_paused = true)]
async fn a_child_that_was_cancelled_by_hand_stays_so() {
    let rig = Rig::new(scripted()).await;
    let ids = chain(&rig, "slow").await;
    rig.cancel(ids[1]).await.unwrap();
    assert_eq!(statuses(&rig.all().await), [Completed, Cancelled, Cancelled]);
}

#[tokio::test(start_paused = true)]
async fn a_replacement_that_comes_after_a_dependent_makes_no_deadlock() {
    let rig = Rig::new(scripted()).await;
    let ids = chain(&rig, "hang").await;
    rig.spawn(job("slow").replacing(ids[0]).after(ids[1])).await.unwrap();
    assert_eq!(statuses(&rig.all().await), [Cancelled; 4]);
}

#[tokio::test(start_paused = true)]
async fn what_a_spawn_names_must_exist() {
    let rig = Rig::new(scripted()).await;
    assert!(matches!(rig.refusal(rig.spawn(job("a").after(AgentId::generate()))).await, Error::UnknownAgent { .. }));
    assert!(matches!(rig.refusal(rig.spawn(job("a").after(rig.id()))).await, Error::NotAChild { .. }));
    let backwards = [job("a").key("a").after_key("b"), job("b").key("b")];
    says(rig.refusal(rig.spawn_all(backwards)).await, &["\"b\"", "no earlier request"]);
    says(rig.refusal(rig.spawn(job("a").base("main"))).await, &["has no workspace"]);
    says(rig.refusal(rig.spawn(Spawn::of(spec("own").check(" "), "a"))).await, &["`check` is empty"]);
}

#[tokio::test(start_paused = true)]
async fn the_calls_of_a_group_can_come_after_each_other() {
    let runner = async |turn: Turn| {
        if turn.input() != "lead" {
            pass(secs(if turn.input() == "slow" { 5 } else { 1 })).await;
            return Ok(turn.input().to_owned());
        }
        let calls = [job("slow").key("a"), job("quick").key("b").after_key("a")];
        let mut results = turn.spawn_group("work", calls).await?.stream();
        Ok(results.next().await.unwrap()?.key.to_string())
    };
    let rig = Rig::new(runner).await;
    let lead = rig.spawn(job("lead")).await.unwrap();
    rig.all().await;
    let ended: Vec<_> =
        rig.history().await.iter().filter_map(|it| it.event().ending()?.output().map(String::from)).collect();
    assert_eq!(ended[..2], ["slow", "quick"], "{lead}");
}

#[tokio::test(start_paused = true)]
async fn a_child_of_its_own_spec_that_needs_no_budget_runs_when_the_budget_is_spent() {
    let runner = async |turn: Turn| {
        if turn.input() == "spend" {
            turn.record_usage(Usage::call(1, 1)).await?;
        }
        Ok(turn.spec().get_instructions().to_owned())
    };
    let rig = Rig::limited(runner, Limits::new().budget_calls(1)).await;
    rig.delegate(job("spend")).await.unwrap();
    assert_eq!(rig.refusal(rig.spawn(job("more"))).await, Error::BudgetExhausted);
    let free = ["one", "two"].map(|text| Spawn::of(spec("unlisted").instructions(text), "").needs_no_budget());
    rig.spawn_all(free).await.unwrap();
    assert_eq!(rig.all().await[1..].iter().map(Child::output).collect::<Vec<_>>(), [Some("one"), Some("two")]);
}
