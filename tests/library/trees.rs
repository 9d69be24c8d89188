//! Nesting, suspension, the tree's cap and cancellation down the tree.

use serde_json::json;
use subagents::{Status::*, testing::*, *};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn depth_is_absolute() {
    let rig = Rig::new(scripted().on("deeper", script().spawn(job("deeper")).wait(Wait::all()))).await;
    rig.jobs(["deeper"]).await;
    rig.all().await;
    assert_eq!(rig.tree().await, [Completed, Completed, Failed]);
    let tree = rig.observer().tree_status(rig.id()).await.unwrap();
    says(tree.agents()[3].error.clone().unwrap(), &["depth would be 4, and the limit is 3"]);
}

#[tokio::test(start_paused = true)]
async fn waiting_parents_lend_their_slots_to_their_children() {
    let runner = scripted().on("parent", script().spawn(job("slow")).wait(Wait::all().forever()));
    let rig = Rig::limited(runner, Limits::new().max_tree_running(2)).await;
    rig.jobs(["parent", "parent"]).await;
    rig.all().await;
    assert_eq!(rig.tree().await, [Completed; 4]);
}

#[tokio::test(start_paused = true)]
async fn a_parent_that_returns_above_work_is_suspended_and_holds_nothing() {
    let runner = scripted().on("parent", script().spawn(job("slow")).spawn(job("long")));
    let rig = Rig::limited(runner.clone(), Limits::new().max_running(2)).await;
    let [parent] = rig.jobs(["parent"]).await;
    pass(secs(10)).await;
    assert_eq!(rig.status(parent).await.unwrap().reason(), Some(QueueReason::Children));
    assert!(rig.inbox().await.is_empty(), "its parent is not told that it is done");
    let slots = rig.diagnostics().await.unwrap().slots;
    assert_eq!((slots.running, slots.tree_running, rig.runtime.actor().get_children().len()), (0, 1, 1));

    assert_eq!(rig.all().await[0].ending().unwrap().turn_id().get(), 1);
    assert_eq!(runner.runs().iter().filter(|input| input.contains("turn ended")).count(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_child_that_ends_during_its_parents_last_step_is_not_missed() {
    for last_step in [999, 1000, 1001] {
        let rig = Rig::new(scripted().on("parent", script().spawn(job("slow")).sleep(ms(last_step)))).await;
        rig.jobs(["parent"]).await;
        says(rig.all().await[0].output().unwrap(), &["turn ended]"]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_ending_that_a_wait_gave_starts_no_later_turn() {
    let runner = scripted().on("parent", script().spawn(job("slow")).wait(Wait::all()));
    let rig = Rig::new(runner.clone()).await;
    rig.jobs(["parent"]).await;
    rig.all().await;
    pass(secs(10)).await;
    assert_eq!(runner.runs(), ["parent", "slow"]);
}

#[tokio::test(start_paused = true)]
async fn nothing_starts_in_a_tree_after_its_cancel() {
    let breed = (0..50).fold(script(), |script, _| script.usage(Usage::call(1, 1)).spawn(job("breed")).sleep(ms(10)));
    let runner = scripted().on("breed", breed);
    let rig = Rig::limited(runner.clone(), Limits::new().max_depth(20)).await;
    let [top] = rig.jobs(["breed"]).await;
    pass(ms(25)).await;
    rig.cancel(top).await.unwrap();
    let count =
        async || (runner.runs().len(), rig.tree().await.len(), rig.observer().state(top).await.unwrap().usage());
    let at_cancel = count().await;
    pass(secs(60)).await;
    assert!(at_cancel.1 > 20);
    assert_eq!(count().await, at_cancel);
    assert!(rig.tree().await.iter().all(|status| status.is_terminal()));
    rig.history().await;
}

#[tokio::test(start_paused = true)]
async fn a_failure_cancels_what_works_below_and_only_input_from_above_revives() {
    let runner = scripted()
        .on("top", script().spawn(job("middle")).spawn(job("done")).sleep(secs(1)).fail("no"))
        .on("middle", script().spawn(job("long")));
    let rig = Rig::new(runner).await;
    let [top] = rig.jobs(["top"]).await;
    rig.all().await;
    assert_eq!(rig.tree().await, [Failed, Cancelled, Cancelled, Completed]);
    let middle = rig.observer().list(top).await.unwrap()[0].id;
    assert_eq!(rig.endings_of(middle).await[0].stop_reason(), StopReason::ParentEnded);
    pass(secs(1)).await;
    says(rig.refusal(Operator::new(rig.store.clone()).send_input(middle, "more")).await, &["nothing starts below"]);
    rig.close(top).await.unwrap();
    assert_eq!(rig.tree().await, [Closed; 4]);
}

#[tokio::test(start_paused = true)]
async fn finish_delivers_its_result_and_closes_the_child_with_its_idle_descendants() {
    let finishes = script().spawn(job("a")).wait(Wait::all()).finish(json!({"z": 1, "a": [true]})).reply("ignored");
    let rig = Rig::new(scripted().on("lead", finishes)).await;
    let [id] = rig.jobs(["lead"]).await;
    pass(secs(1)).await;
    assert_eq!(rig.inbox().await, [format!(r#"[agent {id} finished] {{"a":[true],"z":1}}"#)]);
    assert_eq!(rig.tree().await, [Closed, Closed]);
    assert!(rig.wait_outcome(Wait::all()).await.unwrap().is_complete());
}

#[tokio::test(start_paused = true)]
async fn finish_is_refused_with_its_cause() {
    let runner = scripted()
        .on("busy", script().spawn(job("long")).finish(json!(1)))
        .on("unread", script().sleep(secs(1)).finish(json!(1)))
        .on("text", script().finish(json!("one")));
    let typed = spec("typed").result_schema(json!({"type": "integer"}));
    let rig = Rig::of(runner.clone(), [typed], Root::new("test")).await;
    let ids = rig.spawn_all(["busy", "unread", "text"].map(|input| Spawn::new("typed", input))).await.unwrap();
    rig.send_input(ids[1], "wait").await.unwrap();
    for (child, cause) in rig.all().await.iter().zip(["queued or running", "unread", "not of type \"integer\""]) {
        says(child.error().unwrap(), &[cause]);
    }
    let root = Rig::of(runner, [], Root::new("test").agent("worker")).await;
    root.tell("text").await.unwrap();
    says(root.settled(secs(1)).await.unwrap().error().unwrap(), &["a root has no parent"]);
}

#[tokio::test(start_paused = true)]
async fn a_turn_may_delegate_four_times() {
    let rig = Rig::new(async |turn: Turn| {
        for n in 0..5 * usize::from(turn.depth() == 1) {
            turn.session().delegate(job(&n.to_string())).await?;
        }
        Ok(String::new())
    })
    .await;
    let lead = rig.delegate(job("lead")).await.unwrap();
    says(lead.error().unwrap(), &["delegations in this turn would be 5, and the limit is 4"]);
    assert_eq!(rig.tree().await[1..], [Completed; 4]);
}

#[tokio::test(start_paused = true)]
async fn a_budget_is_overrun_only_by_calls_already_under_way() {
    let spender = async |turn: Turn| loop {
        turn.check_budget().await?;
        pass(secs(1)).await;
        turn.record_usage(Usage::call(90, 10).cost(0.01)).await?;
    };
    let caps = Limits::new().max_running(20);
    for limits in [caps.clone().budget_calls(1), caps.clone().budget_tokens(100), caps.budget_usd(0.01)] {
        let rig = Rig::limited(spender, limits).await;
        rig.jobs(["spend"; 25]).await;
        assert!(rig.all().await.iter().all(|child| child.stop_reason() == Some(StopReason::BudgetExhausted)));
        assert_eq!(rig.observer().state(rig.id()).await.unwrap().usage().calls(), 20);
        assert_eq!(rig.refusal(rig.spawn(job("more"))).await, Error::BudgetExhausted);
    }
}

#[tokio::test(start_paused = true)]
async fn cancelling_a_host_root_cancels_its_children_and_closing_it_is_final() {
    let rig = Rig::new(ScriptedRunner::new().otherwise(script().sleep(secs(60)))).await;
    rig.jobs(["a", "b"]).await;
    let operator = Operator::new(rig.store.clone());
    assert_eq!((operator.close(rig.id()).await, rig.now().await), (Ok(Cancelled), vec![Cancelled; 2]));
    assert_eq!(operator.close(rig.id()).await, Ok(Closed));
    says(rig.refusal(rig.spawn(job("c"))).await, &["closed", "use another root"]);
}
