//! A store of each released format, which every later release must open whole.

use std::{fs, ops::ControlFlow, path::Path};

use serde_json::json;
use subagents::{Status::*, testing::*, *};

use crate::rig::*;

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1.sqlite");
const FORMAT_2: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-2.sqlite");
const FORMAT_3: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-3.sqlite");

fn copy_of(fixture: &str) -> (tempfile::TempDir, SqliteStore) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("copy.db");
    fs::write(&path, fs::read(fixture).unwrap()).unwrap();
    (folder, SqliteStore::open(path).unwrap())
}

pub async fn dump(observer: &observe::Observer) -> String {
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
    for line in &mut lines {
        line.sort_all_objects();
    }
    lines.iter().map(|line| format!("{line}\n").replace(&"x".repeat(1000), "x…")).collect()
}

fn expected_dump(fixture: &str) -> String {
    fs::read_to_string(Path::new(fixture).with_extension("jsonl")).unwrap()
}

async fn opens_whole_and_its_work_goes_on(fixture: &str) -> (tempfile::TempDir, Runtime) {
    let (folder, store) = copy_of(fixture);
    let builder = Runtime::builder().store(store).declare(spec("worker"));
    let runtime = builder.default_runner(ScriptedRunner::new()).start().await.unwrap();
    assert_eq!(dump(&runtime.observer()).await, expected_dump(fixture));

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
    (folder, runtime)
}

#[tokio::test]
async fn format_1_opens_whole_and_its_work_goes_on() {
    opens_whole_and_its_work_goes_on(FORMAT_1).await;
}

#[tokio::test]
async fn format_2_opens_whole_and_its_work_goes_on() {
    leads_go_on(FORMAT_2).await;
}

#[tokio::test]
async fn format_3_opens_whole_and_its_work_goes_on() {
    leads_go_on(FORMAT_3).await;
}

async fn leads_go_on(fixture: &str) {
    let (_folder, runtime) = opens_whole_and_its_work_goes_on(fixture).await;
    let session = runtime.session("leads").await.unwrap();
    let observer = runtime.observer();
    let children = session.list().await.unwrap();
    assert!(children == observer.state(session.id()).await.unwrap().children(session.id()));
    assert_eq!(session.spawn(job(&"x".repeat(50_000)).key("0")).await, Ok(children[0].id()));
    assert_eq!(observer.overview(session.id()).await.unwrap().open_asks, 1);

    let open = observer.asks(session.id()).await.unwrap().remove(0);
    session.answer(open.id, json!(true)).await.unwrap();
    assert_eq!(statuses(&session.wait(Wait::all().ids([open.agent])).await.unwrap()), [Completed]);
}

/// Whatever it does says `when`, so its output tells what was saved from what was done anew.
pub fn lead_of_format_3(when: &'static str) -> impl Runner {
    move |turn: Turn| async move {
        let inner = || async { Err::<String, _>(TurnError::new(format!("failed {when}"))) };
        let outer = || async { turn.step("inner", inner).await };
        let failure = turn.step("outer", outer).await.unwrap_err();
        tokio::select! {
            slept = turn.sleep("short", ms(1)) => slept?,
            _ = turn.signal::<u32>("never") => {}
        }
        turn.repeat("rounds", failure.to_string(), async |round, so_far: String| {
            let stepped = round.step("work", || async { Ok(format!("stepped {when}")) }).await?;
            let called: String = round.call("child", job(&format!("round {}", round.number()))).await?;
            let signal: u32 = round.signal("go").await?;
            let so_far = format!("{so_far}; {stepped}, {called}, {signal}");
            Ok(if round.number() < 2 { ControlFlow::Continue(so_far) } else { ControlFlow::Break(so_far) })
        })
        .await
    }
}

#[tokio::test]
async fn a_lead_that_format_3_left_in_a_round_goes_on_from_there() {
    let (_folder, store) = copy_of(FORMAT_3);
    let builder = Runtime::builder().store(store).runner("looper", lead_of_format_3("now"));
    let runtime = builder.default_runner(scripted()).start().await.unwrap();
    let session = runtime.session("loop").await.unwrap();
    for signal in [8, 9] {
        session.signal(session.id(), "go", signal).await.unwrap();
    }
    let ending = runtime.observer().turn_endings(session.id()).next().await.unwrap().unwrap();
    let rounds = "stepped then, round 0, 7; stepped then, round 1, 8; stepped now, round 2, 9";
    assert_eq!(ending.output(), Some(format!("failed then; {rounds}").as_str()));
}

#[tokio::test]
async fn format_1_is_read_only_after_its_upgrade_which_waits_until_the_old_release_has_gone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().canonicalize().unwrap().join("copy.db");
    fs::write(&path, fs::read(FORMAT_1).unwrap()).unwrap();
    let refusal = SqliteStore::open_read_only(&path).unwrap_err();
    assert_eq!(refusal.kind(), StoreErrorKind::ReadOnly);
    says(refusal, &["has format 1 and must be upgraded", "open it once for writing"]);
    assert_eq!(fs::read(&path).unwrap(), fs::read(FORMAT_1).unwrap());

    // This is how that release joins a store.
    let old = rusqlite::Connection::open(&path).unwrap();
    let worker = WorkerId::generate();
    let join = || old.execute("INSERT INTO workers VALUES (?1)", [worker.as_bytes()]);
    let format = || old.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0)).unwrap();
    let lock = fs::File::create(format!("{}-worker-{worker}", path.display())).unwrap();
    lock.lock().unwrap();
    join().unwrap();
    says(SqliteStore::open(&path).unwrap_err(), &["subagents 0.1 is using it", &worker.to_string(), "stop every"]);
    assert_eq!(format(), 1);

    lock.unlock().unwrap();
    SqliteStore::open_existing(&path).unwrap();
    let observer = observe::Observer::new(SqliteStore::open_read_only(&path).unwrap());
    assert_eq!(dump(&observer).await, expected_dump(FORMAT_1));
    assert_eq!(format(), store::FORMAT);
    says(join().unwrap_err(), &["3 columns"]);
}

#[tokio::test]
async fn format_2_is_read_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("copy.db");
    fs::write(&path, fs::read(FORMAT_2).unwrap()).unwrap();
    let observer = observe::Observer::new(SqliteStore::open_read_only(&path).unwrap());
    assert_eq!(dump(&observer).await, expected_dump(FORMAT_2));
    assert!(fs::read(&path).unwrap() == fs::read(FORMAT_2).unwrap());
}

#[cfg(feature = "model")]
#[tokio::test]
async fn a_conversation_of_each_format_goes_on() {
    use crate::model_server::{ModelServer, text};

    let server = ModelServer::start(|request| text(json!([request.step(), request.results()]))).await;
    for fixture in [FORMAT_1, FORMAT_2, FORMAT_3] {
        let (_folder, store) = copy_of(fixture);
        let model = ModelRunner::new().unwrap().base_url(&server.url).default_model("m");
        let runtime = Runtime::builder().store(store).runner("talker", model).start().await.unwrap();
        let talk = runtime.session("talk").await.unwrap();
        talk.tell("go on").await.unwrap();
        assert_eq!(talk.settled(secs(30)).await.unwrap().output(), Some(r#"[2,["written"]]"#));
    }
}
