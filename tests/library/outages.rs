//! A store that fails under running turns, and processes that share one.

use std::sync::Arc;

use subagents::{Status::*, store::Store, testing::*, *};

use crate::rig::*;

const FAULTS: [Fault; 6] = [
    Fault::Refuse(StoreErrorKind::Unavailable),
    Fault::Refuse(StoreErrorKind::Full),
    Fault::Refuse(StoreErrorKind::ReadOnly),
    Fault::LoseAnswer,
    Fault::Stall,
    Fault::StallAnswer,
];

async fn fail_for(rig: &Rig, fault: Fault, seconds: u64) {
    rig.store.always(fault);
    pass(secs(seconds)).await;
    rig.store.mend();
}

/// A host that runs no turn, and owns the tree. The turns run on another worker.
async fn with_worker(runner: impl Runner, lease: std::time::Duration) -> (Rig, Runtime) {
    let shared = MemoryStore::with_lease(lease);
    let host = Arc::new(|| Runtime::builder().declare(spec("worker")));
    let rig = Rig::start(FaultyStore::new(shared.clone()), host, Root::new("test")).await;
    (rig, Runtime::builder().store(shared).agent(spec("worker"), runner).start().await.unwrap())
}

#[tokio::test(start_paused = true)]
async fn each_call_of_a_turn_outlasts_each_fault_once_and_the_default_deadline_stands() {
    let calls = async |turn: Turn| {
        if turn.depth() == 2 {
            return Ok(String::new());
        }
        let session = turn.session();
        for step in 0..5 {
            pass(secs(1)).await;
            match step {
                0 => turn.note(&step).await?,
                1 => turn.record_usage(Usage::call(1, 1)).await?,
                2 => {
                    session.send_input(session.root(), "news").await?;
                }
                3 => {
                    session.spawn(job("leaf")).await?;
                }
                _ => {
                    session.wait(Wait::all()).await?;
                }
            }
        }
        Ok(format!("{} {}", turn.notes::<u8>().await?.len(), session.list().await?.len()))
    };
    for (fault, step) in FAULTS.into_iter().flat_map(|fault| (0..5).map(move |step| (fault, step))) {
        let rig = Rig::limited(calls, Limits::new().turn_timeout(secs(6))).await;
        rig.jobs(["a"]).await;
        pass(secs(step) + ms(500)).await;
        fail_for(&rig, fault, 100).await;
        pass(secs(10)).await;
        assert_eq!(rig.inbox().await[0], "news");
        let child = rig.all().await.remove(0);
        let sent = rig.history().await.iter().filter(|record| record.event().name() == "received").count();
        assert_eq!((child.output(), child.usage().calls(), sent), (Some("1 1"), 1, 1), "{fault:?} at {step}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiting_lead_outlasts_an_outage_longer_than_its_timeout_with_few_tries() {
    for fault in [Fault::Refuse(StoreErrorKind::Unavailable), Fault::Refuse(StoreErrorKind::Full), Fault::Stall] {
        let runner = async |turn: Turn| {
            if turn.input() == "leaf" {
                pass(secs(5)).await;
                return Ok(String::new());
            }
            turn.session().spawn_all(["leaf"; 3].map(job)).await?;
            Ok(turn.session().wait_outcome(Wait::all()).await?.tally())
        };
        let rig = Rig::limited(runner, Limits::new().max_running(1)).await;
        rig.jobs(["lead"]).await;
        pass(secs(1)).await;
        let before = rig.store.commits();
        fail_for(&rig, fault, 60).await;
        assert!(rig.store.commits() - before < 70, "{} tries in a minute", rig.store.commits() - before);
        assert_eq!(rig.all().await[0].output(), Some("3 completed"), "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_runner_is_judged_by_when_it_returned_and_not_by_when_that_was_recorded() {
    let runner = || scripted().on("early", script().sleep(ms(1500))).on("late", script().sleep(secs(5)));
    let requests = || ["early", "late"].map(|input| job(input).timeout(secs(4)));
    for fault in FAULTS {
        let here = Rig::new(runner()).await;
        let (elsewhere, _worker) = with_worker(runner(), secs(600)).await;
        for rig in [here, elsewhere] {
            rig.spawn_all(requests()).await.unwrap();
            pass(secs(1)).await;
            fail_for(&rig, fault, 8).await;
            assert_eq!(statuses(&rig.all().await), [Completed, TimedOut], "{fault:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_the_store_never_takes_ends_with_its_turn() {
    let rig = Rig::new(async |turn: Turn| {
        pass(secs(1)).await;
        turn.note("too much").await.map_err(TurnError::new)?;
        Ok(String::new())
    })
    .await;
    let id = rig.spawn(job("a").timeout(secs(5))).await.unwrap();
    fail_for(&rig, Fault::Refuse(StoreErrorKind::Full), 10).await;
    assert_eq!(statuses(&rig.all().await), [TimedOut]);
    let journal = rig.observer().journal(id, Cursor::START).await.unwrap();
    assert!(journal.iter().all(|record| record.event().name() != "noted"));
}

#[tokio::test(start_paused = true)]
async fn a_process_with_only_its_own_roots_leaves_other_trees_alone() {
    let store = MemoryStore::with_lease(secs(30));
    let builder = || Runtime::builder().store(store.clone()).agent(spec("worker"), scripted());
    let caller = builder().capacity(0).start().await.unwrap();
    let waiting = caller.session("waiting").await.unwrap();
    waiting.spawn_all(["long"; 22].map(job)).await.unwrap();

    let short = builder().only_own_roots().start().await.unwrap();
    assert_eq!(short.session("short").await.unwrap().delegate(job("slow")).await.unwrap().status(), Completed);
    short.shutdown().await.unwrap();
    assert_eq!(statuses(&waiting.list().await.unwrap()), [Queued; 22]);
}

#[tokio::test(start_paused = true)]
async fn recover_all_opens_every_tree_that_has_work_owed() {
    let rig = Rig::limited(scripted(), Limits::new().max_running(1)).await;
    rig.spawn_all([Spawn::new("resumer", "slow"), job("slow")]).await.unwrap();
    let other = rig.runtime.session("other").await.unwrap();
    other.spawn(Spawn::new("resumer", "slow")).await.unwrap();
    let idle = rig.runtime.session("idle").await.unwrap();
    rig.kill().await;

    let before = rig.store.roots(Some(idle.id())).await.unwrap();
    let runtime = (rig.builder)().store(rig.store.clone()).recover_all().start().await.unwrap();
    runtime.idle().await;
    assert_eq!(rig.tree().await, [Completed; 2]);
    assert_eq!(runtime.observer().list(other.id()).await.unwrap()[0].status, Completed);
    assert_eq!(rig.store.roots(Some(idle.id())).await.unwrap(), before);
}

#[tokio::test(start_paused = true)]
async fn a_result_that_was_posted_to_a_dead_owner_counts_when_its_worker_takes_over() {
    let (rig, worker) = with_worker(scripted(), secs(30)).await;
    let id = rig.spawn(job("slow").timeout(secs(5))).await.unwrap();
    pass(ms(500)).await;
    rig.store.always(Fault::Stall);
    pass(secs(10)).await;
    rig.runtime.actor().kill();
    let children = worker.session("test").await.unwrap().wait(Wait::all().ids([id])).await.unwrap();
    assert_eq!(statuses(&children), [Completed]);
}

#[tokio::test(start_paused = true)]
async fn an_operator_does_not_keep_a_tree_for_another_workers_wait() {
    let shared = MemoryStore::with_lease(secs(30));
    let builder = Arc::new(|| Runtime::builder().agent(spec("worker"), scripted()));
    let rig = Rig::start(FaultyStore::new(shared.clone()), builder, Root::new("test")).await;
    let [id] = rig.jobs(["long"]).await;
    // It takes no tree by itself, and its wait is in the mail when the owner dies.
    let waiter = Runtime::builder().store(shared.clone()).only_own_roots().start().await.unwrap();
    let session = waiter.session("test").await.unwrap();
    let slow = FaultyStore::new(shared);
    slow.always(Fault::Delay(ms(100)));
    let operator = Operator::new(slow);
    let (children, _) = tokio::join!(session.wait(Wait::all().timeout(secs(20))), async {
        pass(ms(10)).await;
        rig.kill().await;
        operator.send_input(id, "more").await.unwrap();
    });
    assert_eq!(statuses(&children.unwrap()), [Detached]);
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_is_too_deep_for_the_mail_is_refused_at_once() {
    let rig = Rig::new(scripted()).await;
    let deep = (0..200).fold(serde_json::json!(1), |inner, _| serde_json::json!([inner]));
    let refused = Operator::new(rig.store.clone()).answer(rig.id(), 1.into(), deep).await;
    says(refused.unwrap_err(), &["levels deep"]);
}

#[tokio::test]
async fn the_memory_store_conforms_with_leases_too() {
    store_conformance(MemoryStore::with_lease(secs(30))).await;
}

#[tokio::test(start_paused = true)]
async fn a_worker_recovers_a_dead_owners_turn_when_the_lease_ends_though_nobody_calls() {
    let shared = MemoryStore::with_lease(secs(30));
    let builder = || Runtime::builder().agent(spec("worker"), scripted());
    let rig = Rig::start(FaultyStore::new(shared.clone()), Arc::new(builder), Root::new("test")).await;
    rig.spawn(job("hang").timeout(secs(3600))).await.unwrap();
    pass(secs(1)).await;
    let _worker = builder().store(shared).start().await.unwrap();
    rig.store.always(Fault::Stall);
    rig.runtime.actor().kill();
    pass(secs(60)).await;
    assert_eq!(rig.tree().await, [Detached]);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_waits_for_a_slow_commit_that_no_caller_awaits() {
    let rig = Rig::new(scripted()).await;
    let [id] = rig.jobs(["done"]).await;
    pass(secs(1)).await;
    rig.store.cue(0, Fault::Delay(ms(500)));
    tokio::time::timeout(ms(1), rig.close(id)).await.unwrap_err();
    rig.runtime.shutdown().await.unwrap();
    assert_eq!(rig.tree().await, [Closed]);
}

#[tokio::test(start_paused = true)]
async fn an_owner_recovers_a_dead_workers_turn_when_the_lease_ends() {
    let (rig, worker) = with_worker(scripted(), secs(30)).await;
    rig.spawn(job("hang").timeout(secs(3600))).await.unwrap();
    pass(secs(5)).await;
    assert_eq!(rig.now().await, [Running]);
    worker.actor().kill();
    pass(secs(60)).await;
    assert_eq!(rig.now().await, [Detached]);
}
