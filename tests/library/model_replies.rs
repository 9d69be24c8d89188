//! Replies and errors as real providers shape them.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};
use subagents::{Status::*, *};

use crate::{model::*, model_server::*, rig::*};

fn stopped(reason: Value) -> Reply {
    Reply::Body(json!({"choices": [{"message": {"role": "assistant", "content": "Half a"}, "finish_reason": reason}]}))
}

fn error(status: u16, body: Value) -> Reply {
    Reply::Error(status, None, json!({"error": body}).to_string())
}

fn tool(name: &str, result: impl Fn() -> String + Send + Sync + 'static) -> HostTool {
    HostTool::new(name, "A tool", json!({"type": "object"}), move |_, _| std::future::ready(Ok(result())))
}

#[tokio::test]
async fn only_a_finished_reply_is_a_success() {
    type Case = (fn() -> Reply, &'static str, usize);
    let cases: [Case; 12] = [
        (|| stopped(json!("error")), "broke the reply off (error)", 2),
        (|| stopped(json!("insufficient_system_resource")), "insufficient_system_resource", 2),
        (|| stopped(Value::Null), "before the provider had finished", 2),
        (|| stopped(json!("repetition")), "repetition", 1),
        (|| stopped(json!("content_filter")), "content filter", 1),
        (|| Reply::Message(json!({"content": null, "refusal": "I will not"}), "stop"), "refused: I will not", 1),
        (|| Reply::Body(json!({"error": {"code": 502, "message": "upstream died"}})), "upstream died", 2),
        (|| Reply::Body(json!({"error": {"code": 401, "message": "no such user"}})), "no such user", 1),
        (|| Reply::Body(json!({"choices": []})), "no reply in it", 2),
        (|| error(429, json!({"code": "insufficient_quota"})), "quota or credit is spent", 1),
        (|| error(400, json!({"message": "Your credit balance is too low"})), "quota or credit is spent", 1),
        (|| Reply::Error(503, Some("10800"), "later".into()), "later (it asks for a wait of 3h", 1),
    ];
    futures_util::future::join_all(cases.map(async |(reply, cause, tries)| {
        let server = ModelServer::start(move |_| reply()).await;
        let (_, child) = run(runner(&server).request_attempts(2), spec("a")).await;
        assert_eq!((child.status(), server.requests().len()), (Failed, tries), "{cause}");
        says(child.error().unwrap(), &[cause]);
    }))
    .await;
}

#[tokio::test]
async fn a_limit_is_waited_for_as_long_as_it_names_up_to_half_an_hour() {
    type Case = (fn() -> Reply, u64);
    let cases: [Case; 3] = [
        (|| Reply::Error(429, Some("10800"), "later".into()), 1800),
        (|| error(429, json!({"message": "Please try again in 12m3.5s. Or pay."})), 723),
        (|| error(429, json!({"details": [{"retryDelay": "900s"}]})), 900),
    ];
    for (reply, seconds) in cases {
        let server = ModelServer::start(move |_| reply()).await;
        let rig = Rig::of(runner(&server), [spec("a")], Root::new("test")).await;
        let id = rig.spawn(Spawn::new("a", "the task")).await.unwrap();
        let mut events = rig.observer().tree_events(rig.id(), 0);
        let limit = loop {
            if let Some(limit) = json!(events.next().await.unwrap().unwrap().event()).pointer("/parked/limit") {
                break limit.clone();
            }
        };
        let until: Timestamp = serde_json::from_value(limit["until"].clone()).unwrap();
        assert!(until.since(rig.observer().now()).as_secs().abs_diff(seconds) < 60, "{limit}");
        assert_eq!((rig.status(id).await.unwrap().reason(), server.requests().len()), (Some(QueueReason::Limit), 1));
    }
}

#[tokio::test]
async fn the_name_the_address_and_the_key_go_out_as_given() {
    let server = ModelServer::start(|request| {
        text(json!([request.body["model"], request.body["reasoning_effort"], request.uri, request.authorization]))
    })
    .await;
    let runner = runner(&server).base_url(format!("{}?api-version=1", server.url)).api_key("my-own-key");
    let runner = runner.http_client(reqwest::Client::new()).unwrap();
    for (named, sent) in [
        ("qwen3-max", "qwen3-max"),
        ("mistral-medium", "mistral-medium"),
        ("openai/gpt-5-high", "openai/gpt-5-high"),
        ("sonnet[1m]", "scripted"),
        ("GPT-5 (copilot)", "scripted"),
    ] {
        let expected = json!([sent, null, "/v1/chat/completions?api-version=1", "Bearer my-own-key"]);
        assert_eq!(run(runner.clone(), spec("a").model(named)).await.1.output(), Some(&*expected.to_string()));
    }
}

#[tokio::test]
async fn cached_tokens_have_their_own_price_and_no_usage_has_none() {
    let reply = |usage: Value| {
        Reply::Body(json!({"choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}], "usage": usage}))
    };
    let server = ModelServer::start(move |request| match request.system() {
        "cached" => reply(json!({"prompt_tokens": 1000, "completion_tokens": 10, "prompt_cache_hit_tokens": 900})),
        _ => reply(Value::Null),
    })
    .await;
    let priced =
        runner(&server).prices(Prices::new().price("scripted", 10.0, 100.0).cache_price("scripted", 1.0, Some(10.0)));
    let usage = run(priced.clone(), spec("a").instructions("cached")).await.1.usage();
    assert_eq!((usage.cached_tokens(), usage.cost_usd()), (900, 0.0029));
    assert_eq!(run(priced, spec("a")).await.1.usage(), Usage::unknown());
}

#[tokio::test]
async fn a_result_is_held_to_its_schema_and_what_a_server_refuses_is_left_out() {
    let server = ModelServer::start(|request| match (request.system().starts_with("stubborn"), request.step()) {
        _ if request.body.get("reasoning_effort").is_some() => {
            error(400, json!("Unsupported parameter: reasoning_effort"))
        }
        (true, _) if request.body.get("response_format").is_some() => {
            error(400, json!("This response_format type is unavailable"))
        }
        (false, 1) => text("```json\n{\"n\": 2}\n```"),
        _ => text(r#"{"n": "two"}"#),
    })
    .await;
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
    let typed = spec("a").result_schema(schema.clone()).effort("high");
    assert_eq!(run(runner(&server), typed.clone()).await.1.output(), Some(r#"{"n": 2}"#));
    let requests = server.requests();
    assert_eq!(
        (&requests[0].body["reasoning_effort"], &requests[2].body["response_format"]["json_schema"]["schema"]),
        (&json!("high"), &schema)
    );
    says(requests[2].last(), &["\"/n\"", "integer"]);
    let (_, stubborn) = run(runner(&server), typed.instructions("stubborn")).await;
    assert_eq!((stubborn.status(), stubborn.usage().calls()), (Failed, 3));
}

#[tokio::test]
async fn a_stream_arrives_as_activity_and_one_that_is_cut_is_tried_again() {
    let count = AtomicUsize::new(0);
    let server = ModelServer::start(move |_| {
        let frame = |text: &str, reason: Value| json!({"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": reason}]});
        match count.fetch_add(1, SeqCst) {
            0 => Reply::Error(429, Some("0"), "busy".into()),
            1 => Reply::Stream(vec![frame("Half", Value::Null)]),
            2 => Reply::Stream(vec![frame("Ha", Value::Null), json!({"error": {"code": 503, "message": "Retry in 0s."}})]),
            _ => Reply::Stream(vec![frame("Who", Value::Null), frame("le", json!("stop"))]),
        }
    })
    .await;
    let (rig, child) = run(runner(&server).stream(), spec("a")).await;
    assert_eq!((child.output(), server.requests().len()), (Some("Whole"), 4));
    let acted = rig.history().await.into_iter().filter_map(|record| json!(record.event()).get("acted").cloned());
    says(acted.collect::<Value>(), &["Who"]);
}

/// It refuses a request over `most` bytes. Its agent calls `look` until that has been called `steps` times.
async fn with_a_small_context(most: usize, steps: usize, refusal: fn() -> Reply) -> ModelServer {
    let count = AtomicUsize::new(0);
    ModelServer::start(move |request| match request.tools().is_empty() {
        _ if request.body.to_string().len() > most => refusal(),
        true => text("Notes."),
        false if count.fetch_add(1, SeqCst) < steps => calls([("look", json!({"why": "w".repeat(200)}))]),
        false => text(json!(request.messages()).to_string().contains("the task")),
    })
    .await
}

#[tokio::test]
async fn a_conversation_that_outgrows_its_context_goes_on_and_the_journal_keeps_it_all() {
    let refusals: [fn() -> Reply; 6] = [
        || error(400, json!({"code": "context_length_exceeded"})),
        || error(400, json!({"message": "prompt is too long: 9 tokens > 8 maximum"})),
        || {
            error(
                400,
                json!({"message": "The input token count (9) exceeds the maximum number of tokens allowed (8)."}),
            )
        },
        || error(500, json!({"message": "the request exceeds the available context size"})),
        || Reply::Error(413, None, String::new()),
        || stopped(json!("model_length")),
    ];
    for refusal in refusals {
        let server = with_a_small_context(12_000, 40, refusal).await;
        let (rig, child) = run(runner(&server).tool(tool("look", || "x".repeat(15_000))), spec("a")).await;
        assert_eq!(child.output(), Some("true"), "{:?}", child.error());
        let history = json!(rig.history().await.iter().map(|record| record.event()).collect::<Vec<_>>()).to_string();
        assert_eq!((history.matches(&"x".repeat(15_000)).count(), history.contains("summarised")), (40, true));
        assert!(server.requests().len() < 80, "{}", server.requests().len());
    }
}

#[tokio::test]
async fn a_known_context_is_never_passed_and_old_results_go_first() {
    let server = with_a_small_context(40_000, 20, || panic!("it was passed")).await;
    let runner = runner(&server).context("scripted", 10_000).tool(tool("look", || "x".repeat(4000)));
    assert_eq!(run(runner, spec("a")).await.1.output(), Some("true"));
    let results = server.requests().pop().unwrap().results();
    assert_eq!(
        (server.requests().len(), &results[0], &results[19]),
        (21, &json!("[cut to fit the context]"), &json!("x".repeat(4000)))
    );
}

#[tokio::test]
async fn an_input_larger_than_the_context_fails_its_own_turn_alone() {
    let server = with_a_small_context(12_000, 0, || error(400, json!({"code": "context_length_exceeded"}))).await;
    let rig = Rig::of(runner(&server).tool(tool("look", String::new)), [spec("a")], Root::new("test")).await;
    let child = rig.delegate(Spawn::new("a", "y".repeat(1 << 20))).await.unwrap();
    says(child.error().unwrap(), &["context_length_exceeded", "send less"]);
    rig.send_input(child.id(), "the task").await.unwrap();
    assert_eq!(rig.wait(Wait::all()).await.unwrap()[0].output(), Some("true"));
}

#[tokio::test]
async fn the_model_sees_the_answer_to_a_tools_question() {
    let server =
        ModelServer::start(
            |request| if request.step() == 0 { calls([("ask", json!({}))]) } else { text(request.last()) },
        )
        .await;
    let ask = HostTool::new("ask", "Asks", json!({"type": "object"}), async |turn: Turn, _| {
        Ok(turn.ask(Ask::text("Which?")).await?.to_string())
    });
    let rig = Rig::of(runner(&server).tool(ask), [spec("a")], Root::new("test").agent("a")).await;
    rig.tell("go").await.unwrap();
    rig.settled(secs(60)).await.unwrap();
    rig.answer(rig.asks().await.unwrap()[0].0, json!("the blue one")).await.unwrap();
    says(rig.settled(secs(60)).await.unwrap().output().unwrap(), &["the blue one"]);
}
