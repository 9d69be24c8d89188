//! Writes a store with every kind of event. A released fixture is never written again.

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use serde_json::json;
use subagents::{testing::*, *};

use crate::{
    fixture::dump,
    model_server::{ModelServer, calls, text},
    rig::*,
};

#[tokio::test]
#[ignore = "run once for each new format"]
async fn write_the_fixture_of_this_format() {
    let path = format!("{}/tests/fixtures/format-{}.sqlite", env!("CARGO_MANIFEST_DIR"), store::FORMAT);
    let path = Path::new(&path);
    assert!(!path.exists(), "{} is released", path.display());
    let store = SqliteStore::open(path).unwrap();
    fan_out_and_conversations(&store).await;
    leads(&store, path).await;

    let observer = observe::Observer::new(store.clone());
    let mut names = BTreeSet::new();
    for root in observer.roots().await.unwrap() {
        names.extend(observer.history(root.id).await.unwrap().iter().map(|record| record.event().name()));
    }
    assert_eq!(names.len(), 38, "{names:?}");
    let has_snapshot = store::Store::snapshot(&store, observer.resolve("leads").await.unwrap(), vec![0]).await;
    assert_eq!(has_snapshot.unwrap().len(), 1);
    fs::write(path.with_extension("jsonl"), dump(&observer).await).unwrap();
    store::Store::compact(&store).await.unwrap();
}

async fn fan_out_and_conversations(store: &SqliteStore) {
    let server = ModelServer::start(|request| match request.step() {
        0 => calls([("write", json!({}))]),
        _ => text(request.last()),
    })
    .await;
    let write = HostTool::new("write", "Writes", json!({"type": "object"}), async |_, _| Ok("written".into()));
    let model = ModelRunner::new().unwrap().base_url(&server.url).default_model("m").tool(write);
    let talker = spec("talker").permissions(Permissions::new().ask(["write"]));
    let brief = Brief::new("p".repeat(20), "t".repeat(40), "d".repeat(15));
    let lead = script()
        .usage(Usage::call(9, 1).cost(0.25))
        .say("hello")
        .spawn(Spawn::composed(brief))
        .wait(Wait::all())
        .spawn(Spawn::new("member", "slow"));
    let runner = scripted()
        .on("lead", lead)
        .on("flaky", script().fail_with(TurnError::transient("busy")))
        .on("finishes", script().report("news").finish(json!({"n": 1})));
    let asker = async |turn: Turn| {
        turn.progress("asking").await?;
        turn.note(&json!({"step": 1})).await?;
        turn.ask(Ask::confirm(format!("After {}?", turn.input()))).await?;
        turn.session().recv(ms(500)).await?;
        Ok(String::new())
    };
    let lead = spec("lead").member(spec("member")).envelope(Envelope::new()).replies(Replies::Forward).tools(["read"]);
    let retrier = spec("retrier").retry(Retry::attempts(2).backoff(ms(1), ms(1)));
    let builder = [spec("worker"), spec("resumer").on_crash(OnCrash::Resume), lead, retrier]
        .into_iter()
        .fold(Runtime::builder(), RuntimeBuilder::declare);
    let builder = builder.store(store.clone()).agent(spec("asker"), asker).agent(talker, model);
    let runtime = builder.default_runner(runner).start().await.unwrap();

    let session =
        runtime.session(Root::new("fan-out").limits(Limits::new().max_running(3).grace(ms(1)))).await.unwrap();
    session.spawn_all([job("hang"), Spawn::new("resumer", "hang")]).await.unwrap();
    let first = session.delegate(job("é\t\0").name("first").key("k")).await.unwrap().id();
    session.send_input(first, Input::new("more").key("s")).await.unwrap();
    for request in
        [Spawn::new("retrier", "flaky"), job("finishes"), Spawn::new("lead", "lead"), job("hang").timeout(ms(50))]
    {
        session.delegate(request).await.unwrap();
    }
    let ids = session.spawn_all([job("hang"), job("owed")]).await.unwrap();
    session.send_input(first, "last").await.unwrap();
    let chat = runtime.session(Root::new("chat").agent("asker")).await.unwrap();
    let (started, steered) = tokio::join!(chat.tell("start"), chat.tell("steer"));
    started.and(steered).unwrap();
    chat.settled(secs(30)).await.unwrap();
    chat.answer(chat.asks().await.unwrap()[0].0, json!(true)).await.unwrap();
    chat.settled(secs(30)).await.unwrap();
    let talk = runtime.session(Root::new("talk").agent("talker")).await.unwrap();
    talk.tell("write it").await.unwrap();
    talk.settled(secs(30)).await.unwrap();
    talk.answer(talk.asks().await.unwrap()[0].0, json!(true)).await.unwrap();
    talk.settled(secs(30)).await.unwrap();
    let shutdown = runtime.shutdown_within(secs(1));
    let (stopped, _) = tokio::join!(shutdown, async {
        pass(ms(200)).await;
        [session.close(ids[0]).await, session.close(ids[0]).await]
    });
    stopped.unwrap();
}

