//! Inboxes, notices and asks.

use serde_json::json;
use subagents::{testing::*, *};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn the_notice_of_an_ending_is_exact_and_holds_no_output() {
    let rig = Rig::new(scripted()).await;
    let [good, bad] = rig.jobs(["private words", "fail"]).await;
    pass(ms(1)).await;
    assert_eq!(
        rig.inbox().await,
        [
            format!(
                r#"[agent {good} turn ended] {{"child_id":"{good}","outcome":"completed","stop_reason":"end_turn","turn_id":1}}"#
            ),
            format!(
                r#"[agent {bad} turn ended] {{"child_id":"{bad}","error":"it broke","outcome":"failed","stop_reason":"error","turn_id":1}}"#
            ),
        ]
    );
}

async fn listener(turn: Turn) -> TurnResult {
    let mut heard = vec![turn.input().to_owned()];
    pass(secs(1)).await;
    heard.extend(turn.take_messages().await?.iter().map(|message| message.text().to_owned()));
    pass(secs(1)).await;
    Ok(heard.join(" "))
}

#[tokio::test(start_paused = true)]
async fn a_message_is_consumed_once_by_this_turn_or_the_next() {
    for sent_at in [0, 999, 1000, 1001, 1999, 2000, 2001] {
        let rig = Rig::new(listener).await;
        let [id] = rig.jobs(["task"]).await;
        pass(ms(sent_at)).await;
        for text in ["one", "two"] {
            rig.send_input(id, text).await.unwrap();
        }
        rig.all().await;
        let outputs: Vec<_> =
            rig.endings_of(id).await.iter().map(|ending| ending.output().unwrap().to_owned()).collect();
        assert_eq!(outputs.join(" "), "task one two", "sent at {sent_at}");
        assert!(sent_at == 1000 || outputs.len() == 1 + usize::from(sent_at > 1000));
    }
}

#[tokio::test(start_paused = true)]
async fn a_resumed_attempt_gets_again_what_the_lost_one_took() {
    let mut rig = Rig::new(listener).await;
    let id = rig.spawn(Spawn::new("resumer", "task")).await.unwrap();
    rig.send_input(id, "steer").await.unwrap();
    pass(ms(1500)).await;
    rig.crash().await;
    assert_eq!(rig.all().await[0].output(), Some("task steer"));
}

#[tokio::test(start_paused = true)]
async fn a_message_crosses_only_a_direct_edge() {
    let rig = Rig::new(async |turn: Turn| {
        let session = turn.session();
        match turn.depth() {
            1 => Ok(session.delegate(job("below")).await?.error().unwrap_or_default().to_owned()),
            _ => Ok(session.send_input(session.root(), "over its head").await?.to_string()),
        }
    })
    .await;
    let [child] = rig.jobs(["a"]).await;
    says(rig.all().await[0].output().unwrap(), &["not a direct child", "its own parent"]);
    let grandchild = rig.observer().list(child).await.unwrap()[0].id;
    assert!(matches!(rig.refusal(rig.send_input(grandchild, "hello")).await, Error::NotAChild { .. }));
}

#[tokio::test(start_paused = true)]
async fn a_full_inbox_refuses_a_message_and_never_an_ending() {
    let runner = scripted().on("chatty", script().report("1").report("2").report("3"));
    let rig = Rig::limited(runner, Limits::new().max_unread(2)).await;
    let [busy, _] = rig.jobs(["long", "chatty"]).await;
    for text in ["1", "2"] {
        rig.send_input(busy, text).await.unwrap();
    }
    pass(ms(1)).await;
    says(rig.refusal(rig.send_input(busy, "3")).await, &["would be 3, and the limit is 2", "wait until"]);
    let inbox = rig.inbox().await;
    assert_eq!(inbox[..2], ["1", "2"]);
    says(&inbox[2], &["turn ended", "max_unread"]);
}

