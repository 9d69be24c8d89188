//! The ways in which a turn ends, and that it ends once.

use subagents::{Status::*, testing::*, *};
use tokio::time::Instant;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn an_error_and_a_panic_touch_no_sibling() {
    let rig = Rig::new(scripted()).await;
    rig.jobs(["slow", "fail", "slow", "panic", "slow"]).await;
    let children = rig.all().await;
    assert_eq!(statuses(&children), [Completed, Failed, Completed, Failed, Completed]);
    assert_eq!((children[1].error(), children[1].stop_reason()), (Some("it broke"), Some(StopReason::Error)));
    assert_eq!(children[3].stop_reason(), Some(StopReason::Panic));
    says(children[3].error().unwrap(), &["it blew up"]);
}

#[tokio::test(start_paused = true)]
async fn a_hung_child_closes_twice_without_a_wait() {
    let rig = Rig::new(scripted()).await;
    let [id] = rig.jobs(["hang"]).await;
    pass(ms(1)).await;
    let started = Instant::now();
    assert_eq!([rig.close(id).await, rig.close(id).await, rig.close(id).await], [Cancelled, Closed, Closed].map(Ok));
    assert_eq!(rig.cancel(id).await, Ok(Closed));
    assert!(started.elapsed() < secs(2));
    pass(secs(3)).await;
    assert_eq!(rig.endings_of(id).await.len(), 1);
    assert!(rig.runtime.actor().get_children().is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_next_turn_waits_until_the_last_runner_is_gone() {
    let runner = scripted();
    let rig = Rig::new(runner.clone()).await;
    let [id] = rig.jobs(["hang"]).await;
    pass(ms(1)).await;
    rig.cancel(id).await.unwrap();
    assert_eq!(rig.send_input(id, "next").await, Ok(Queued));
    pass(ms(1990)).await;
    assert_eq!(runner.runs(), ["hang"]);
    pass(ms(20)).await;
    assert_eq!(rig.now().await, [Completed]);
}

#[tokio::test(start_paused = true)]
async fn a_return_that_races_its_deadline_is_one_ending() {
    let mut seen = Vec::new();
    for work in 998..=1002 {
        let rig = Rig::new(ScriptedRunner::new().otherwise(script().sleep(ms(work)))).await;
        let id = rig.spawn(job("a").timeout(secs(1))).await.unwrap();
        pass(secs(5)).await;
        let notices = rig.inbox().await;
        let waited = rig.all().await;
        let endings = rig.endings_of(id).await;
        assert_eq!((notices.len(), endings.len()), (1, 1));
        assert_eq!((waited[0].ending(), rig.tree().await), (Some(&endings[0]), vec![endings[0].outcome()]));
        says(&notices[0], &[&format!(r#""outcome":"{}""#, waited[0].status())]);
        seen.push(waited[0].status());
    }
    assert_eq!((seen[0], seen[4]), (Completed, TimedOut));
}

#[tokio::test(start_paused = true)]
async fn a_failed_child_keeps_its_usage_and_takes_more_input() {
    let call = Usage::call(100, 10).cost(0.5);
    let rig = Rig::new(scripted().on("a", script().usage(call).usage(call).usage(call).fail("no"))).await;
    let [id] = rig.jobs(["a"]).await;
    let usage = rig.all().await[0].usage();
    assert_eq!((usage.calls(), usage.tokens(), usage.cost_usd()), (3, 330, 1.5));
    rig.send_input(id, "b").await.unwrap();
    let next = rig.all().await.remove(0);
    assert_eq!((next.id(), next.status(), next.usage().calls()), (id, Completed, 0));
}

#[tokio::test(start_paused = true)]
async fn output_that_was_cut_short_is_marked() {
    let runner = scripted()
        .on("talks", script().say("so far").hang())
        .on("floods", script().reply("é".repeat(51)))
        .on("whole", script().say("so far"))
        .on("rants", script().fail(&"e".repeat(100_000)));
    let rig = Rig::limited(runner, Limits::new().max_text_bytes(101).turn_timeout(secs(1))).await;
    rig.jobs(["talks", "floods", "whole", "rants"]).await;
    let children = rig.all().await;
    let seen = |n: usize| {
        (
            children[n].stop_reason().unwrap(),
            children[n].output().unwrap(),
            children[n].ending().unwrap().is_truncated(),
        )
    };
    assert_eq!(seen(0), (StopReason::Deadline, "so far", true));
    assert_eq!(seen(1), (StopReason::OutputLimit, &*"é".repeat(50), true));
    assert_eq!(seen(2), (StopReason::EndTurn, "whole", false));
    assert_eq!(children[3].error().unwrap(), "e".repeat(8192) + "… (cut)");
}

#[tokio::test(start_paused = true)]
async fn a_cancel_discards_unread_input_and_says_so() {
    let runner = scripted();
    let rig = Rig::new(runner.clone()).await;
    let [id] = rig.jobs(["long"]).await;
    rig.send_input(id, "unread").await.unwrap();
    pass(ms(1)).await;
    assert_eq!([rig.cancel(id).await, rig.cancel(id).await], [Ok(Cancelled), Ok(Cancelled)]);
    let outcome = rig.wait_outcome(Wait::all()).await.unwrap();
    assert_eq!(outcome.cancelled()[0].ending().unwrap().discarded(), 1);
    says(outcome.summary(), &["discarded (1 in all)"]);
    pass(secs(5)).await;
    assert_eq!(runner.runs(), ["long"]);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_turn_has_its_calls_refused() {
    let (report, mut reports) = tokio::sync::mpsc::unbounded_channel();
    let rig = Rig::new(move |turn: Turn| {
        let report = report.clone();
        async move {
            turn.cancelled().await;
            report.send((turn.session().spawn(job("late")).await, turn.say("late").await)).unwrap();
            Ok("ignored".into())
        }
    })
    .await;
    let [id] = rig.jobs(["a"]).await;
    pass(ms(1)).await;
    rig.cancel(id).await.unwrap();
    assert_eq!(reports.recv().await, Some((Err(Error::TurnEnded), Err(Error::TurnEnded))));
    pass(ms(1)).await;
    assert_eq!(rig.all().await[0].output(), None);
}

#[tokio::test(start_paused = true)]
async fn only_a_transient_error_is_retried_and_only_if_the_spec_asks() {
    let flaky = || script().fail_with(TurnError::transient("busy"));
    let runner = scripted().on("flaky", flaky()).on("flaky", flaky()).on("flaky", script()).on("down", flaky());
    let retrier = spec("retrier").retry(Retry::attempts(3).backoff(secs(10), secs(15)));
    let rig = Rig::of(runner.clone(), [retrier], Root::new("test")).await;
    let ids = rig.spawn_all(["flaky", "down", "fail"].map(|input| Spawn::new("retrier", input))).await.unwrap();
    rig.jobs(["down"]).await;
    pass(ms(4990)).await;
    assert_eq!((runner.runs().len(), rig.status(ids[0]).await.unwrap().reason()), (4, Some(QueueReason::Retry)));
    assert_eq!(statuses(&rig.all().await), [Completed, Failed, Failed, Failed]);
    let runs = |input: &str| runner.runs().iter().filter(|run| *run == input).count();
    assert_eq!(["flaky", "down", "fail"].map(runs), [3, 4, 1]);

    let pause = |record: &lifecycle::Record| match record.event() {
        lifecycle::Event::Retrying { until, .. } => Some(until.since(record.at())),
        _ => None,
    };
    let pauses: Vec<_> = rig.history().await.iter().filter_map(pause).collect();
    assert!(
        pauses[..2].iter().all(|pause| (secs(5)..=secs(10)).contains(pause)) && pauses[0] != pauses[1],
        "{pauses:?}"
    );
    assert!(pauses[2..].iter().all(|pause| (ms(7500)..=secs(15)).contains(pause)), "{pauses:?}");
}

#[tokio::test(start_paused = true)]
async fn a_deadline_counts_from_the_start_not_the_spawn() {
    let rig = Rig::limited(scripted(), Limits::new().max_running(1)).await;
    rig.spawn_all([job("long"), job("slow").timeout(secs(2))]).await.unwrap();
    assert_eq!(statuses(&rig.all().await), [Completed, Completed]);
}

#[tokio::test(start_paused = true)]
async fn waiting_counts_against_an_explicit_deadline_only() {
    let patient = || job("long").timeout(secs(100));
    let runner = scripted()
        .on("suspends", script().spawn(patient()))
        .on("blocks", script().spawn(patient()).wait(Wait::all().forever()))
        .on("works twice", script().sleep(secs(6)).spawn(patient()).wait(Wait::all().forever()).sleep(secs(6)));
    let rig = Rig::limited(runner, Limits::new().turn_timeout(secs(10))).await;
    rig.jobs(["suspends", "blocks", "works twice"]).await;
    rig.spawn_all(["suspends", "blocks"].map(|input| job(input).timeout(secs(10)))).await.unwrap();
    assert_eq!(statuses(&rig.all().await), [Completed, Completed, TimedOut, TimedOut, TimedOut]);
    assert_eq!(rig.tree().await[6..], [TimedOut, Cancelled, TimedOut, Cancelled]);
}
