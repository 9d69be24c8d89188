//! Asks from any depth.

use serde_json::json;
use subagents::*;

use crate::rig::*;

/// `lead X` has a child do `X`.
async fn asker(turn: Turn) -> TurnResult {
    if let Some(task) = turn.task().strip_prefix("lead ") {
        return Ok(turn.call("child", job(task)).await?);
    }
    match (turn.task(), turn.message().source()) {
        ("approve", _) => turn.approve("publish", &["a", "b"]).await.map(|()| Ok("published".into()))?,
        ("question", _) => Ok(format!("{:?}", turn.question::<Vec<u8>>("sizes", "Which sizes?").await?)),
        ("in place", _) => Ok(turn.ask_in_place(Ask::text("Which branch?")).await?.to_string()),
        ("impatient", _) => {
            let _ = tokio::time::timeout(secs(1), turn.ask_in_place(Ask::text("Quick?"))).await;
            pass(secs(60)).await;
            Ok(String::new())
        }
        (_, Source::Answer(_)) => Ok(turn.input().into()),
        _ => Ok(turn.ask(Ask::confirm("Go on?")).await?.to_string()),
    }
}

async fn tree(task: &str, limits: Limits) -> Rig {
    let lead = spec("lead").escalate().on_crash(OnCrash::Resume);
    let rig = Rig::of(asker, [lead], Root::new("test").limits(limits)).await;
    rig.spawn(Spawn::new("lead", format!("lead {task}"))).await.unwrap();
    pass(ms(10)).await;
    rig
}

async fn only_ask(rig: &Rig) -> OpenAsk {
    let [ask] = rig.observer().asks(rig.id()).await.unwrap().try_into().unwrap();
    ask
}

