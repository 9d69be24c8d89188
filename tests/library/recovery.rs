//! What a restart makes of a tree.

use std::sync::Arc;

use subagents::{Status::*, testing::*, *};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn an_unread_result_is_delivered_once_after_a_crash() {
    let runner = scripted();
    let mut rig = Rig::new(runner.clone()).await;
    rig.jobs(["a"]).await;
    rig.crash().await;
    assert_eq!(rig.wait(Wait::any()).await.unwrap()[0].output(), Some("a"));
    rig.crash().await;
    assert_eq!(rig.wait(Wait::any()).await, Ok(vec![]));
    assert_eq!((rig.inbox().await.len(), runner.runs().len()), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn ended_children_stay_a_running_one_detaches_and_a_queued_one_runs() {
    let mut rig = Rig::limited(scripted(), Limits::new().max_running(1)).await;
    let [closed, _, running, _] = rig.jobs(["a", "b", "long", "c"]).await;
    pass(ms(1)).await;
    rig.close(closed).await.unwrap();
    rig.crash().await;
    assert_eq!(statuses(&rig.all().await), [Closed, Completed, Detached, Completed]);
    assert_eq!([rig.close(running).await, rig.cancel(running).await], [Ok(Detached), Ok(Detached)]);
    assert!(matches!(rig.refusal(rig.send_input(running, "x")).await, Error::Ended { status: Detached, .. }));
}

#[tokio::test(start_paused = true)]
async fn a_child_resumes_three_times_and_then_detaches() {
    let mut rig = Rig::new(async |turn: Turn| {
        turn.progress(format!("{} {}", turn.id(), turn.attempt())).await?;
        std::future::pending().await
    })
    .await;
    rig.spawn(Spawn::new("resumer", "a")).await.unwrap();
    for expected in [Running, Running, Running, Detached] {
        rig.crash().await;
        assert_eq!(rig.now().await, [expected]);
    }
    let attempt = |record: lifecycle::Record| match record.event() {
        lifecycle::Event::Progressed { text, .. } => Some(text.to_string()),
        _ => None,
    };
    assert_eq!(rig.history().await.into_iter().filter_map(attempt).collect::<Vec<_>>(), ["1 1", "1 2", "1 3", "1 4"]);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_drains_starts_nothing_and_spends_no_attempt() {
    let runner = scripted();
    let mut rig = Rig::limited(runner.clone(), Limits::new().max_running(3)).await;
    rig.spawn_all([job("slow"), job("hang"), Spawn::new("resumer", "long"), job("queued")]).await.unwrap();
    rig.runtime.shutdown().await.unwrap();
    assert_eq!(rig.tree().await, [Completed, Detached, Queued, Queued]);
    assert_eq!((runner.runs().len(), rig.list().await), (3, Err(Error::Stopped)));
    for _ in 0..5 {
        rig.restart().await;
        rig.runtime.shutdown().await.unwrap();
    }
    rig.restart().await;
    let children = rig.all().await;
    assert_eq!(statuses(&children), [Completed, Detached, Completed, Completed]);
    assert_eq!(children[1].stop_reason(), Some(StopReason::Shutdown));
}

#[tokio::test(start_paused = true)]
async fn an_ancestors_ending_comes_before_a_deadline_and_that_before_the_crash_policy() {
    let late = || Spawn::new("resumer", "long").timeout(secs(5));
    let mut rig = Rig::new(scripted().on("parent", script().spawn(late()).hang())).await;
    rig.spawn_all([job("parent"), late()]).await.unwrap();
    pass(ms(1)).await;
    rig.kill().await;
    pass(secs(10)).await;
    rig.restart().await;
    assert_eq!(rig.tree().await, [Detached, Cancelled, TimedOut]);
}

#[tokio::test(start_paused = true)]
async fn a_root_can_be_opened_so_that_nothing_starts() {
    let runner = scripted();
    let mut rig = Rig::limited(runner.clone(), Limits::new().max_running(1)).await;
    rig.spawn_all([Spawn::new("resumer", "long"), job("queued")]).await.unwrap();
    rig.root = Root::new("test").detach_queued();
    rig.crash().await;
    assert_eq!((statuses(&rig.all().await), runner.runs().len()), (vec![Detached, Detached], 1));
}

#[tokio::test(start_paused = true)]
async fn a_child_with_no_runner_stays_queued_and_the_outcome_says_why() {
    let mut rig = Rig::limited(scripted(), Limits::new().max_running(1)).await;
    rig.spawn_all([job("long"), job("stranded"), Spawn::new("resumer", "a")]).await.unwrap();
    rig.builder = Arc::new(|| Runtime::builder().runner("resumer", scripted()));
    rig.crash().await;
    let outcome = rig.wait_outcome(Wait::all()).await.unwrap();
    assert_eq!(rig.now().await, [Detached, Queued, Completed]);
    says(outcome.summary(), &["No runner is registered here for worker"]);
}

#[tokio::test(start_paused = true)]
async fn a_suspended_parent_waits_through_a_crash() {
    let runner = scripted().on("parent", script().spawn(Spawn::new("resumer", "long")));
    let mut rig = Rig::new(runner).await;
    rig.jobs(["parent"]).await;
    rig.crash().await;
    assert_eq!(rig.tree().await, [Queued, Running]);
    says(rig.all().await[0].output().unwrap(), &[r#""outcome":"completed""#]);
}

#[tokio::test(start_paused = true)]
async fn a_root_with_a_runner_never_detaches() {
    let mut rig = Rig::of(scripted(), [], Root::new("test").agent("worker")).await;
    rig.tell("hang").await.unwrap();
    for expected in [Running, Running, Running, Failed] {
        rig.crash().await;
        assert_eq!(rig.settled(ms(1)).await.unwrap().status(), expected);
    }
    rig.tell("hello").await.unwrap();
    assert_eq!(rig.settled(secs(1)).await.unwrap().output(), Some("hello"));
    says(rig.runtime.session(Root::new("test").agent("resumer")).await.unwrap_err(), &["created as a `worker`"]);
}

#[tokio::test(start_paused = true)]
async fn a_result_outlasts_a_store_that_is_away() {
    let runner = scripted();
    let rig = Rig::new(runner.clone()).await;
    rig.jobs(["slow"]).await;
    rig.store.always(Fault::Refuse(StoreErrorKind::Unavailable));
    let (children, ()) = tokio::join!(rig.all(), async {
        pass(secs(20)).await;
        rig.store.mend();
    });
    assert_eq!((statuses(&children), runner.runs().len()), (vec![Completed], 1));
}

#[tokio::test(start_paused = true)]
async fn a_tree_has_one_owner_and_a_rival_takes_no_child_for_dead() {
    let rig = Rig::new(scripted()).await;
    rig.jobs(["long"]).await;
    let rival = (rig.builder)().store(rig.store.clone()).start().await.unwrap();
    assert!(matches!(rival.session("test").await, Err(Error::Owned { .. })));
    assert_eq!(statuses(&rig.all().await), [Completed]);
    rig.runtime.shutdown().await.unwrap();
    assert_eq!(rival.session("test").await.unwrap().id(), rig.id());
}

#[tokio::test]
async fn the_memory_store_conforms() {
    store_conformance(MemoryStore::new()).await;
}

/// Takes its children's endings in the way that its task names, and gives their outputs, call by call.
async fn gather(turn: Turn) -> TurnResult {
    let session = turn.session();
    session.spawn_all(["a", "b", "slow", "long"].map(|input| Spawn::new("resumer", input).key(input))).await?;
    let mut calls = Vec::new();
    loop {
        let children = match turn.input().parse() {
            Ok(count) => session.wait(Wait::count(count).forever()).await?,
            Err(_) => session.endings().next().await.transpose()?.into_iter().collect(),
        };
        calls.push(children.iter().filter_map(Child::output).collect::<Vec<_>>().join(" "));
        if turn.attempt() == 1 && calls.concat().contains("slow") && turn.name() == Some("retried") {
            return Err(TurnError::transient("it broke"));
        } else if children.is_empty() {
            return Ok(calls.join("|"));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_repeated_attempt_gets_again_the_endings_that_the_lost_one_took() {
    for (way, expected) in
        [("stream", "a|b|slow|long|"), ("2", "a b|slow long|"), ("3", "a b slow|long|"), ("9", "a b slow long|")]
    {
        for name in ["crashed", "retried"] {
            let lead = spec("lead").on_crash(OnCrash::Resume).retry(Retry::attempts(2));
            let builder = move || {
                let builder = Runtime::builder().agent(lead.clone(), gather);
                builder.agent(spec("resumer").on_crash(OnCrash::Resume), scripted())
            };
            let mut rig = Rig::start(FaultyStore::new(MemoryStore::new()), Arc::new(builder), Root::new("test")).await;
            rig.spawn(Spawn::new("lead", way).name(name)).await.unwrap();
            if name == "crashed" {
                pass(secs(5)).await;
                rig.crash().await;
            }
            assert_eq!(rig.all().await[0].output(), Some(expected), "{way}, {name}");
        }
    }
}
