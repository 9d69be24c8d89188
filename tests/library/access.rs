//! Rosters, envelopes, permissions and limits: all narrow on the way down.

use subagents::{Status::*, *};

use crate::rig::*;

/// Delegates along the types in its input. The last one reports what it may do.
async fn probe(turn: Turn) -> TurnResult {
    let (next, rest) = turn.input().split_once(' ').unwrap_or((turn.input(), ""));
    if !next.is_empty() {
        let child = turn.session().delegate(Spawn::new(next, rest)).await?;
        return Ok(child.output().or(child.error()).unwrap().to_owned());
    }
    let tools = ["read", "write", "web_get"].into_iter().filter(|tool| turn.check_tool(tool).is_ok());
    Ok(format!("{:?} {} {:?}", tools.collect::<Vec<_>>(), turn.limit(Limit::MaxRunning), turn.model()))
}

async fn probed(specs: impl IntoIterator<Item = AgentSpec>, path: &str) -> String {
    let rig = Rig::of(probe, specs, Root::new("test")).await;
    rig.delegate(job(path)).await.unwrap().output().unwrap().to_owned()
}

#[tokio::test(start_paused = true)]
async fn a_child_holds_no_tool_that_its_parent_lacks() {
    let writer = spec("writer").tools(["read", "write"]);
    let specs = || {
        [
            spec("reader").tools(["read", "web_*"]),
            spec("lead").tools(["read"]).member(writer.clone()),
            writer.clone(),
            spec("mute").tools(["other"]),
        ]
    };
    assert_eq!(probed(specs(), "writer").await, r#"["read", "write"] 6 None"#);
    assert_eq!(probed(specs(), "reader writer").await, r#"["read"] 6 None"#);
    assert_eq!(probed(specs(), "lead writer").await, r#"["read"] 6 None"#);
    assert_eq!(probed(specs(), "reader worker").await, r#"["read", "web_get"] 6 None"#);
    assert_eq!(probed(specs(), "mute writer").await, "[] 6 None");
    says(probed(specs(), "lead reader").await, &["unknown agent type", "the known types are: writer"]);
}

#[tokio::test(start_paused = true)]
async fn denials_limits_and_the_model_are_inherited() {
    let strict =
        spec("strict").permissions(Permissions::new().deny(["w*"])).limits(Limits::new().max_running(2)).model("big");
    let loose = spec("loose")
        .permissions(Permissions::new().allow(["write"]))
        .limits(Limits::new().max_running(50))
        .model("inherit");
    assert_eq!(probed([strict, loose.clone()], "strict loose").await, r#"["read"] 2 Some("big")"#);
    assert_eq!(probed([loose], "loose").await, r#"["read", "write", "web_get"] 6 None"#);
}

#[tokio::test(start_paused = true)]
async fn a_child_that_would_have_to_ask_is_refused() {
    let careful = || spec("careful").permissions(Permissions::new().ask(["w*"]).allow(["web_get"]));
    says(spec("lead").member(careful()).validate().unwrap_err(), &["careful", "only a root can ask"]);
    says(careful().member(spec("heir")).validate().unwrap_err(), &["heir", "only a root can ask"]);
    careful().member(spec("reader").tools(["read", "web_get"])).validate().unwrap();
    careful().member(spec("barred").permissions(Permissions::new().deny(["w*"]))).validate().unwrap();
    let tie = Permissions::new().ask(["write"]).allow(["write"]);
    assert!(spec("lead").member(spec("tie").permissions(tie)).validate().is_err());

    let rig = Rig::of(probe, [careful()], Root::new("test").agent("careful")).await;
    rig.tell("worker").await.unwrap();
    says(rig.settled(secs(1)).await.unwrap().error().unwrap(), &["only a root can ask"]);
    assert_eq!((rig.asks().await, rig.now().await), (Ok(vec![]), vec![]));
}

#[test]
fn a_bad_spec_is_refused_with_its_cause() {
    for (spec, cause) in [
        (spec("lead").member(AgentSpec::new("terse", "Nineteen characters")), "at least 20 characters"),
        (AgentSpec::new("mute", " "), "description is empty"),
        (spec("lead").member(spec("twin")).member(spec("twin")), "has \"twin\" twice"),
        (spec(""), "a name needs"),
        (spec("a").tools(["re*d"]), "not a tool pattern"),
        (spec("a").tools([""]), "not a tool pattern"),
        (spec("a").tools(["Read Grep"]), "not a tool pattern"),
        (spec("a").permissions(Permissions::new().deny(["*x"])), "not a tool pattern"),
        (spec("a").limits(Limits::new().budget_calls(5)), "shared by the whole tree"),
        (spec("a").toolset(ToolSet::Envelope), "needs an envelope"),
        (spec("a").result_schema(serde_json::json!({"type": 5})), "not valid"),
    ] {
        says(spec.validate().unwrap_err(), &[cause]);
    }
}

fn brief() -> Brief {
    Brief::new("p".repeat(20), "t".repeat(40), "d".repeat(15))
}

/// A host's session acts as its root, so it composes within the root's envelope.
async fn composer(envelope: Envelope) -> Rig {
    let runner = async |turn: Turn| {
        pass(secs(1)).await;
        let deeper = turn.session().spawn(Spawn::composed(brief())).await.is_ok();
        turn.session().wait(Wait::all()).await?;
        Ok(format!("{:?} {:?} {deeper}", turn.access().tools().patterns().collect::<Vec<_>>(), turn.model()))
    };
    let root = spec("composer").model("own").tools(["read", "web_*"]).envelope(envelope);
    Rig::of(runner, [root], Root::new("test").agent("composer")).await
}

#[tokio::test(start_paused = true)]
async fn a_composed_child_gets_what_was_asked_within_the_ceiling_and_its_parent() {
    let rig = composer(Envelope::new().tools(["web_get", "write"]).models(["small", "tiny"])).await;
    let asks = brief().tools(["read", "w*"]).model("tiny");
    let ids = rig.spawn_all([asks, brief().tools(["write"])].map(Spawn::composed)).await.unwrap();
    let children = rig.all().await;
    assert_eq!(children[0].output(), Some(r#"["web_get"] Some("tiny") true"#));
    assert_eq!(children[1].output(), Some(r#"[] Some("small") true"#));
    assert_eq!(rig.tree().await, [Completed; 4], "the default depth is 2");

    let version = rig.status(ids[0]).await.unwrap().version().cloned().unwrap();
    let is_stored = |record: &lifecycle::Record| matches!(record.event(), lifecycle::Event::Pinned { spec, .. } if spec.version() == version);
    assert!(rig.history().await.iter().any(is_stored));
}

#[tokio::test(start_paused = true)]
async fn what_is_outside_the_envelope_is_refused_before_anything_is_written() {
    let rig = composer(Envelope::new().may_message(false)).await;
    for (brief, cause) in [
        (Brief::new("p".repeat(19), "t".repeat(40), "d".repeat(15)), "`purpose` has 19 characters"),
        (Brief::new("p".repeat(20), "t".repeat(39) + "  ", "d".repeat(15)), "`task` has 39 characters"),
        (Brief::new("p".repeat(20), "t".repeat(40), "é".repeat(14)), "`deliverable` has 14 characters"),
        (brief().model("large"), "use one of: own"),
    ] {
        says(rig.refusal(rig.spawn(Spawn::composed(brief))).await, &[cause]);
    }
    let ids = rig.spawn_all([brief(), brief(), brief()].map(Spawn::composed)).await.unwrap();
    says(rig.refusal(rig.spawn(Spawn::composed(brief()))).await, &["would be 4, and the limit is 3", "max_alive"]);
    says(rig.refusal(rig.send_input(ids[0], "more")).await, &["allows no messages"]);

    let flat = composer(Envelope::new().max_depth(0)).await;
    assert!(matches!(
        flat.refusal(flat.spawn(Spawn::composed(brief()))).await,
        Error::OverLimit { limit: Limit::MaxDepth, .. }
    ));
    let plain = Rig::new(scripted()).await;
    says(plain.refusal(plain.spawn(Spawn::composed(brief()))).await, &["no envelope"]);
}

#[tokio::test(start_paused = true)]
async fn reviving_a_composed_child_counts_against_max_alive() {
    let rig = composer(Envelope::new().max_alive(1).max_depth(1)).await;
    let first = rig.delegate(Spawn::composed(brief())).await.unwrap().id();
    let second = rig.spawn(Spawn::composed(brief())).await.unwrap();
    assert!(matches!(
        rig.refusal(rig.send_input(first, "more")).await,
        Error::OverLimit { limit: Limit::MaxAlive, .. }
    ));
    assert_eq!(rig.send_input(second, "more").await, Ok(Running));
}
