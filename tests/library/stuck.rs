//! Each condition that diagnostics name, really caused, and seen from outside the runtime.

use std::sync::Arc;

use subagents::{observe::*, testing::*, *};

use crate::rig::*;

async fn examine(rig: &Rig) -> Diagnostics {
    Operator::new(rig.store.clone()).silent_after(secs(10)).diagnostics(rig.id()).await.unwrap()
}

fn kinds(snapshot: &Diagnostics) -> Vec<FindingKind> {
    snapshot.findings.iter().map(|finding| finding.kind).collect()
}

#[track_caller]
fn snapshot(name: &str, diagnostics: &impl serde::Serialize) {
    let varying = vec![("[0-9a-f]{8}-[0-9a-f-]{27}", "[id]"), ("[0-9]{13}", "[time]")];
    insta::with_settings!({filters => varying, omit_expression => true}, {
        insta::assert_snapshot!(name, serde_json::to_string_pretty(diagnostics).unwrap());
    });
}

#[tokio::test(start_paused = true)]
async fn a_busy_tree_with_signs_of_life_has_no_finding() {
    let rig = Rig::new(async |turn: Turn| {
        loop {
            pass(secs(4)).await;
            turn.heartbeat();
        }
    })
    .await;
    rig.spawn(job("a").name("lib.rs")).await.unwrap();
    assert!(tokio::time::timeout(secs(30), rig.all()).await.is_err());
    snapshot("healthy", &examine(&rig).await);
}

#[tokio::test(start_paused = true)]
async fn a_silent_turn_and_the_queue_behind_it() {
    let rig = Rig::limited(scripted(), Limits::new().max_running(1)).await;
    let [hung, _] = rig.jobs(["hang", "waits"]).await;
    pass(secs(9)).await;
    assert_eq!(kinds(&examine(&rig).await), []);
    pass(secs(2)).await;
    let seen = examine(&rig).await;
    assert_eq!(kinds(&seen), [FindingKind::SilentTurn, FindingKind::StalledQueue]);
    assert!(seen.findings.iter().all(|finding| finding.remedy.ends_with(&format!("subagents cancel {hung}"))));
    snapshot("silent_turn", &seen);
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_ignores_its_cancel() {
    let rig = Rig::new(scripted()).await;
    let ids = rig.jobs(["hang", "long"]).await;
    pass(ms(1)).await;
    for id in ids {
        rig.cancel(id).await.unwrap();
    }
    for name in ["ignored_cancel", "killed"] {
        pass(ms(1500)).await;
        let seen = examine(&rig).await;
        assert_eq!((kinds(&seen), seen.findings[0].agent), (vec![FindingKind::IgnoredCancel], Some(ids[0])));
        snapshot(name, &seen.findings);
    }
}

#[tokio::test(start_paused = true)]
async fn a_queue_whose_runner_is_missing() {
    let builder = Arc::new(|| Runtime::builder().declare(spec("worker")));
    let rig = Rig::start(FaultyStore::new(MemoryStore::new()), builder, Root::new("test")).await;
    rig.jobs(["a", "b"]).await;
    pass(secs(2)).await;
    snapshot("missing_runner", &examine(&rig).await.findings);
}

#[tokio::test(start_paused = true)]
async fn a_store_that_lags() {
    let rig = Rig::new(scripted()).await;
    rig.jobs(["slow"]).await;
    rig.store.always(Fault::Stall);
    pass(secs(4)).await;
    let inside = rig.diagnostics().await.unwrap();
    assert_eq!((kinds(&inside), inside.commit_lag_ms), (vec![FindingKind::LaggingStore], 3000));
    let outside = examine(&rig).await;
    assert_eq!((kinds(&outside), outside.live), (vec![FindingKind::LaggingStore], false));
    snapshot("lagging_store", &[inside.findings, outside.findings]);
}

#[tokio::test(start_paused = true)]
async fn a_result_that_the_store_refuses_is_a_disagreement() {
    let rig = Rig::new(scripted()).await;
    rig.jobs(["slow"]).await;
    rig.store.always(Fault::Refuse(StoreErrorKind::Full));
    pass(secs(4)).await;
    let seen = rig.diagnostics().await.unwrap();
    assert_eq!(kinds(&seen), [FindingKind::LaggingStore, FindingKind::Disagreement]);
    snapshot("refused_result", &seen.findings);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_killed_runner_that_blocks_its_thread_is_a_disagreement() {
    let barrier = Arc::new(std::sync::Barrier::new(2));
    let theirs = barrier.clone();
    let blocker = move |_: Turn| {
        let barrier = theirs.clone();
        async move {
            tokio::task::block_in_place(|| [barrier.wait(), barrier.wait()]);
            Ok(String::new())
        }
    };
    let rig = Rig::limited(blocker, Limits::new().grace(ms(1))).await;
    let [id] = rig.jobs(["a"]).await;
    barrier.wait();
    rig.cancel(id).await.unwrap();
    let mut events = rig.observer().events(id, Cursor::START);
    while futures_util::TryStreamExt::try_next(&mut events).await.unwrap().unwrap().event().name() != "stopped" {}
    let seen = examine(&rig).await;
    barrier.wait();
    assert_eq!(kinds(&seen), [FindingKind::Disagreement, FindingKind::IgnoredCancel]);
    says(&seen.findings[0].detail, &["stuck in blocking code"]);
}

#[tokio::test(start_paused = true)]
async fn no_owner_and_what_recovery_will_do() {
    let rig = Rig::limited(scripted(), Limits::new().max_running(3)).await;
    rig.spawn_all([job("long"), Spawn::new("resumer", "long"), job("long").timeout(secs(1)), job("a"), job("b")])
        .await
        .unwrap();
    rig.kill().await;
    pass(secs(2)).await;
    let seen = examine(&rig).await;
    assert_eq!((seen.owner, seen.live), (None, false));
    snapshot("no_owner", &seen.findings);
}

#[tokio::test(start_paused = true)]
async fn an_open_ask_and_a_spent_budget() {
    let asker = async |turn: Turn| {
        turn.record_usage(Usage::call(1, 1)).await?;
        Ok(turn.ask(Ask::confirm("Go on?")).await?.to_string())
    };
    let rig = Rig::of(asker, [], Root::new("test").agent("worker").limits(Limits::new().budget_calls(1))).await;
    rig.tell("start").await.unwrap();
    rig.settled(secs(1)).await.unwrap();
    snapshot("ask_and_budget", &examine(&rig).await.findings);
}

#[tokio::test(start_paused = true)]
async fn what_a_turn_records_is_a_sign_of_life_and_what_it_is_sent_is_not() {
    let rig = Rig::new(async |turn: Turn| {
        pass(secs(8)).await;
        turn.record_usage(Usage::call(3, 4)).await?;
        std::future::pending().await
    })
    .await;
    let [id] = rig.jobs(["a"]).await;
    pass(secs(12)).await;
    rig.send_input(id, "are you there?").await.unwrap();
    let seen = examine(&rig).await;
    assert_eq!((seen.turns[0].silent_ms, seen.usage.tokens()), (4000, 7));
}
