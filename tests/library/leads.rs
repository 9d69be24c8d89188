//! Steps and sleeps, through crashes.

use std::sync::{Arc, Mutex};

use subagents::*;

use crate::rig::*;

/// What runners have really done.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub fn add(&self, what: impl ToString) {
        self.0.lock().unwrap().push(what.to_string());
    }

    pub fn all(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    /// A step that takes `seconds`, and gives how many things were done before it.
    pub async fn step(&self, turn: &Turn, name: &str, seconds: u64) -> Result<usize, TurnError> {
        turn.step(name, || async {
            pass(secs(seconds)).await;
            self.add(name);
            Ok(self.all().len() - 1)
        })
        .await
    }
}

pub async fn logged<F>(lead: impl Fn(Turn, Log) -> F + Clone + Send + Sync + 'static) -> (Rig, Log)
where
    F: Future<Output = TurnResult> + Send + 'static,
{
    let log = Log::default();
    let theirs = log.clone();
    (Rig::new(move |turn| lead(turn, theirs.clone())).await, log)
}

#[tokio::test(start_paused = true)]
async fn a_saved_step_never_runs_again_and_a_later_turn_starts_afresh() {
    let (mut rig, log) = logged(async |turn, log| {
        let mut values = Vec::new();
        for step in 0..6 {
            values.push(log.step(&turn, &format!("s{step}"), 10).await?);
        }
        Ok(format!("{values:?}"))
    })
    .await;
    let id = rig.spawn(Spawn::new("resumer", "")).await.unwrap();
    // More crashes than `max_resumes`, each in the middle of a step.
    for _ in 0..5 {
        pass(secs(15)).await;
        rig.crash().await;
    }
    assert_eq!(rig.observer().list(rig.id()).await.unwrap()[0].activity.as_deref(), Some("step s4"));
    assert_eq!(rig.all().await[0].output(), Some("[0, 1, 2, 3, 4, 5]"));
    rig.send_input(id, "again").await.unwrap();
    assert_eq!((rig.all().await[0].output(), log.all().len()), (Some("[6, 7, 8, 9, 10, 11]"), 12));
}

#[tokio::test(start_paused = true)]
async fn an_hours_sleep_ends_on_time_through_a_crash_under_either_policy() {
    for agent in ["worker", "resumer"] {
        let (mut rig, log) = logged(async |turn, log| {
            log.add(format!("{} {}", turn.input(), turn.attempt()));
            turn.sleep("embargo", secs(3600)).await?;
            Ok(turn.take_messages().await?.iter().map(Message::text).collect())
        })
        .await;
        let id = rig.spawn(Spawn::new(agent, "task")).await.unwrap();
        let began = rig.observer().now();
        pass(secs(3000)).await;
        rig.crash().await;
        assert_eq!(rig.send_input(id, "kept").await.unwrap(), Status::Queued);

        let row = rig.observer().list(rig.id()).await.unwrap().remove(0);
        let Some(WaitsFor::Timer { until, .. }) = row.waits_for else { panic!("{row:?}") };
        assert_eq!((row.reason, until.since(began)), (Some(QueueReason::Timer), secs(3600)));
        assert_eq!(rig.diagnostics().await.unwrap().queue.next_wake, Some(until));
        assert!(rig.runtime.actor().get_children().is_empty());
        assert_eq!(rig.all().await[0].output(), Some("kept"));
        assert_eq!((rig.observer().now().since(began), log.all()), (secs(3600), vec!["task 1".to_owned(); 2]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_sleep_beside_a_step_does_not_cut_it_short() {
    let (rig, log) = logged(async |turn, log| {
        log.add("run");
        let (slept, short, step) =
            tokio::join!(turn.sleep("long", secs(900)), turn.sleep("short", secs(1)), log.step(&turn, "slow", 60));
        slept.and(short)?;
        Ok(step?.to_string())
    })
    .await;
    rig.jobs(["go"]).await;
    assert_eq!((rig.all().await[0].output(), log.all()), (Some("1"), ["run", "slow", "run"].map(String::from).into()));
}

#[tokio::test(start_paused = true)]
async fn a_sleeper_can_be_cancelled_and_has_only_its_explicit_deadline() {
    let (rig, _) = logged(async |turn, _| Ok(turn.sleep("nap", secs(3000)).await.map(|()| "woke")?.into())).await;
    let ids = rig.spawn_all([job("a"), job("b"), job("c").timeout(secs(60))]).await.unwrap();
    pass(secs(1)).await;
    rig.cancel(ids[1]).await.unwrap();
    assert_eq!(statuses(&rig.all().await), [Status::Completed, Status::Cancelled, Status::TimedOut]);
}

#[tokio::test(start_paused = true)]
async fn a_name_used_twice_or_a_value_of_another_type_says_so() {
    let (rig, _) = logged(async |turn, log| {
        let is_replay = log.all().contains(&turn.input().to_owned());
        log.add(turn.input());
        match turn.input() {
            "twice" => drop((log.step(&turn, "a", 0).await?, log.step(&turn, "a", 0).await?)),
            "retried" => drop(
                turn.step::<(), _>("a", || async { Err("no".into()) })
                    .await
                    .or(log.step(&turn, "a", 0).await.map(drop))?,
            ),
            "type" if is_replay => drop(turn.step("a", || async { Ok(String::new()) }).await?),
            "kind" if is_replay => turn.sleep("a", secs(1)).await?,
            "" => drop(log.step(&turn, "", 0).await?),
            _ => drop(log.step(&turn, "a", 0).await?),
        }
        Ok(turn.sleep("nap", secs(1)).await.map(|()| "fine")?.into())
    })
    .await;
    rig.jobs(["twice", "retried", "type", "kind", ""]).await;
    let children = rig.all().await;
    says(children[0].error().unwrap(), &["\"a\" is used twice", "give each step"]);
    assert_eq!(children[1].output(), Some("fine"));
    let rows = rig.observer().list(rig.id()).await.unwrap();
    says(rows[2].waits_for.as_ref().unwrap(), &["is blocked", "step \"a\" saved a value", "expected a string"]);
    says(rows[3].waits_for.as_ref().unwrap(), &["is blocked", "\"a\" has a name that an earlier run gave to a step"]);
    says(children[4].error().unwrap(), &["1 to 200 bytes"]);
}

#[tokio::test(start_paused = true)]
async fn the_question_mark_takes_a_users_errors_and_anyhows() {
    #[derive(Debug, thiserror::Error)]
    #[error("the index is stale")]
    struct Stale(#[source] std::fmt::Error);

    let (rig, _) = logged(async |turn, _| match turn.input() {
        "own" => Err(Stale(std::fmt::Error))?,
        "anyhow" => Err(anyhow::anyhow!("no route").context("while searching"))?,
        _ => Err(Box::<dyn std::error::Error>::from("boxed"))?,
    })
    .await;
    rig.jobs(["own", "anyhow", "boxed"]).await;
    let errors: Vec<_> = rig.all().await.iter().map(|child| child.error().unwrap().to_owned()).collect();
    says(&errors[0], &["the index is stale: an error occurred"]);
    assert_eq!(errors[1..], ["while searching: no route", "boxed"]);
}

#[tokio::test(start_paused = true)]
async fn a_runner_hears_of_new_input_and_keeps_its_deadline() {
    let (rig, _) = logged(async |turn, _| {
        turn.message_arrived().await?;
        Ok(turn.take_messages().await?[0].text().into())
    })
    .await;
    let [told, _] = rig.jobs(["a", "b"]).await;
    pass(secs(60)).await;
    rig.send_input(told, "steer").await.unwrap();
    let children = rig.all().await;
    assert_eq!((children[0].output(), children[1].status()), (Some("steer"), Status::TimedOut));
}

#[tokio::test(start_paused = true)]
async fn what_a_step_read_from_the_inbox_is_not_given_to_a_later_run() {
    let (rig, _) = logged(async |turn, _| {
        let mut batches = Vec::new();
        for round in 0..3 {
            turn.sleep(format!("nap {round}"), secs(10)).await?;
            let read = || async { Ok(turn.take_messages().await?.iter().map(Message::text).collect::<String>()) };
            batches.push(turn.step(format!("read {round}"), read).await?);
        }
        Ok(batches.join("|"))
    })
    .await;
    let [id] = rig.jobs(["go"]).await;
    for text in ["a", "b", "c"] {
        rig.send_input(id, text).await.unwrap();
        pass(secs(11)).await;
    }
    assert_eq!(rig.all().await[0].output(), Some("a|b|c"));
}

#[tokio::test(start_paused = true)]
async fn a_sleep_inside_a_step_is_no_work() {
    let (rig, _) = logged(async |turn, _| {
        turn.step("poll", || async { Ok(turn.sleep("nap", secs(3000)).await.map(|()| "woke")?.into()) }).await
    })
    .await;
    rig.jobs(["go"]).await;
    assert_eq!(rig.all().await[0].output(), Some("woke"));
}