#[tokio::test(start_paused = true)]
async fn replies_are_forwarded_if_the_spec_asks_and_the_parents_own_are_not() {
    let runner = ScriptedRunner::new().otherwise(script().say("thinking").reply("done"));
    let rig = Rig::of(runner, [spec("talker").replies(Replies::Forward)], Root::new("test")).await;
    rig.jobs(["quiet"]).await;
    let id = rig.spawn(Spawn::new("talker", "task")).await.unwrap();
    rig.all().await;
    let first = rig.recv(ms(0)).await.unwrap().unwrap();
    assert_eq!((first.text(), first.source(), first.is_system()), ("thinking", Source::Child(id), true));
    rig.send_input(id, "follow-up").await.unwrap();
    rig.all().await;
    assert_eq!(rig.inbox().await, ["done", "thinking", "done"]);
    assert!(rig.history().await.iter().any(|record| record.event().name() == "agent.subagent.message.send"));
}

async fn asker(turn: Turn) -> TurnResult {
    if let Source::Answer(_) = turn.message().source() {
        return Ok(format!("chose {}", turn.input()));
    }
    turn.ask(Ask::choice("Which branch?", ["main", "next"])).await?;
    Ok("asked".into())
}

#[tokio::test(start_paused = true)]
async fn an_ask_suspends_the_root_and_is_answered_after_a_restart() {
    let mut rig = Rig::of(asker, [], Root::new("test").agent("worker")).await;
    rig.tell("release").await.unwrap();
    assert_eq!(rig.settled(secs(1)).await.unwrap().reason(), Some(QueueReason::Ask));
    pass(secs(3600)).await;
    rig.crash().await;

    let (id, ask) = rig.asks().await.unwrap().remove(0);
    assert_eq!((ask.prompt(), ask.schema()), ("Which branch?", &json!({"enum": ["main", "next"]})));
    assert!(matches!(rig.refusal(rig.answer(id, json!("other"))).await, Error::SchemaMismatch { .. }));
    rig.answer(id, json!("next")).await.unwrap();
    assert_eq!(rig.settled(secs(1)).await.unwrap().output(), Some(r#"chose "next""#));
    says(rig.refusal(rig.answer(id, json!("main"))).await, &["not open"]);
}

#[tokio::test(start_paused = true)]
async fn a_child_can_neither_ask_a_person_nor_speak_as_one() {
    let rig = Rig::new(async |turn: Turn| {
        assert!(matches!(turn.session().tell("I am the user").await, Err(Error::NotAllowed { .. })));
        asker(turn).await
    })
    .await;
    rig.jobs(["a"]).await;
    says(rig.all().await[0].error().unwrap(), &["`send` the question to your parent"]);
    assert_eq!(rig.asks().await, Ok(vec![]));
}

#[tokio::test(start_paused = true)]
async fn an_open_ask_is_not_asked_twice() {
    let ask = async |turn: Turn| {
        for prompt in ["First?", "Second?", "First?"] {
            turn.ask(Ask::choice(prompt, ["yes", "no"])).await?;
        }
        Ok(String::new())
    };
    let rig = Rig::of(ask, [], Root::new("test").agent("worker")).await;
    rig.tell("go").await.unwrap();
    assert_eq!(rig.settled(secs(1)).await.unwrap().name(), Some("test"));
    assert_eq!(
        rig.asks().await.unwrap().iter().map(|(_, ask)| ask.prompt()).collect::<Vec<_>>(),
        ["First?", "Second?"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_childs_unread_message_keeps_its_parents_turn_open() {
    let rig = Rig::new(async |turn: Turn| {
        let session = turn.session();
        if turn.depth() == 2 {
            session.send_input(session.parent().unwrap(), "by the way").await?;
        } else if !turn.message().is_system() {
            session.delegate(job("below")).await?;
        }
        Ok(format!("{} {} {}", turn.id(), turn.input(), turn.will_wake().await?))
    })
    .await;
    rig.jobs(["task"]).await;
    assert_eq!(rig.all().await[0].output(), Some("1 by the way false"));
    let suspended = |record: &lifecycle::Record| match record.event() {
        lifecycle::Event::Suspended { output, .. } => Some(output.to_string()),
        _ => None,
    };
    assert_eq!(rig.history().await.iter().filter_map(suspended).collect::<Vec<_>>(), ["1 task true"]);
}
