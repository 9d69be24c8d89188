//! A Version is a promise: these hashes must never change.

use std::sync::Arc;

use serde_json::json;
use sha2::{Digest, Sha256};
use subagents::*;

use crate::rig::*;

#[track_caller]
fn hashes(spec: &AgentSpec, canonical: &str) {
    assert_eq!(spec.version().as_str(), format!("sha256:{:x}", Sha256::digest(canonical)), "{}", json!(spec));
}

#[test]
fn a_default_is_left_out_so_a_new_field_moves_no_version() {
    let explicit =
        spec("a").instructions("").tools(["*"]).on_crash(OnCrash::Detach).replies(Replies::Keep).limits(Limits::new());
    for spec in [spec("a"), explicit] {
        hashes(&spec, r#"{"description":"Does whatever the test says","name":"a"}"#);
        assert_eq!(spec.version().as_str(), "sha256:c80ace4857d25658a919f9b11a3c53d43f8f98c377d14ac075ea4221a74a3a47");
    }
    let envelope = Envelope::new().max_depth(2).max_alive(3).may_message(true);
    assert_eq!(spec("a").envelope(envelope).version(), spec("a").envelope(Envelope::new()).version());
}

#[test]
fn every_field_has_its_canonical_form() {
    let full = spec("lead")
        .instructions("One\r\ntwo")
        .model("m")
        .tools(["write", "read"])
        .toolset(ToolSet::Roster)
        .toolset(ToolSet::Actor)
        .permissions(Permissions::new().deny(["b", "a"]).ask(["c*"]).allow(["cd"]))
        .limits(Limits::new().max_running(2).max_depth(1))
        .member(spec("z"))
        .member(spec("b").tools([""; 0]))
        .envelope(Envelope::new().tools(["y", "x"]).models(["s"]).max_depth(1).max_alive(9).may_message(false))
        .timeout(secs(30))
        .on_crash(OnCrash::Resume)
        .retry(Retry::attempts(2))
        .replies(Replies::Forward)
        .result_schema(json!({"type": "object", "required": ["b", "a"]}))
        .command(["tr", "a-z"])
        .max_steps(7);
    let canonical = concat!(
        r#"{"command":["tr","a-z"],"description":"Does whatever the test says","#,
        r#""envelope":{"max_alive":9,"max_depth":1,"may_message":false,"models":["s"],"tools":["x","y"]},"#,
        r#""instructions":"One\ntwo","limits":{"max_depth":1,"max_running":2},"max_steps":7,"model":"m","#,
        r#""name":"lead","on_crash":"resume","permissions":{"allow":["cd"],"ask":["c*"],"deny":["a","b"]},"#,
        r#""replies":"forward","result_schema":{"required":["b","a"],"type":"object"},"#,
        r#""retry":{"attempts":2,"backoff_ms":1000,"max_backoff_ms":60000},"#,
        r#""roster":[{"description":"Does whatever the test says","name":"b","tools":[]},"#,
        r#"{"description":"Does whatever the test says","name":"z"}],"#,
        r#""timeout_ms":30000,"tools":["read","write"],"toolsets":["actor","roster"]}"#,
    );
    hashes(&full, canonical);
}

#[test]
fn order_and_line_endings_do_not_matter_and_a_members_edit_does() {
    let lead = |members: [AgentSpec; 2], tools: [&str; 2]| {
        members.into_iter().fold(spec("lead").tools(tools), AgentSpec::member).version()
    };
    let version = lead([spec("a").instructions("x\ny"), spec("b")], ["r", "w"]);
    assert_eq!(version, lead([spec("b"), spec("a").instructions("x\r\ny")], ["w", "r"]));
    assert_ne!(version, lead([spec("b"), spec("a").instructions("x\nz")], ["w", "r"]));
}

#[tokio::test(start_paused = true)]
async fn a_child_resumes_on_the_spec_that_it_was_spawned_with() {
    let builder = |instructions: &'static str| {
        let runner = async |turn: Turn| {
            pass(secs(1)).await;
            Ok(turn.spec().get_instructions().to_owned())
        };
        Arc::new(move || {
            Runtime::builder().agent(spec("worker").instructions(instructions).on_crash(OnCrash::Resume), runner)
        })
    };
    let mut rig = Rig::start(testing::FaultyStore::new(MemoryStore::new()), builder("old"), Root::new("test")).await;
    rig.jobs(["before"]).await;
    rig.builder = builder("new");
    rig.crash().await;
    rig.jobs(["after"]).await;
    assert_eq!(rig.all().await.iter().map(Child::output).collect::<Vec<_>>(), [Some("old"), Some("new")]);
}
