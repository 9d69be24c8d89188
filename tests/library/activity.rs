//! Emitted activity, the feed of a whole tree, and leads that are scripted.

use futures_util::{StreamExt, TryStreamExt};
use subagents::{lifecycle::Event, testing::*, *};

use crate::rig::*;

async fn recorded(rig: &Rig) -> Vec<Vec<Activity>> {
    let pieces = |event: &Event| if let Event::Acted { pieces, .. } = event { Some(pieces.clone()) } else { None };
    rig.history().await.iter().filter_map(|record| pieces(record.event())).collect()
}

#[tokio::test(start_paused = true)]
async fn subscribers_get_each_piece_and_the_journal_gets_them_merged() {
    let tokens: Vec<String> = (0..1000).map(|n| format!("{n} ")).collect();
    let talk = tokens.iter().fold(script(), |talk, token| talk.emit(token).sleep(ms(4)));
    let tool = Activity::tool("Read a.rs", ToolState::Started);
    let rig = Rig::new(ScriptedRunner::new().otherwise(talk.emit(tool.clone()).sleep(secs(5)).emit("bye"))).await;
    let feed = rig.activity();
    let [id] = rig.jobs([""]).await;
    let heard: Vec<Emitted> = feed.take(1000).try_collect().await.unwrap();
    assert!(
        heard.iter().map(|piece| (piece.agent, piece.activity.to_string())).eq(tokens.iter().map(|t| (id, t.clone())))
    );

    pass(secs(3)).await;
    assert_eq!(rig.observer().list(rig.id()).await.unwrap()[0].activity.as_deref(), Some("[Read a.rs: started]"));
    rig.all().await;
    let records = recorded(&rig).await;
    assert_eq!(
        records.concat().iter().map(Activity::to_string).collect::<String>(),
        format!("{}{tool}bye", tokens.concat())
    );
    assert!(records.len() < 10, "{}", records.len());
}

#[tokio::test(start_paused = true)]
async fn a_flood_is_bounded_even_in_an_outage_and_an_oversized_piece_is_refused() {
    let flood = async |turn: Turn| {
        for _ in 0..20_000 {
            turn.emit("x".repeat(1000))?;
            pass(ms(1)).await;
        }
        Ok(turn.emit("x".repeat(Activity::MAX_BYTES + 1)).unwrap_err().to_string())
    };
    let rig = Rig::new(flood).await;
    let unread = rig.activity();
    rig.jobs([""]).await;
    rig.store.always(Fault::Refuse(StoreErrorKind::Full));
    pass(secs(15)).await;
    rig.store.mend();
    says(rig.all().await[0].output().unwrap(), &["the limit is 16384", "emit it in parts"]);

    let records = recorded(&rig).await;
    let skipped =
        |piece: &Activity| if let Activity::Skipped { bytes, .. } = piece { *bytes } else { piece.to_string().len() };
    assert_eq!(records.concat().iter().map(skipped).sum::<usize>(), 20_000_000);
    assert!(records.len() < 10 && serde_json::to_string(&records).unwrap().len() < 10 * (33 << 10));
    says(unread.try_collect::<Vec<_>>().await.unwrap_err(), &["fell 16384 pieces behind"]);
}

#[tokio::test(start_paused = true)]
async fn the_feed_of_a_tree_goes_on_from_any_position() {
    let rig = Rig::new(scripted().on("lead", script().spawn(job("slow")))).await;
    let live = rig.observer().tree_events(rig.id(), 0);
    rig.spawn_all((0..300).map(|n| job(if n == 7 { "lead" } else { "" }))).await.unwrap();
    rig.all().await;
    let history = rig.history().await;
    assert_eq!(live.take(history.len()).try_collect::<Vec<_>>().await.unwrap(), history);
    for after in (0..history.len()).step_by(37) {
        let rest = rig.observer().tree_events(rig.id(), after as u64).take(history.len() - after);
        assert_eq!(rest.try_collect::<Vec<_>>().await.unwrap(), history[after..]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_script_can_be_a_whole_lead() {
    let lead = script()
        .step("plan", script().sleep(secs(1)))
        .group("parts", ["fail", "slow", "long"].map(job), 1)
        .approve("publish")
        .sleep_durably("embargo", secs(600))
        .step("write", script().ask_in_place(Ask::confirm("Sure?")))
        .reply("done");
    let runner = scripted().on("lead", lead);
    let rig = Rig::of(runner.clone(), [spec("lead").escalate()], Root::new("test")).await;
    rig.spawn(Spawn::new("lead", "lead")).await.unwrap();
    for _ in 0..2 {
        let outcome = rig.wait_outcome(Wait::all().timeout(secs(700))).await.unwrap();
        rig.answer(outcome.asks()[0].id, true.into()).await.unwrap();
    }
    assert_eq!((rig.all().await[0].output(), runner.steps()), (Some("done"), vec!["plan".into(), "write".into()]));
}

#[tokio::test(start_paused = true)]
async fn a_subscription_ends_with_the_runtime() {
    let rig = Rig::new(ScriptedRunner::new().otherwise(script().emit("hello"))).await;
    let feed = rig.activity();
    rig.delegate(job("")).await.unwrap();
    rig.runtime.shutdown().await.unwrap();
    assert_eq!(tokio::time::timeout(secs(1), feed.count()).await, Ok(1));
}

#[tokio::test(start_paused = true)]
async fn activity_is_recorded_before_what_followed_it_and_not_for_each_call() {
    let talk = async |turn: Turn| {
        for token in ["a", "b"] {
            turn.emit(token)?;
            turn.check_budget().await?;
        }
        turn.progress("then this").await?;
        turn.emit("c")?;
        turn.step("last", || async { Ok(()) }).await?;
        Ok(String::new())
    };
    let rig = Rig::new(talk).await;
    rig.jobs([""]).await;
    rig.all().await;
    let mut names: Vec<&str> = rig.history().await.iter().map(|record| record.event().name()).collect();
    names.retain(|name| ["acted", "progressed", "stepped"].contains(name));
    assert_eq!(names, ["acted", "progressed", "acted", "stepped"]);
}
