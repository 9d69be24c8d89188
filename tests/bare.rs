//! A build without the default features refuses what needs them, and names the feature.
//!
//! Run it with `cargo test --no-default-features --features sqlite --test bare`.

use serde_json::json;
use subagents::{observe::Observer, testing::ScriptedRunner, *};

fn spec() -> AgentSpec {
    AgentSpec::new("worker", "Does whatever the test says")
}

async fn start(spec: AgentSpec) -> Result<Runtime> {
    Runtime::builder().store(MemoryStore::new()).agent(spec, ScriptedRunner::new()).start().await
}

#[track_caller]
fn assert_names_feature(error: impl ToString, feature: &str) {
    let message = error.to_string();
    assert!(message.contains(&format!("the feature `{feature}`")), "{message}");
}

#[tokio::test]
async fn a_plain_agent_runs() {
    let runtime = start(spec().permissions(Permissions::new().deny(["Bash"]))).await.unwrap();
    let session = runtime.session("test").await.unwrap();
    let child = session.delegate(Spawn::new("worker", "hello")).await.unwrap();
    assert_eq!(child.status(), Status::Completed);
}

#[tokio::test]
async fn a_spec_that_needs_a_feature_is_refused_at_the_start_even_in_a_roster() {
    let cases = [
        (spec().result_schema(json!({"type": "object"})), "schemas"),
        (spec().permissions(Permissions::new().deny(["Bash(rm:*)"])), "scoped-rules"),
        (spec().permissions(Permissions::new().deny(["Read(.env)"])), "scoped-rules"),
        (spec().tools(["Edit(docs/**)"]), "scoped-rules"),
        (spec().isolation(Isolation::Worktree), "workspaces"),
    ];
    for (spec, feature) in cases {
        let lead = AgentSpec::new("lead", "Has one member").member(spec.clone());
        assert_names_feature(start(spec).await.unwrap_err(), feature);
        assert_names_feature(start(lead).await.unwrap_err(), feature);
    }
}

#[tokio::test]
async fn an_ask_is_refused_since_its_answer_cannot_be_checked() {
    let asker = async |turn: Turn| Ok(turn.ask(Ask::confirm("Go on?")).await.unwrap_err().to_string());
    let builder = Runtime::builder().store(MemoryStore::new()).agent(spec().escalate(), asker);
    let runtime = builder.start().await.unwrap();
    let session = runtime.session("test").await.unwrap();
    let child = session.delegate(Spawn::new("worker", "")).await.unwrap();
    assert_names_feature(child.output().unwrap(), "schemas");
}

/// A spec that is read from a store is not validated again.
#[test]
fn a_rule_that_cannot_be_matched_denies_its_whole_tool() {
    let access = Access::of(&spec().permissions(Permissions::new().deny(["Bash(rm:*)", "Read(.env)"])));
    for tool in ["Bash", "Read", "Edit"] {
        assert_eq!(access.permission(tool), Permission::Deny);
    }
}

#[tokio::test]
async fn a_store_with_asks_and_a_workspace_opens_whole() {
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-2");
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("copy.db");
    std::fs::write(&copy, std::fs::read(format!("{fixture}.sqlite")).unwrap()).unwrap();
    let observer = Observer::new(SqliteStore::open(&copy).unwrap());

    let mut records = Vec::new();
    for root in observer.roots().await.unwrap() {
        records.extend(observer.history(root.id).await.unwrap());
    }
    // The dump has a line for each record, which starts with the record's position, and other lines for statuses.
    let dump = std::fs::read_to_string(format!("{fixture}.jsonl")).unwrap();
    let is_record = |line: &&str| line.strip_prefix('[').is_some_and(|rest| rest.starts_with(char::is_numeric));
    assert_eq!(records.len(), dump.lines().filter(is_record).count());

    let mut errors = Vec::new();
    for record in records.iter().filter(|record| record.event().name() == "placed") {
        errors.push(observer.diff(record.agent()).await.unwrap_err().to_string());
    }
    assert_names_feature(errors.join("\n"), "workspaces");
}

#[tokio::test]
async fn a_step_gives_its_numbers_back_exactly() {
    let numbers: Vec<f64> = (1..1000).map(|n| f64::from(n).sqrt() / 7.0).collect();
    let runner = move |turn: Turn| {
        let numbers = numbers.clone();
        async move {
            let saved: Vec<f64> = turn.step("roots", || async { Ok(numbers.clone()) }).await?;
            Ok((saved == numbers).to_string())
        }
    };
    let runtime = Runtime::builder().store(MemoryStore::new()).agent(spec(), runner).start().await.unwrap();
    let session = runtime.session("test").await.unwrap();
    assert_eq!(session.delegate(Spawn::new("worker", "")).await.unwrap().output(), Some("true"));
}
