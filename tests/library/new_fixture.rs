//! Writes a store with every kind of event. A released fixture is never written again.
//!
//! A store has the paths of its workspaces, so set `SUBAGENTS_WORKSPACES` to a folder that says nothing of your machine.

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use serde_json::json;
use subagents::{testing::*, *};

use crate::{
    fixture::{dump, lead_of_format_3},
    model_server::{ModelServer, calls, text},
    rig::*,
};

const KINDS_OF_EVENT: usize = 56;

#[tokio::test]
#[ignore = "run once for each new format"]
async fn write_the_fixture_of_this_format() {
    let path = format!("{}/tests/fixtures/format-{}.sqlite", env!("CARGO_MANIFEST_DIR"), store::FORMAT);
    let path = Path::new(&path);
    assert!(!path.exists(), "{} is released", path.display());
    let store = SqliteStore::open(path).unwrap();
    fan_out_and_conversations(&store).await;
    leads(&store, path).await;
    tasks(&store).await;
    lead_in_a_loop(&store).await;

    let observer = observe::Observer::new(store.clone());
    let mut names = BTreeSet::new();
    for root in observer.roots().await.unwrap() {
        names.extend(observer.history(root.id).await.unwrap().iter().map(|record| record.event().name()));
    }
    assert_eq!(names.len(), KINDS_OF_EVENT, "{names:?}");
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

fn new_repository() -> tempfile::TempDir {
    let repository = tempfile::Builder::new().prefix("repository").tempdir().unwrap();
    let git = "git init -q && git -c user.name=test -c user.email=test@example.invalid commit -qm first --allow-empty";
    assert!(Command::new("sh").args(["-c", git]).current_dir(&repository).status().unwrap().success());
    repository
}

async fn leads(store: &SqliteStore, path: &Path) {
    let repository = new_repository();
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

async fn tasks(store: &SqliteStore) {
    let repository = new_repository();
    let edit = async |turn: Turn| {
        let is_sent_back = turn.dir().join("draft").exists();
        fs::write(turn.dir().join(if is_sent_back { "done" } else { "draft" }), "new")?;
        Ok("edited".into())
    };
    let editor = spec("editor").isolation(Isolation::Worktree).cwd(&repository).check("test -e done").check_attempts(2);
    let runner = scripted()
        .on("fails", script().fail("a first line\n".repeat(30).as_str()))
        .on("waits", script().spawn(job("hang")))
        .on("asks", script().ask_in_place(Ask::confirm("Run ls?").always(["Bash(ls:*)"])));
    let builder = Runtime::builder()
        .store(store.clone())
        .machine("builder")
        .agent(editor, edit)
        .declare(spec("worker").escalate());
    let runtime = builder.declare(spec("lead").member(spec("worker"))).default_runner(runner).start().await.unwrap();
    let session = runtime.session("tasks").await.unwrap();

    let ids =
        session.spawn_all([Spawn::new("editor", "").key("first"), job("second").after_key("first")]).await.unwrap();
    let edited = session.wait(Wait::all()).await.unwrap().remove(0);
    let head = &edited.workspace().unwrap().head;
    session.close_merged(ids[0], edited.ending().unwrap().turn_id(), Merged::new(head, head)).await.unwrap();

    let failed = session.spawn(job("fails")).await.unwrap();
    let waiting = session.spawn(Spawn::new("lead", "waits")).await.unwrap();
    session.spawn(job("asks")).await.unwrap();
    pass(secs(1)).await;
    session.grant_always(session.asks().await.unwrap()[0].0).await.unwrap();
    session.cancel(waiting).await.unwrap();
    pass(secs(1)).await;
    session.retry(waiting).await.unwrap();
    session.delegate(job("mended").replacing(failed)).await.unwrap();
    session.cancel(waiting).await.unwrap();
    runtime.idle().await;
    runtime.shutdown().await.unwrap();
}

/// The lead is left in its second round, where it waits for its signal.
async fn lead_in_a_loop(store: &SqliteStore) {
    let builder = Runtime::builder().store(store.clone()).machine("builder").declare(spec("worker"));
    let builder = builder.agent(spec("looper").member(spec("worker")), lead_of_format_3("then"));
    let runtime = builder.default_runner(scripted()).start().await.unwrap();
    let session = runtime.session(Root::new("loop").agent("looper")).await.unwrap();
    session.tell("start").await.unwrap();
    pass(secs(1)).await;
    session.signal(session.id(), "go", 7).await.unwrap();
    pass(secs(1)).await;
    runtime.shutdown().await.unwrap();
}