async fn leads(store: &SqliteStore, path: &Path) {
    let repository = tempfile::Builder::new().prefix("repository").tempdir().unwrap();
    let git = "git init -q && git -c user.name=test -c user.email=test@example.invalid commit -qm first --allow-empty";
    assert!(Command::new("sh").args(["-c", git]).current_dir(&repository).status().unwrap().success());
    let lead = script()
        .step("plan", script().reply("a plan"))
        .enter("api")
        .emit("thinking")
        .emit(Activity::tool("Read a file", ToolState::Started))
        .group("search", [job("a"), job("b")], 2)
        .sleep_durably("embargo", ms(300))
        .approve("publish")
        .approve("publish again");
    let store = FaultyStore::new(store.clone());
    let slow_store = store.clone();
    let held_up = move |turn: Turn| {
        let store = slow_store.clone();
        async move {
            let slow_down = || async {
                store.cue(0, Fault::Delay(secs(1)));
                Ok(())
            };
            turn.step("once", slow_down).await?;
            turn.sleep("nap", ms(1500)).await?;
            Ok(String::new())
        }
    };
    let edit = async |turn: Turn| Ok(fs::write(turn.dir().join("file"), "new").map(|()| "done".into())?);
    let editor = spec("editor").isolation(Isolation::Worktree).cwd(&repository);
    let start = async |instructions: &str| {
        let builder = Runtime::builder().store(store.clone()).machine("builder").share_roots();
        let builder = builder.declare(spec("worker")).declare(spec("lead").escalate().instructions(instructions));
        let builder = builder.agent(editor.clone(), edit).agent(spec("held-up"), held_up.clone());
        let builder = builder.gate("api", Gate::new().at_once(1).per(1, ms(500)));
        builder.default_runner(scripted().on("lead", lead.clone()).on("gate", script().enter("api"))).start().await
    };

    let runtime = start("The first").await.unwrap();
    runtime.session(Root::new("upgraded").agent("lead")).await.unwrap();
    let root = Root::new("leads").label("user", "42").limits(Limits::new().keep_ended(100).budget_usd(5.0));
    let session = runtime.session(root).await.unwrap();
    for key in ["0", "1", "2", "3"] {
        session.delegate(job(&"x".repeat(50_000)).key(key)).await.unwrap();
    }
    session.delegate(Spawn::new("held-up", "")).await.unwrap();
    let edited = session.delegate(Spawn::new("editor", "")).await.unwrap();
    session.close(edited.id()).await.unwrap();
    session.delegate(job("gate")).await.unwrap();
    session.spawn(Spawn::new("lead", "lead").priority(3).label("topic", "sky")).await.unwrap();
    pass(secs(3)).await;
    session.answer(runtime.observer().asks(session.id()).await.unwrap()[0].id, json!(true)).await.unwrap();

    // A call that cannot be posted to the owner brings a fence.
    let hanging = session.spawn(job("hang")).await.unwrap();
    let db = rusqlite::Connection::open(path).unwrap();
    let operator = Operator::new(store.clone());
    db.execute_batch("CREATE TRIGGER refuse BEFORE INSERT ON mail BEGIN SELECT RAISE(FAIL, 'no'); END").unwrap();
    operator.cancel(hanging).await.unwrap_err();
    db.execute_batch("DROP TRIGGER refuse").unwrap();
    pass(secs(2)).await;
    operator.cancel(hanging).await.unwrap();
    operator.leave().await.unwrap();
    runtime.shutdown().await.unwrap();

    let runtime = start("The second").await.unwrap();
    runtime.session(Root::new("upgraded").agent("lead").upgrade()).await.unwrap();
    runtime.shutdown().await.unwrap();
}
