//! Waits, and the outcome that they give.

use futures_util::TryStreamExt;
use serde_json::json;
use subagents::{Status::*, testing::*, *};
use tokio::time::Instant;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn the_outcome_has_the_documented_shape() {
    let rig = Rig::new(scripted()).await;
    let ids = rig.spawn_all([job("fine").name("lib.rs"), job("fail")]).await.unwrap();
    let advice = "Read each failed child's error, then send it more input or close it.";
    assert_eq!(
        json!(rig.wait_outcome(Wait::all()).await.unwrap()),
        json!({
            "status": "partial", "complete": false, "partial": true,
            "counts": {"completed": 1, "failed": 1, "timed_out": 0, "cancelled": 0, "detached": 0, "incomplete": 0},
            "completed": [{"id": ids[0], "agent": "worker", "name": "lib.rs", "status": "completed", "output": "fine",
                           "turn_id": 1, "outcome": "completed", "stop_reason": "end_turn"}],
            "failed": [{"id": ids[1], "agent": "worker", "status": "failed", "error": "it broke",
                        "turn_id": 1, "outcome": "failed", "stop_reason": "error"}],
            "timed_out": [], "cancelled": [], "detached": [], "incomplete": [],
            "next_actions": [advice], "summary": format!("1 completed, 1 failed. {advice}"),
        })
    );
}