#[tokio::test(start_paused = true)]
async fn a_grandchilds_ask_outlasts_days_and_a_crash() {
    let mut rig = tree("approve", Limits::new()).await;
    pass(secs(3 * 86_400)).await;
    rig.crash().await;
    let ask = only_ask(&rig).await;
    let asker = rig.observer().tree_status(rig.id()).await.unwrap().agents()[2].clone();
    assert_eq!((ask.agent, ask.ask.prompt()), (asker.id, r#"Approve publish? ["a","b"]"#));
    assert!(matches!(asker.waits_for, Some(WaitsFor::Person { ask: id, .. }) if id == ask.id));
    assert_eq!(asker.reason, Some(QueueReason::Ask));
    assert_eq!(rig.diagnostics().await.unwrap().findings[0].agent, Some(asker.id));
    let outcome = rig.wait_outcome(Wait::all().timeout(ms(1))).await.unwrap();
    assert_eq!(
        json!(outcome)["asks"],
        json!([{"id": ask.id, "agent": asker.id, "prompt": ask.ask.prompt(), "schema": {"type": "boolean"},
            "name": "publish", "subject": ["a", "b"]}])
    );

    rig.answer(ask.id, json!(true)).await.unwrap();
    assert_eq!(rig.all().await[0].output(), Some("published"));
    says(rig.refusal(rig.answer(ask.id, json!(true))).await, &["is not open", "ends with its answer"]);
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_ask_gets_its_answer_and_turns_a_wrong_one_away() {
    for (task, answer, output) in [
        ("question", json!([1, 2]), "[1, 2]"),
        ("in place", json!("main"), "\"main\""),
        ("message", json!(true), "true"),
    ] {
        let rig = tree(task, Limits::new()).await;
        pass(secs(3000)).await;
        let ask = only_ask(&rig).await.id;
        assert_eq!(rig.tree().await[1], if task == "in place" { Status::Running } else { Status::Queued });
        assert!(matches!(rig.refusal(rig.answer(ask, json!([256]))).await, Error::SchemaMismatch { .. }));
        rig.answer(ask, answer).await.unwrap();
        assert_eq!(rig.all().await[0].output(), Some(output));
    }
}

#[tokio::test(start_paused = true)]
async fn a_no_or_a_timeout_is_a_refusal() {
    let rig = tree("approve", Limits::new()).await;
    rig.answer(only_ask(&rig).await.id, json!(false)).await.unwrap();
    says(rig.all().await[0].error().unwrap(), &["\"publish\" was refused by a person"]);
    for task in ["approve", "question", "in place"] {
        let rig = tree(task, Limits::new().ask_timeout(secs(1000))).await;
        says(rig.all().await[0].error().unwrap(), &["nobody answered in time", "ask_timeout"]);
    }
    assert_eq!(tree("message", Limits::new().ask_timeout(secs(1000))).await.all().await[0].output(), Some("null"));
}

#[tokio::test(start_paused = true)]
async fn an_ask_ends_with_its_turn_and_one_in_place_with_its_run_or_its_future() {
    let rig = tree("approve", Limits::new()).await;
    rig.cancel(rig.list().await.unwrap()[0].id()).await.unwrap();
    assert_eq!(rig.asks().await.unwrap(), []);

    let rig = tree("impatient", Limits::new()).await;
    only_ask(&rig).await;
    pass(secs(2)).await;
    assert_eq!((rig.asks().await.unwrap(), rig.tree().await[1]), (vec![], Status::Running));

    let mut rig = Rig::of(asker, [spec("holder").escalate().on_crash(OnCrash::Resume)], Root::new("test")).await;
    rig.spawn(Spawn::new("holder", "in place")).await.unwrap();
    pass(ms(10)).await;
    let stale = only_ask(&rig).await.id;
    rig.crash().await;
    pass(ms(10)).await;
    assert_ne!(only_ask(&rig).await.id, stale);
}

#[tokio::test(start_paused = true)]
async fn without_escalate_only_a_root_asks() {
    let rig = Rig::new(asker).await;
    rig.jobs(["approve", "question", "in place", "message"]).await;
    for child in rig.all().await {
        says(child.error().unwrap(), &["only a root can ask", "`escalate`"]);
    }
}

#[tokio::test(start_paused = true)]
async fn under_escalate_a_child_may_hold_a_tool_that_needs_approval() {
    let careful = spec("careful").permissions(Permissions::new().ask(["deploy"]));
    assert!(spec("lead").member(careful.clone()).validate().is_err());
    assert_eq!(spec("lead").escalate().member(careful.clone()).validate(), Ok(()));
    let check = async |turn: Turn| Ok(turn.check_tool("deploy").unwrap_err().to_string());
    let rig = Rig::of(check, [careful.escalate()], Root::new("test")).await;
    says(rig.delegate(Spawn::new("careful", "")).await.unwrap().output().unwrap(), &["a person has to approve"]);
}

/// Asks with its task as the rule, and then works for a second.
async fn requester(turn: Turn) -> TurnResult {
    let rules = turn.task().split(',').filter(|rule| !rule.is_empty());
    let approval = turn.approve_in_place(Ask::confirm("May I?").always(rules)).await?;
    pass(secs(1)).await;
    Ok(format!("{approval:?}"))
}

async fn requesters(max_running: usize, rules: &[&str]) -> Rig {
    let root = Root::new("test").limits(Limits::new().max_running(max_running));
    let rig = Rig::of(requester, [spec("asker").escalate().on_crash(OnCrash::Resume)], root).await;
    rig.spawn_all(rules.iter().map(|rule| Spawn::new("asker", rule))).await.unwrap();
    pass(ms(10)).await;
    rig
}

#[tokio::test(start_paused = true)]
async fn an_agent_that_asks_lends_its_slot_up_to_twice_the_cap() {
    use Status::{Completed, Queued, Running};
    let rig = requesters(2, &[""; 6]).await;
    assert_eq!(rig.now().await, [Running, Running, Running, Running, Queued, Queued]);

    // Three go on at once, which is over the cap. Nothing starts until they have ended.
    for (id, _) in &rig.asks().await.unwrap()[..3] {
        rig.answer(*id, json!(true)).await.unwrap();
    }
    pass(ms(500)).await;
    assert_eq!(rig.now().await, [Running, Running, Running, Running, Queued, Queued]);
    pass(secs(1)).await;
    assert_eq!(rig.now().await, [Completed, Completed, Completed, Running, Running, Running]);
    testing::check_history(&rig.history().await).unwrap();
}

#[tokio::test(start_paused = true)]
async fn always_grants_only_what_its_rules_cover_also_after_a_crash() {
    let rules = ["Bash(git:*)", "Bash(git log:*)", "Bash(git log > x)", "Bash(git:*),Bash(rm:*)", "Bash(gitk:*)", ""];
    let mut rig = requesters(8, &rules).await;
    let asks = rig.asks().await.unwrap();
    let id_of = |rules: &[&str]| asks.iter().find(|(_, ask)| ask.rules() == rules).unwrap().0;
    says(rig.grant_always(id_of(&[])).await.unwrap_err(), &["has no rule"]);
    rig.grant_always(id_of(&["Bash(git:*)"])).await.unwrap();
    assert_eq!(rig.asks().await.unwrap().len(), 4);

    rig.crash().await;
    pass(secs(2)).await;
    assert_eq!(rig.asks().await.unwrap().len(), 4);
    assert_eq!(rig.now().await[..2], [Status::Completed; 2]);
}
