//! A store of each released format, which every later release must open whole.

use std::{fs, path::Path};

use serde_json::json;
use subagents::{Status::*, testing::*, *};

use crate::rig::*;

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1.sqlite");

fn copy_of(fixture: &str) -> (tempfile::TempDir, SqliteStore) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("copy.db");
    fs::write(&path, fs::read(fixture).unwrap()).unwrap();
    (folder, SqliteStore::open(path).unwrap())
}

async fn dump(observer: &observe::Observer) -> String {
    let mut lines = Vec::new();
    for root in observer.roots().await.unwrap() {
        let history = observer.history(root.id).await.unwrap();
        check_history(&history).unwrap();
        lines.extend(
            history
                .iter()
                .map(|record| json!([record.position(), record.at(), record.agent(), record.parent(), record.event()])),
        );
        lines.push(json!(observer.tree_status(root.id).await.unwrap()));
        lines.push(json!(observer.state(root.id).await.unwrap().children(root.id)));
    }
    lines.iter_mut().for_each(serde_json::Value::sort_all_objects);
    lines.iter().map(|line| format!("{line}\n")).collect()
}

#[tokio::test]
async fn format_1_opens_whole_and_its_work_goes_on() {
    let (_folder, store) = copy_of(FORMAT_1);
    let builder = Runtime::builder().store(store).declare(spec("worker"));
    let runtime = builder.default_runner(ScriptedRunner::new()).start().await.unwrap();
    let read = dump(&runtime.observer()).await;
    assert_eq!(read, fs::read_to_string(Path::new(FORMAT_1).with_extension("jsonl")).unwrap());

    let session = runtime.session("fan-out").await.unwrap();
    let children = session.wait(Wait::all()).await.unwrap();
    assert_eq!(
        statuses(&children),
        [Detached, Completed, Completed, Failed, Closed, Completed, TimedOut, Closed, Completed]
    );
    assert_eq!(session.spawn(job("é\t\0").name("first").key("k")).await, Ok(children[2].id()));

    let chat = runtime.session("chat").await.unwrap();
    chat.answer(chat.asks().await.unwrap()[0].0, json!(false)).await.unwrap();
    assert_eq!(chat.settled(secs(30)).await.unwrap().output(), Some("false"));
}

#[tokio::test]
async fn format_1_is_read_as_it_is_and_upgraded_only_when_the_old_release_has_gone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().canonicalize().unwrap().join("copy.db");
    fs::write(&path, fs::read(FORMAT_1).unwrap()).unwrap();
    let read = dump(&observe::Observer::new(SqliteStore::open_read_only(&path).unwrap())).await;
    assert_eq!(read, fs::read_to_string(Path::new(FORMAT_1).with_extension("jsonl")).unwrap());
    assert_eq!(fs::read(&path).unwrap(), fs::read(FORMAT_1).unwrap());

    // This is how that release joins a store.
    let (old, worker) = (rusqlite::Connection::open(&path).unwrap(), WorkerId::generate());
    let join = || old.execute("INSERT INTO workers VALUES (?1)", [worker.as_bytes()]);
    let format = || old.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0)).unwrap();
    let lock = fs::File::create(format!("{}-worker-{worker}", path.display())).unwrap();
    lock.lock().unwrap();
    join().unwrap();
    says(SqliteStore::open(&path).unwrap_err(), &["subagents 0.1 is using it", &worker.to_string(), "stop every"]);
    assert_eq!(format(), 1);

    lock.unlock().unwrap();
    assert_eq!(dump(&observe::Observer::new(SqliteStore::open(&path).unwrap())).await, read);
    assert_eq!(format(), 2);
    says(join().unwrap_err(), &["2 columns"]);
}

#[cfg(feature = "model")]
#[tokio::test]
async fn a_conversation_of_format_1_goes_on() {
    use crate::model_server::{ModelServer, text};

    let server = ModelServer::start(|request| text(json!([request.step(), request.results()]))).await;
    let (_folder, store) = copy_of(FORMAT_1);
    let model = ModelRunner::new().unwrap().base_url(&server.url).default_model("m");
    let runtime = Runtime::builder().store(store).runner("talker", model).start().await.unwrap();
    let talk = runtime.session("talk").await.unwrap();
    talk.tell("go on").await.unwrap();
    assert_eq!(talk.settled(secs(30)).await.unwrap().output(), Some(r#"[2,["written"]]"#));
}

/// Writes a store with every kind of event. A released fixture is never written again.
#[cfg(feature = "model")]
#[tokio::test]
#[ignore = "run once for each new format"]
async fn write_the_fixture_of_this_format() {
    use crate::model_server::{ModelServer, calls, text};

    let server = ModelServer::start(|request| match request.step() {
        0 => calls([("write", json!({}))]),
        _ => text(request.last()),
    })
    .await;
    let write = HostTool::new("write", "Writes", json!({"type": "object"}), async |_, _| Ok("written".into()));
    let model = ModelRunner::new().unwrap().base_url(&server.url).default_model("m").tool(write);
    let talker = spec("talker").permissions(Permissions::new().ask(["write"]));
    let path = Path::new(FORMAT_1).with_file_name(format!("format-{}.sqlite", store::FORMAT));
    assert!(!path.exists(), "{} is released", path.display());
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
    let store = SqliteStore::open(&path).unwrap();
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

    let text = dump(&runtime.observer()).await;
    let mut names = std::collections::BTreeSet::new();
    for root in [session.id(), chat.id(), talk.id()] {
        names.extend(runtime.observer().history(root).await.unwrap().iter().map(|record| record.event().name()));
    }
    assert_eq!(names.len(), 25, "{names:?}");
    fs::write(path.with_extension("jsonl"), text).unwrap();
    store::Store::compact(&store).await.unwrap();
}
