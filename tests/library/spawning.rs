//! Spawns, keys, the queue and follow-up input.

use subagents::{Status::*, testing::*, *};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn an_unread_result_holds_no_slot() {
    let rig = Rig::limited(scripted(), Limits::new().max_running(1)).await;
    rig.jobs(["a"]).await;
    pass(ms(1)).await;
    rig.jobs(["slow"]).await;
    assert_eq!(rig.now().await, [Completed, Running]);
}

#[tokio::test(start_paused = true)]
async fn children_past_the_cap_queue_in_order() {
    let runner = ScriptedRunner::new().otherwise(script().sleep(secs(1)));
    let rig = Rig::limited(runner.clone(), Limits::new().max_running(2)).await;
    let [.., last] = rig.jobs(["1", "2", "3", "4", "5"]).await;
    assert_eq!(rig.now().await, [Running, Running, Queued, Queued, Queued]);
    assert_eq!(rig.status(last).await.unwrap().reason(), Some(QueueReason::Slot));
    assert_eq!(statuses(&rig.all().await), [Completed; 5]);
    assert_eq!(runner.runs(), ["1", "2", "3", "4", "5"]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_with_one_bad_request_spawns_nothing() {
    let rig = Rig::limited(scripted(), Limits::new().max_agents(2)).await;
    let unknown = rig.refusal(rig.spawn_all([job("a"), Spawn::new("wroker", "b")])).await;
    assert!(matches!(unknown, Error::UnknownAgentType { .. }));
    says(unknown, &["wroker", "resumer, worker"]);

    let huge = rig.refusal(rig.spawn_all([job("a"), job(&"x".repeat((4 << 20) + 1))])).await;
    assert!(matches!(huge, Error::OverLimit { limit: Limit::MaxTextBytes, max: 4_194_304, .. }));
    let many = rig.refusal(rig.spawn_all(["a", "b", "c"].map(job))).await;
    assert!(matches!(many, Error::OverLimit { limit: Limit::MaxAgents, max: 2, needed: 3, .. }));
    rig.jobs(["a", &"x".repeat(4 << 20)]).await;
}

#[tokio::test(start_paused = true)]
async fn closed_children_leave_room_in_the_tree() {
    let rig = Rig::limited(scripted(), Limits::new().max_agents(1)).await;
    let [first] = rig.jobs(["a"]).await;
    rig.all().await;
    says(rig.refusal(rig.spawn(job("b"))).await, &["close children"]);
    rig.close(first).await.unwrap();
    rig.jobs(["b"]).await;
}

#[tokio::test(start_paused = true)]
async fn an_unknown_id_is_an_error_that_lists_the_children() {
    let rig = Rig::new(scripted()).await;
    let [child] = rig.jobs(["long"]).await;
    let nobody = AgentId::generate();
    for error in [
        rig.refusal(rig.cancel(nobody)).await,
        rig.refusal(rig.close(nobody)).await,
        rig.refusal(rig.status(nobody)).await,
        rig.refusal(rig.send_input(nobody, "hello")).await,
        rig.refusal(rig.wait(Wait::all().ids([nobody]))).await,
    ] {
        assert!(matches!(error, Error::UnknownAgent { .. }));
        says(error, &[&nobody.to_string(), &child.to_string()]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_name_is_trimmed_and_left_out_if_blank() {
    let rig = Rig::new(scripted()).await;
    rig.spawn_all([job("a").name("  lib.rs\n"), job("b").name(" \t")]).await.unwrap();
    assert_eq!(rig.all().await.iter().map(Child::name).collect::<Vec<_>>(), [Some("lib.rs"), None]);
}

#[tokio::test(start_paused = true)]
async fn a_key_gives_the_first_answer_also_after_a_restart() {
    let runner = scripted();
    let mut rig = Rig::new(runner.clone()).await;
    let ids = rig.spawn_all([job("z"), job("a").name("n").key("k"), job("a").name("n ").key("k")]).await.unwrap();
    assert_eq!(ids[1], ids[2]);
    rig.all().await;
    rig.send_input(ids[1], Input::new("more").key("s")).await.unwrap();
    rig.all().await;
    rig.crash().await;

    assert_eq!(rig.spawn(job("a").name(" n").key("k")).await, Ok(ids[1]));
    assert_eq!(rig.send_input(ids[1], Input::new("more").key("s")).await, Ok(Completed));
    for error in [
        rig.refusal(rig.spawn(job("b").name("n").key("k"))).await,
        rig.refusal(rig.spawn(job("a").key("k"))).await,
        rig.refusal(rig.spawn(Spawn::new("resumer", "a").name("n").key("k"))).await,
        rig.refusal(rig.spawn_all([job("1").key("new"), job("2").key("new")])).await,
        rig.refusal(rig.send_input(ids[1], Input::new("other").key("s"))).await,
        rig.refusal(rig.send_input(ids[0], Input::new("more").key("s"))).await,
    ] {
        assert!(matches!(error, Error::KeyConflict { .. }), "{error}");
    }
    assert_eq!(runner.runs(), ["z", "a", "more"]);
    assert_eq!(rig.list().await.unwrap().iter().map(Child::key).collect::<Vec<_>>(), [None, Some("k")]);
}

#[tokio::test(start_paused = true)]
async fn a_key_still_names_its_child_after_the_spec_is_edited() {
    let mut rig = Rig::new(scripted()).await;
    let id = rig.spawn(job("a").key("k")).await;
    rig.builder = std::sync::Arc::new(|| Runtime::builder().agent(spec("worker").instructions("New"), scripted()));
    rig.crash().await;
    assert_eq!(rig.spawn(job("a").key("k")).await, id);
}

#[tokio::test(start_paused = true)]
async fn two_parents_can_use_one_key() {
    let rig = Rig::new(scripted().on("parent", script().spawn(job("a").key("call_1")).wait(Wait::all()))).await;
    let other = rig.runtime.session("other").await.unwrap();
    assert_ne!(other.spawn(job("a").key("call_1")).await, rig.spawn(job("a").key("call_1")).await);
    rig.jobs(["parent", "parent"]).await;
    rig.all().await;
    assert_eq!(rig.tree().await, [Completed; 5]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_commit_leaves_no_half_made_child() {
    let runner = scripted();
    let mut rig = Rig::new(runner.clone()).await;
    rig.store.cue(0, Fault::Refuse(StoreErrorKind::Full));
    let error = rig.spawn_all(["a", "b"].map(job)).await.unwrap_err();
    assert!(matches!(error, Error::Store(error) if error.kind() == StoreErrorKind::Full));
    assert_eq!(rig.now().await, []);
    rig.crash().await;
    assert_eq!((rig.now().await, runner.runs().len()), (vec![], 0));
}

#[tokio::test(start_paused = true)]
async fn a_commit_whose_answer_was_lost_is_found_by_its_key_and_runs_once() {
    let runner = scripted();
    let rig = Rig::new(runner.clone()).await;
    rig.store.cue(0, Fault::LoseAnswer);
    assert!(rig.spawn(job("a").key("k")).await.unwrap_err().is_transient());
    rig.spawn(job("a").key("k")).await.unwrap();
    assert_eq!((statuses(&rig.all().await), runner.runs()), (vec![Completed], vec!["a".into()]));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_visible_before_its_commit() {
    let runner = scripted();
    let rig = Rig::new(runner.clone()).await;
    rig.store.cue(0, Fault::Stall);
    let mut calls = Box::pin(async { tokio::join!(rig.spawn(job("a")), rig.list()) });
    assert!(tokio::time::timeout(secs(5), &mut calls).await.is_err());
    assert!(tokio::time::timeout(secs(5), rig.list()).await.is_err(), "a read must not show what may be lost");
    assert_eq!((runner.runs().len(), rig.tree().await.len()), (0, 0));
    rig.store.mend();
    assert_eq!(calls.await.1.unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn input_restarts_an_ended_child_and_a_closed_one_refuses_it() {
    let rig = Rig::new(scripted()).await;
    let mut ids = rig.jobs(["a", "fail", "long"]).await.to_vec();
    ids.push(rig.spawn(job("long").timeout(secs(1))).await.unwrap());
    rig.cancel(ids[2]).await.unwrap();
    assert_eq!(statuses(&rig.all().await), [Completed, Failed, Cancelled, TimedOut]);
    for &id in &ids {
        assert_eq!(rig.send_input(id, "again").await, Ok(Running));
    }
    for child in rig.all().await {
        assert_eq!((child.output(), child.ending().unwrap().turn_id().get()), (Some("again"), 2));
    }
    rig.close(ids[0]).await.unwrap();
    let error = rig.refusal(rig.send_input(ids[0], "more")).await;
    assert!(matches!(error, Error::Ended { status: Closed, .. }));
}

#[tokio::test(start_paused = true)]
async fn a_wait_after_a_send_gives_the_answer_to_that_send() {
    let rig = Rig::new(scripted()).await;
    let [id] = rig.jobs(["slow"]).await;
    rig.send_input(id, "second").await.unwrap();
    assert_eq!(rig.all().await[0].output(), Some("second"));
}

#[tokio::test(start_paused = true)]
async fn a_runtime_serves_all_its_trees_within_its_capacity() {
    let runner = ScriptedRunner::new().otherwise(script().sleep(secs(1)));
    let builder = Runtime::builder().store(MemoryStore::new()).agent(spec("worker"), runner.clone());
    let runtime = builder.capacity(1).start().await.unwrap();
    let a = runtime.session("a").await.unwrap();
    let b = runtime.session("b").await.unwrap();
    a.spawn_all(["a"; 4].map(job)).await.unwrap();
    b.spawn(job("b")).await.unwrap();
    pass(ms(2500)).await;
    assert_eq!(runner.runs(), ["a", "a", "b"]);
    assert!(a.wait_outcome(Wait::all()).await.unwrap().is_complete());
}
