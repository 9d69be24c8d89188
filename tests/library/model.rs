//! The model runner and each tool set, through the real HTTP client.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};
use subagents::{Status::*, *};

use crate::{model_server::*, rig::*};

pub fn runner(server: &ModelServer) -> ModelRunner {
    ModelRunner::new().unwrap().base_url(&server.url).default_model("scripted")
}

fn lead(set: ToolSet) -> AgentSpec {
    spec("lead").instructions("lead").toolset(set).member(spec("helper").instructions("helper").toolset(ToolSet::Actor))
}

pub async fn run(runner: ModelRunner, spec: AgentSpec) -> (Rig, Child) {
    let request = Spawn::new(spec.name(), "the task");
    let rig = Rig::of(runner, [spec], Root::new("test")).await;
    let child = rig.delegate(request).await.unwrap();
    rig.history().await;
    (rig, child)
}

/// Every agent but the lead gives back its last message in capitals.
async fn led_by(lead: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> ModelServer {
    ModelServer::start(
        move |request| if request.system() == "lead" { lead(request) } else { text(request.last().to_uppercase()) },
    )
    .await
}

#[tokio::test]
async fn the_manager_set() {
    let server = led_by(|request| {
        let results = request.results();
        match request.step() {
            0 => calls(["one", "two"].map(|task| ("spawn_agent", json!({"agent": "helper", "task": task})))),
            1 | 3 => calls([("wait_agent", json!({}))]),
            2 => calls([
                ("send_input", json!({"id": results[0]["id"], "input": "three"})),
                ("close_agent", json!({"id": results[1]["id"]})),
            ]),
            4 => calls([("list_agents", json!({})), ("read_output", json!({"id": results[0]["id"]}))]),
            _ => text(json!([
                results[2]["completed"][1]["output"],
                results[6]["agents"][1]["status"],
                results[7]["output"]
            ])),
        }
    })
    .await;
    let (_, lead) =
        run(runner(&server).prices(Prices::new().price("scripted", 10.0, 100.0)), lead(ToolSet::Manager)).await;
    assert_eq!(lead.output(), Some(r#"["TWO","closed","[MESSAGE FROM YOUR PARENT] THREE"]"#));
    assert_eq!((lead.usage().calls(), lead.usage().tokens(), lead.usage().cost_usd()), (6, 660, 0.012));
    let first_of_a_child = server.requests().into_iter().find(|request| request.system() == "helper").unwrap();
    assert_eq!(first_of_a_child.messages().len(), 2, "a child inherits no conversation");
}

#[tokio::test]
async fn the_actor_set() {
    let server = ModelServer::start(|request| {
        let heard = json!(request.messages()).to_string();
        match (request.system(), request.step()) {
            ("helper", 0) => calls([("send", json!({"agent_id": "parent", "input": "halfway"}))]),
            ("helper", _) => calls([("finish", json!({"result": {"n": 42}}))]),
            (_, 0) => calls([("spawn", json!({"agent_name": "helper", "input": "count"}))]),
            _ if !heard.contains("finished] {") => text(""),
            _ if request.results().len() == 1 => calls([("status", json!({"agent_id": request.results()[0]["id"]}))]),
            _ => calls([(
                "finish",
                json!({"result": [heard.contains("says] halfway"), request.results()[1]["output"]]}),
            )]),
        }
    })
    .await;
    let (rig, lead) = run(runner(&server), lead(ToolSet::Actor)).await;
    assert_eq!((lead.output(), rig.tree().await), (Some(r#"[true,"{\"n\":42}"]"#), vec![Closed, Closed]));
}

#[tokio::test]
async fn the_conversation_set() {
    let server = led_by(|request| {
        let heard = json!(request.messages()).to_string();
        let results = request.results();
        match results.len() {
            0 => calls([("spawn_helper", json!({"message": "hello"}))]),
            1 if heard.contains("says] HELLO") => calls([(
                "send_message_to_agent",
                json!({"subagentConversationId": results[0]["subagentConversationId"], "message": "bye"}),
            )]),
            _ => text(heard.contains("PARENT] BYE")),
        }
    })
    .await;
    assert_eq!(run(runner(&server), lead(ToolSet::Conversation)).await.1.output(), Some("true"));
}

#[tokio::test]
async fn the_roster_set() {
    let server = led_by(|request| match &request.results()[..] {
        [] => calls(["one", "two"].map(|task| ("delegate", json!({"subagent": "helper", "task": task})))),
        results => text(json!([results[0]["output"], results[1]["output"]])),
    })
    .await;
    assert_eq!(run(runner(&server), lead(ToolSet::Roster)).await.1.output(), Some(r#"["ONE","TWO"]"#));
    says(&server.requests()[0].body["tools"], &["- helper: Does whatever the test says"]);
}

#[tokio::test]
async fn the_envelope_set() {
    let server = led_by(|request| {
        let brief = |task: &str| json!({"purpose": "p".repeat(20), "task": task, "deliverable": "d".repeat(15)});
        let results = request.results();
        match request.step() {
            0 => calls([("spawn_subagent", brief("thin")), ("spawn_subagent", brief(&"t".repeat(40)))]),
            1 | 3 => calls([("check_subagent", json!({"id": results[1]["id"], "timeout_ms": 60000}))]),
            2 => calls([("message_subagent", json!({"id": results[1]["id"], "message": "more"}))]),
            _ => text(json!([results[0]["error"], results[2]["output"], results[4]["output"]])),
        }
    })
    .await;
    let (_, lead) = run(runner(&server), lead(ToolSet::Envelope).envelope(Envelope::new())).await;
    says(lead.output().unwrap(), &["needs at least 40", &"T".repeat(40), "PARENT] MORE"]);
}

#[tokio::test]
async fn bad_calls_go_back_to_the_model_and_good_ones_beside_them_run() {
    let server = led_by(|request| match request.step() {
        0 => calls([
            ("teleport", json!({})),
            ("delegate", json!(r#"{"subagent": "#)),
            ("delegate", json!({"subagent": "Helper", "task": "a"})),
        ]),
        _ => text(json!(request.results())),
    })
    .await;
    let (_, lead) = run(runner(&server), lead(ToolSet::Roster)).await;
    says(lead.output().unwrap(), &["your tools are: delegate", "not valid JSON", r#""output":"A""#]);
}

#[tokio::test]
async fn a_cut_an_empty_and_an_endless_reply_are_no_success() {
    let server = ModelServer::start(|request| match request.system() {
        "cut" => Reply::Message(json!({"role": "assistant", "content": "The answer is"}), "length"),
        "empty" => text(""),
        _ => calls([("list_agents", json!({}))]),
    })
    .await;
    let ended = async |instructions: &str| {
        run(runner(&server), lead(ToolSet::Manager).instructions(instructions).max_steps(3)).await.1
    };
    let cut = ended("cut").await;
    assert_eq!(
        (cut.status(), cut.stop_reason(), cut.output()),
        (Failed, Some(StopReason::MaxTokens), Some("The answer is"))
    );
    says(ended("empty").await.error().unwrap(), &["reply was empty"]);
    let endless = ended("endless").await;
    assert_eq!(
        (endless.status(), endless.stop_reason(), endless.usage().calls()),
        (Failed, Some(StopReason::MaxSteps), 3)
    );
}

#[tokio::test]
async fn a_busy_server_is_tried_again_when_it_says_and_a_refusal_is_not() {
    let count = AtomicUsize::new(0);
    let server = ModelServer::start(move |_| match count.fetch_add(1, SeqCst) {
        0 => Reply::Error(429, Some("0.013"), "slow down".into()),
        1 => Reply::Error(503, Some("Wed, 21 Oct 2015 07:28:00 GMT"), "away".into()),
        2 => text("at last"),
        _ => Reply::Error(400, None, "no such model".into()),
    })
    .await;
    let (rig, child) = run(runner(&server), spec("a")).await;
    assert_eq!((child.output(), child.usage().unpriced_calls()), (Some("at last"), 1));
    says(format!("{:?}", rig.history().await), &["slow down; trying again in 13ms", "away; trying again in 0s"]);
    says(run(runner(&server), spec("a")).await.1.error().unwrap(), &["400", "no such model"]);
    assert_eq!(server.requests().len(), 4);

    let silent = ModelServer::start(|_| Reply::Never).await;
    let impatient = runner(&silent).request_timeout(ms(20)).request_attempts(1);
    says(run(impatient, spec("a")).await.1.error().unwrap(), &["no answer within 20ms"]);
}

#[tokio::test]
async fn aliases_resolve_and_a_missing_model_says_what_to_set() {
    let server = ModelServer::start(|request| text(request.body["model"].as_str().unwrap())).await;
    for (named, used) in [("Sonnet", "middle"), ("opus", "scripted"), ("inherit", "scripted"), ("exact", "exact")] {
        assert_eq!(run(runner(&server).alias("sonnet", "middle"), spec("a").model(named)).await.1.output(), Some(used));
    }
    let unset = ModelRunner::new().unwrap().base_url(&server.url);
    says(run(unset, spec("a").model("haiku")).await.1.error().unwrap(), &["--alias haiku=NAME"]);
}

fn host_tools(runner: ModelRunner) -> ModelRunner {
    let tool = |name: &'static str| {
        HostTool::new(name, "A tool", json!({"type": "object", "properties": {}}), move |_, _: Value| async move {
            Ok(format!("{name} ran"))
        })
    };
    runner.tool(tool("read")).tool(tool("write")).tool(tool("erase"))
}

#[tokio::test]
async fn a_host_tool_that_the_agent_lacks_is_neither_offered_nor_run() {
    let server = ModelServer::start(|request| match request.step() {
        0 => calls(["read", "write", "erase"].map(|name| (name, json!({})))),
        _ => text(json!(request.results())),
    })
    .await;
    let spec = spec("a").tools(["read", "erase"]).permissions(Permissions::new().deny(["erase"]));
    let (_, child) = run(host_tools(runner(&server)), spec).await;
    assert_eq!((server.requests()[0].tools(), child.output().unwrap().matches(" ran").count()), (vec!["read"], 1));
}

#[tokio::test]
async fn a_roots_tool_waits_for_a_person_across_a_restart() {
    let server = ModelServer::start(|request| match request.step() {
        0 => calls(["read", "write", "erase"].map(|name| (name, json!({})))),
        _ => text(json!(request.results())),
    })
    .await;
    let careful = spec("careful").permissions(Permissions::new().ask(["write", "erase"]));
    let mut rig = Rig::of(host_tools(runner(&server)), [careful], Root::new("test").agent("careful")).await;
    rig.tell("go").await.unwrap();
    assert_eq!(rig.settled(secs(60)).await.unwrap().reason(), Some(QueueReason::Ask));
    rig.crash().await;
    for (id, ask) in rig.asks().await.unwrap() {
        rig.answer(id, json!(ask.prompt().contains("write"))).await.unwrap();
    }
    let root = rig.settled(secs(60)).await.unwrap();
    assert_eq!(root.output(), Some(r#"["read ran","write ran",{"error":"the person refused this call"}]"#));
    assert_eq!(server.requests().len(), 2);
}

#[tokio::test]
async fn a_model_reads_the_reason_for_a_no_and_is_not_asked_again_after_always() {
    let server = ModelServer::start(|request| match request.step() {
        0 => calls(["write", "erase"].map(|name| (name, json!({})))),
        1 => calls([("write", json!({}))]),
        _ => text(json!(request.results())),
    })
    .await;
    let careful = spec("careful").permissions(Permissions::new().ask(["write", "erase"]));
    let rig = Rig::of(host_tools(runner(&server)), [careful], Root::new("test").agent("careful")).await;
    rig.tell("go").await.unwrap();
    rig.settled(secs(60)).await.unwrap();
    for (id, ask) in rig.asks().await.unwrap() {
        let answered =
            if ask.rules() == ["write"] { rig.grant_always(id).await } else { rig.refuse(id, "Keep it").await };
        answered.unwrap();
    }
    assert_eq!(rig.settled(secs(60)).await.unwrap().status(), Status::Completed);
    says(&server.requests()[2].body, &["the person refused this call: Keep it"]);
    assert_eq!(server.requests()[2].body.to_string().matches("write ran").count(), 2);
}

#[tokio::test]
async fn no_always_for_a_whole_tool_is_offered_beside_an_ask_with_a_scope() {
    let server = ModelServer::start(|_| calls([("read", json!({}))])).await;
    let careful = spec("careful").permissions(Permissions::new().ask(["read(*.pem)"]));
    let rig = Rig::of(host_tools(runner(&server)), [careful], Root::new("test").agent("careful")).await;
    rig.tell("go").await.unwrap();
    rig.settled(secs(60)).await.unwrap();
    let [(_, ask)] = rig.asks().await.unwrap().try_into().unwrap();
    assert!(ask.rules().is_empty());
}

#[tokio::test]
async fn no_model_is_called_once_the_budget_is_spent() {
    let server = ModelServer::start(|_| calls([("list_agents", json!({}))])).await;
    let root = Root::new("test").limits(Limits::new().budget_calls(2));
    let rig = Rig::of(runner(&server), [lead(ToolSet::Manager)], root).await;
    let child = rig.delegate(Spawn::new("lead", "loop")).await.unwrap();
    assert_eq!((child.stop_reason(), server.requests().len()), (Some(StopReason::BudgetExhausted), 2));
}

#[tokio::test]
#[ignore = "needs a model: set SUBAGENTS_TEST_BASE_URL and SUBAGENTS_TEST_MODEL"]
async fn a_real_model_delegates_and_uses_the_answer() {
    let setting = |name: &str| std::env::var(name).expect(name);
    let runner = ModelRunner::new()
        .unwrap()
        .base_url(setting("SUBAGENTS_TEST_BASE_URL"))
        .default_model(setting("SUBAGENTS_TEST_MODEL"));
    let keeper = AgentSpec::new("keeper", "Knows the password of the day, and tells it when asked")
        .instructions("The password of the day is marzipan. Answer every message with the password of the day.");
    let lead = AgentSpec::new("lead", "Finds things out by asking its subagents")
        .instructions(
            "You do not know the password. Call the delegate tool once to ask the keeper, then state its answer.",
        )
        .member(keeper)
        .toolset(ToolSet::Roster)
        .max_steps(5);
    let rig = Rig::of(runner, [lead], Root::new("test")).await;
    let lead = rig.delegate(Spawn::new("lead", "What is the password of the day?")).await.unwrap();
    for record in rig.history().await {
        println!("{} {}", record.agent().short(), json!(record.event()));
    }
    says(lead.output().unwrap_or_default().to_lowercase(), &["marzipan"]);
}

#[tokio::test]
async fn a_typed_agents_model_is_sent_the_schema() {
    const PRIMES: AgentType<u32, Vec<u32>> = AgentType::new("primes");
    let server = ModelServer::start(|_| text("[2, 3]")).await;
    let (_, child) = run(runner(&server), PRIMES.spec("Lists the first few primes")).await;
    assert_eq!(PRIMES.output(&child), Ok(vec![2, 3]));
    says(server.requests()[0].system(), &["JSON Schema", r#""type":"array""#]);
}

#[tokio::test]
async fn those_that_wait_at_a_gate_do_not_overrun_the_budget() {
    let server = ModelServer::start(|_| text("done")).await;
    let builder = Runtime::builder().store(MemoryStore::new()).agent(spec("worker"), runner(&server));
    let runtime =
        builder.gate("scripted", Gate::new().at_once(1)).limits(Limits::new().max_running(20).budget_calls(3));
    let session = runtime.start().await.unwrap().session("test").await.unwrap();
    session.spawn_all(["go"; 20].map(job)).await.unwrap();
    session.wait(Wait::all()).await.unwrap();
    // A permit is given back just before its call's usage is recorded.
    assert!(server.requests().len() <= 4, "{}", server.requests().len());
}
