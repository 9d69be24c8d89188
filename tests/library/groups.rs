//! Typed agents, and the four ways to read a group.

use std::sync::Arc;

use subagents::{testing::*, *};

use crate::{leads::Log, rig::*};

/// Takes as many seconds as its input says, and then fails if that is negative. For 13 it gives no number.
const SQUARE: AgentType<i64, i64> = AgentType::new("square");

async fn rig<F>(lead: impl Fn(Turn, Group<i64>) -> F + Copy + Send + Sync + 'static, inputs: &[i64]) -> (Rig, Log)
where
    F: Future<Output = TurnResult> + Send + 'static,
{
    const LEAD: AgentType<Vec<i64>, String> = AgentType::new("lead");
    let log = Log::default();
    let theirs = log.clone();
    let builder = move || {
        let of_lead = theirs.clone();
        let of_square = theirs.clone();
        let square = move |turn: Turn| {
            let log = of_square.clone();
            async move {
                let n: i64 = turn.input().parse()?;
                turn.cancellation().run_until_cancelled(pass(secs(n.unsigned_abs()))).await.ok_or("stopped")?;
                log.add(n);
                match n {
                    13 => Ok("unlucky".into()),
                    ..0 => Err("it is negative".into()),
                    _ => Ok((n * n).to_string()),
                }
            }
        };
        let lead = LEAD.runner(move |turn: Turn, inputs: Vec<i64>| {
            of_lead.add("lead");
            async move {
                let group =
                    turn.spawn_group("squares", inputs.iter().map(|n| SQUARE.call(n).key(format!("n{n}")))).await?;
                lead(turn, group).await
            }
        });
        Runtime::builder()
            .agent(spec("square").on_crash(OnCrash::Resume), square)
            .agent(LEAD.spec("Reads a group in some way").on_crash(OnCrash::Resume), lead)
    };
    let rig = Rig::start(FaultyStore::new(MemoryStore::new()), Arc::new(builder), Root::new("test")).await;
    rig.spawn(LEAD.call(&inputs.to_vec()).into_spawn().unwrap()).await.unwrap();
    (rig, log)
}

fn show(results: Vec<Keyed<i64>>) -> TurnResult {
    Ok(results.iter().map(|result| format!("{}={} ", result.key, result.value)).collect())
}

#[tokio::test(start_paused = true)]
async fn all_gives_the_order_of_the_calls_and_the_lead_runs_once() {
    let (rig, log) = rig(async |_, group| show(group.all().await?), &[3, 1, 2]).await;
    assert_eq!(rig.all().await[0].output(), Some("n3=9 n1=1 n2=4 "));
    assert_eq!(log.all(), ["lead", "1", "2", "3"]);
}

#[tokio::test(start_paused = true)]
async fn the_first_failure_ends_all_and_cancels_the_rest() {
    for (bad, words) in
        [(-2, &["\"squares n-2\"", "is failed: it is negative"]), (13, &["output of the child", "`i64`"])]
    {
        let (rig, log) = rig(async |_, group| Ok(group.all().await.unwrap_err().to_string()), &[1, bad, 60]).await;
        says(rig.all().await[0].output().unwrap(), words);
        assert_eq!((rig.tree().await[3], log.all().len()), (Status::Cancelled, 3));
    }
}

#[tokio::test(start_paused = true)]
async fn a_quorum_is_the_same_in_every_run() {
    let lead = async |turn: Turn, group: Group<i64>| {
        let found = show(group.first_ok(2).await?)?;
        turn.sleep("later", secs(100)).await?;
        Ok(found)
    };
    let (mut rig, log) = rig(lead, &[50, 9, -1, 2, 70]).await;
    pass(secs(5)).await;
    rig.crash().await;
    assert_eq!(rig.all().await[0].output(), Some("n2=4 n9=81 "));
    assert_eq!(log.all(), ["lead", "-1", "2", "lead", "9", "lead"]);
    use Status::*;
    assert_eq!(rig.tree().await, [Completed, Cancelled, Completed, Failed, Completed, Cancelled]);
}

#[tokio::test(start_paused = true)]
async fn a_quorum_fails_as_soon_as_it_cannot_be_reached() {
    for (inputs, words) in [
        (&[-1, -2, 60, 70][..], "at most 2 can; spawn more, or ask for fewer. The first failure"),
        (&[60], "at most 1"),
        (&[], "at most 0"),
    ] {
        let (rig, _) = rig(async |_, group| show(group.first_ok(3).await?), inputs).await;
        let lead = rig.wait(Wait::all().timeout(secs(3))).await.unwrap().remove(0);
        says(lead.error().unwrap(), &["3 of the group had to succeed", words]);
    }
}

#[tokio::test(start_paused = true)]
async fn settled_gives_every_fate_with_its_key_and_can_be_made_strict() {
    let lead = async |_, group: Group<i64>| {
        let outcome = group.settled().await?;
        let tally = outcome.tally();
        let failed = outcome.failed()[0].key().unwrap().to_owned();
        let first = SQUARE.output(&outcome.completed()[0])?;
        Ok(format!("{tally}; {failed}; {first}; {}", outcome.into_result().unwrap_err()))
    };
    let (rig, _) = rig(lead, &[3, -2, 1]).await;
    says(rig.all().await[0].output().unwrap(), &["2 completed, 1 failed; n-2; 9; the child \"squares n-2\""]);
    assert_eq!(rig.wait_outcome(Wait::all()).await.unwrap().into_result().unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_stream_gives_each_result_once_in_each_run() {
    let lead = async |_, group: Group<i64>| {
        let mut results = group.stream();
        let mut text = String::new();
        while let Some(result) = results.next().await.transpose()? {
            text += &format!("{}={:?} ", result.key, result.value.ok());
        }
        Ok(text)
    };
    let (mut rig, _) = rig(lead, &[9, -2, 1]).await;
    pass(secs(3)).await;
    rig.crash().await;
    assert_eq!(rig.all().await[0].output(), Some("n1=Some(1) n-2=None n9=Some(81) "));
}

#[tokio::test(start_paused = true)]
async fn a_typed_lead_that_an_ending_wakes_still_has_its_task_and_a_later_turn_spawns_anew() {
    let (rig, log) = rig(async |_, group| Ok(group.ids().len().to_string()), &[1, 2]).await;
    let lead = rig.all().await.remove(0);
    assert_eq!((lead.output(), log.all().len()), (Some("2"), 5));
    rig.send_input(lead.id(), "[1]").await.unwrap();
    assert_eq!((rig.all().await[0].output(), rig.tree().await.len()), (Some("1"), 4));
    rig.send_input(lead.id(), "one").await.unwrap();
    says(rig.all().await[0].error().unwrap(), &["the input does not fit its type", "Vec<i64>"]);
}

#[tokio::test(start_paused = true)]
async fn a_key_twice_in_a_group_is_refused_and_one_call_needs_no_group() {
    let (twice, _) = rig(async |_, group| show(group.all().await?), &[1, 1]).await;
    says(twice.all().await[0].error().unwrap(), &["have the key \"n1\"", "give each its own"]);
    let (rig, _) = rig(async |turn, _| Ok(turn.call("one", SQUARE.call(&4)).await?.to_string()), &[]).await;
    assert_eq!(rig.all().await[0].output(), Some("16"));
}