#[tokio::test(start_paused = true)]
async fn each_bucket_has_its_own_advice() {
    let mut rig = Rig::new(scripted()).await;
    rig.jobs(["long"]).await;
    rig.crash().await;
    let [cancelled, ..] = rig.jobs(["long", "fail", "a", "long"]).await;
    rig.spawn(job("long").timeout(ms(5))).await.unwrap();
    rig.cancel(cancelled).await.unwrap();
    let outcome = rig.wait_outcome(Wait::all().timeout(secs(1))).await.unwrap();
    let buckets = [
        outcome.completed(),
        outcome.failed(),
        outcome.timed_out(),
        outcome.cancelled(),
        outcome.detached(),
        outcome.incomplete(),
    ];
    assert_eq!(buckets.map(statuses), [[Completed], [Failed], [TimedOut], [Cancelled], [Detached], [Running]]);
    assert_eq!(outcome.tally(), "1 completed, 1 failed, 1 timed out, 1 cancelled, 1 detached, 1 incomplete");
    let advice = outcome.next_actions();
    assert_eq!(advice.len(), 5);
    advice
        .iter()
        .zip(["Wait again", "failed", "timed-out", "cancelled", "detached"])
        .for_each(|(text, word)| says(text, &[word]));
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_times_out_or_is_dropped_changes_no_child() {
    let rig = Rig::new(scripted()).await;
    rig.jobs(["slow"]).await;
    let started = Instant::now();
    assert_eq!(statuses(&rig.wait(Wait::all().timeout(ms(0))).await.unwrap()), [Running]);
    let outcome = rig.wait_outcome(Wait::all().timeout(ms(100))).await.unwrap();
    assert_eq!((outcome.status(), started.elapsed()), (OutcomeStatus::Incomplete, ms(100)));
    says(outcome.summary(), &["Wait again"]);
    assert!(tokio::time::timeout(ms(100), rig.wait(Wait::any())).await.is_err());
    assert_eq!(rig.diagnostics().await.unwrap().waiters, 0);
    pass(secs(1)).await;
    assert_eq!(statuses(&rig.wait(Wait::any()).await.unwrap()), [Completed]);
}

#[tokio::test(start_paused = true)]
async fn a_wait_has_a_default_limit() {
    let rig = Rig::new(scripted()).await;
    rig.jobs(["long"]).await;
    let started = Instant::now();
    assert_eq!((statuses(&rig.wait(Wait::all()).await.unwrap()), started.elapsed()), (vec![Running], secs(30)));
}

#[tokio::test(start_paused = true)]
async fn an_ending_from_before_the_wait_counts() {
    let rig = Rig::new(scripted()).await;
    let [early, late, later] = rig.jobs(["a", "slow", "long"]).await;
    pass(ms(1)).await;
    let started = Instant::now();
    for _ in 0..2 {
        assert_eq!(statuses(&rig.wait(Wait::any().ids([late, early])).await.unwrap()), [Completed, Running]);
    }
    assert_eq!(started.elapsed(), ms(0));
    let two = rig.wait(Wait::count(2).ids([later, late, early, early])).await.unwrap();
    assert_eq!(statuses(&two), [Completed, Completed, Running]);
}

#[tokio::test(start_paused = true)]
async fn waiting_for_any_gives_each_ending_once() {
    let rig = Rig::new(scripted()).await;
    let [slow, a, b] = rig.jobs(["slow", "a", "b"]).await;
    pass(ms(1)).await;
    for (expected, more) in [(a, true), (b, false), (slow, false)] {
        let outcome = rig.wait_outcome(Wait::any()).await.unwrap();
        assert_eq!(outcome.completed().iter().map(Child::id).collect::<Vec<_>>(), [expected]);
        assert_eq!(outcome.summary().contains("1 more that ended"), more);
    }
    let started = Instant::now();
    assert_eq!((rig.wait(Wait::any()).await, started.elapsed()), (Ok(vec![]), ms(0)));
}

#[tokio::test(start_paused = true)]
async fn endings_stream_in_the_order_in_which_they_came() {
    let rig = Rig::new(scripted()).await;
    let [long, _, _] = rig.jobs(["long", "slow", "fail"]).await;
    rig.send_input(long, "second").await.unwrap();
    let ended: Vec<Child> = rig.endings().try_collect().await.unwrap();
    let outputs: Vec<_> = ended.iter().map(Child::output).collect();
    assert_eq!(outputs, [None, Some("slow"), Some("long"), Some("second")]);
    assert_eq!(statuses(&ended), [Failed, Completed, Completed, Completed]);
    assert!(rig.inbox().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_agent_cannot_wait_on_itself_its_parent_or_a_sibling() {
    let rig = Rig::new(async |turn: Turn| {
        let session = turn.session();
        for id in [session.id(), session.root()].into_iter().chain(turn.input().parse()) {
            assert!(matches!(session.wait(Wait::all().ids([id]).forever()).await, Err(Error::NotAChild { .. })));
        }
        Ok(String::new())
    })
    .await;
    let [sibling] = rig.jobs(["first"]).await;
    rig.jobs([&sibling.to_string()]).await;
    assert_eq!(statuses(&rig.all().await), [Completed, Completed]);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_learns_of_another_callers_cancel() {
    let rig = Rig::new(scripted()).await;
    let [id] = rig.jobs(["long"]).await;
    let (waited, _) = tokio::join!(rig.wait(Wait::all().ids([id])), rig.cancel(id));
    assert_eq!(statuses(&waited.unwrap()), [Cancelled]);
}

#[tokio::test(start_paused = true)]
async fn a_closed_child_is_bucketed_by_its_last_outcome() {
    let rig = Rig::limited(scripted(), Limits::new().max_running(1)).await;
    let [done, failed, _, owed] = rig.jobs(["a", "fail", "slow", "b"]).await;
    pass(ms(1)).await;
    for id in [done, failed, owed] {
        assert_eq!(rig.close(id).await, Ok(Closed));
    }
    let outcome = rig.wait_outcome(Wait::all()).await.unwrap();
    assert_eq!(outcome.tally(), "2 completed, 1 failed, 1 cancelled");
    assert!(!outcome.summary().contains("more input"), "a closed child takes none");
    assert_eq!((outcome.completed()[0].output(), outcome.cancelled()[0].id()), (Some("a"), owed));
}

async fn lead(turn: Turn) -> TurnResult {
    let session = turn.session();
    if turn.depth() > 0 {
        let runner = scripted().on("chatty", script().sleep(secs(1)).report("news").sleep(secs(60)));
        return runner.run(turn).await;
    }
    let started = Instant::now();
    let is_early = match turn.input() {
        "delegate" => session.delegate(job("chatty")).await?.status() != Completed,
        input => {
            let ids = session.spawn_all([job(input), job("chatty")]).await?;
            session.wait_outcome(Wait::all().ids([ids[0]]).forever()).await?.was_interrupted()
        }
    };
    let waited = started.elapsed().as_secs();
    for child in session.list().await? {
        session.cancel(child.id()).await?;
    }
    turn.take_messages().await?;
    Ok(format!("{is_early} {waited}"))
}

#[tokio::test(start_paused = true)]
async fn a_turns_wait_returns_early_only_for_a_person_or_a_selected_child() {
    for (input, person_writes, expected) in [
        ("long", true, "true 5"),
        ("chatty", false, "true 1"),
        ("long", false, "false 60"),
        ("delegate", true, "false 61"),
    ] {
        let rig = Rig::of(lead, [], Root::new("test").agent("worker")).await;
        rig.tell(input).await.unwrap();
        pass(secs(5)).await;
        if person_writes {
            rig.tell("stop").await.unwrap();
        }
        assert_eq!(rig.settled(secs(100)).await.unwrap().output(), Some(expected), "{input}");
        rig.history().await;
    }
}

#[tokio::test(start_paused = true)]
async fn one_message_cuts_only_one_wait_short() {
    let waits =
        script().spawn(job("long")).wait(Wait::all().forever()).say("first").wait(Wait::all().forever()).say("second");
    let rig = Rig::new(ScriptedRunner::on(scripted(), "parent", waits)).await;
    let [id] = rig.jobs(["parent"]).await;
    pass(secs(1)).await;
    rig.send_input(id, "hello").await.unwrap();
    pass(secs(1)).await;
    rig.cancel(id).await.unwrap();
    assert_eq!(rig.all().await[0].output(), Some("first"));
}

#[derive(Clone, Copy, Debug)]
enum Taker {
    Recv,
    Any,
    Stream,
}

impl Taker {
    /// Whether the call gave the ending of `id`.
    async fn gets(self, session: &Session, id: AgentId) -> bool {
        match self {
            Self::Recv => session.recv(secs(5)).await.unwrap().is_some_and(|m| m.source() == Source::Ending(id)),
            Self::Any => session.wait(Wait::any()).await.unwrap().iter().any(|child| child.id() == id),
            Self::Stream => session.endings().next().await.is_some_and(|child| child.unwrap().id() == id),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_delivery_whose_answer_was_lost_or_dropped_is_given_once_all_the_same() {
    for (taker, is_dropped) in
        [Taker::Recv, Taker::Any, Taker::Stream].into_iter().flat_map(|t| [(t, false), (t, true)])
    {
        let rig = Rig::new(scripted()).await;
        let [id] = rig.jobs(["done"]).await;
        pass(ms(5)).await;
        rig.store.cue(0, if is_dropped { testing::Fault::Delay(ms(10)) } else { testing::Fault::LoseAnswer });
        if is_dropped {
            tokio::time::timeout(ms(1), taker.gets(&rig, id)).await.unwrap_err();
            // Waits that consume nothing leave it for the next one that does.
            rig.wait(Wait::all()).await.unwrap();
            rig.wait(Wait::any().ids([id])).await.unwrap();
        }
        assert_eq!(tokio::time::timeout(secs(1), taker.gets(&rig, id)).await, Ok(true), "{taker:?} lost it");
        assert!(!taker.gets(&rig, id).await, "{taker:?} gave it twice");
    }
}

#[tokio::test(start_paused = true)]
async fn a_turn_gets_the_messages_whose_commit_lost_its_answer() {
    let rig = Rig::new(async |turn: Turn| {
        pass(secs(1)).await;
        Ok(turn.take_messages().await?.iter().map(Message::text).collect())
    })
    .await;
    let [id] = rig.jobs(["task"]).await;
    rig.send_input(id, "steer").await.unwrap();
    rig.store.cue(0, testing::Fault::LoseAnswer);
    assert_eq!(rig.all().await[0].output(), Some("steer"));
}

#[test]
fn a_child_with_an_ending_that_cannot_be_read_is_an_error() {
    let child = |reason: &str| {
        serde_json::from_value::<Child>(serde_json::json!({
            "id": AgentId::generate(), "agent": "a", "status": "closed",
            "turn_id": 1, "outcome": "completed", "stop_reason": reason,
        }))
    };
    assert_eq!(child("finished").unwrap().stop_reason(), Some(StopReason::Finished));
    says(child("of_a_later_release").unwrap_err(), &["of_a_later_release"]);
}

#[tokio::test(start_paused = true)]
async fn a_blocked_call_that_is_dropped_is_withdrawn() {
    for taker in [Taker::Recv, Taker::Any, Taker::Stream] {
        let rig = Rig::new(scripted()).await;
        let [id] = rig.jobs(["long"]).await;
        let waiters = async || {
            pass(ms(1)).await;
            rig.diagnostics().await.unwrap().waiters
        };
        tokio::select! { _ = taker.gets(&rig, id) => unreachable!(), count = waiters() => assert_eq!(count, 1) }
        assert_eq!(waiters().await, 0, "{taker:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_child_that_only_waits_for_a_slot_is_not_said_to_lack_a_runner() {
    let rig = Rig::limited(scripted(), Limits::new().max_running(1)).await;
    rig.jobs(["long", "next"]).await;
    let outcome = rig.wait_outcome(Wait::all().timeout(secs(1))).await.unwrap();
    assert_eq!(outcome.next_actions(), ["Wait again for the 2 still at work."]);
}

#[tokio::test(start_paused = true)]
async fn the_stream_shows_a_child_as_it_ended_though_it_has_more_work_by_now() {
    let rig = Rig::limited(scripted(), Limits::new().max_running(1)).await;
    let [id, _] = rig.jobs(["first", "long"]).await;
    pass(ms(1)).await;
    assert_eq!(rig.send_input(id, "second").await, Ok(Queued));
    let child = rig.endings().next().await.unwrap().unwrap();
    assert_eq!((child.status(), child.reason(), child.output()), (Completed, None, Some("first")));
}

#[test]
fn a_serialized_wait_is_read_back() {
    let json = r#"{"count":1,"ids":null,"patience":"Default","ignores_messages":false,"key":null}"#;
    assert_eq!(serde_json::from_str::<Wait>(json).unwrap(), Wait::any());
    assert_eq!(serde_json::to_string(&Wait::any()).unwrap(), json);
}
