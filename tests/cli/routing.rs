//! Where a model's prompt goes, what it may cost, and what counts as its reply.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use crate::{model_server::*, sandbox::*};

fn with_agent(keys: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("agents/a.md", format!("---\ndescription: Runs tests\n{keys}\n---\nDo it."));
    sandbox
}

#[tokio::test(flavor = "multi_thread")]
async fn a_local_models_prompt_goes_to_ollama_whatever_else_is_set() {
    let ollama = ModelServer::start(|_| text("local")).await;
    let other = ModelServer::start(|_| text("hosted")).await;
    let sandbox = with_agent("");
    for (model, variable) in
        [("deepseek-r1:8b", "DEEPSEEK_BASE_URL"), ("ollama::x", "OPENAI_BASE_URL"), ("qwen3:8b", "OPENAI_BASE_URL")]
    {
        let mut command = sandbox.command(&format!("run a go --model {model}"));
        command.env("OLLAMA_HOST", &ollama.url).env(variable, &other.url).env("DEEPSEEK_API_KEY", "a-key-1");
        Process::of(&mut command).finish().exits(0, &["local"]);
    }
    sandbox.run(&format!("run a go --model zai::glm --provider-url zai={}", other.url)).exits(0, &["hosted"]);
    assert_eq!((ollama.requests().len(), other.requests().len()), (3, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_budget_binds_by_any_spelling_of_the_model_and_needs_a_price() {
    let server = ModelServer::start(|_| calls([("none", json!({}))])).await;
    let sandbox = with_agent("model: openai/gpt-4o");
    let words = format!("run a go --base-url {} --budget-usd 0.15 --json", server.url);
    sandbox.run(&format!("{words} --price gpt-4o=1000/0")).exits(1, &["budget_exhausted"]);
    assert_eq!(server.requests().len(), 2);
    sandbox.run(&format!("{words} --price other=1/1")).exits(2, &["--price openai/gpt-4o="]);
    assert_eq!(server.requests().len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn more_429s_than_a_request_has_tries_only_delay_it() {
    let seen = AtomicUsize::new(0);
    let server = ModelServer::start(move |_| match seen.fetch_add(1, SeqCst) {
        0..7 => Reply::Error(429, Some("0"), "slow down".into()),
        _ => text("done"),
    })
    .await;
    with_agent("").run(&format!("run a go --model m --base-url {}", server.url)).exits(0, &["done"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_cuts_the_input_fails_the_turn() {
    let server = ModelServer::start(|_| {
        let choice = json!({"message": {"role": "assistant", "content": "summed up"}, "finish_reason": "stop"});
        Reply::Body(json!({"choices": [choice], "usage": {"prompt_tokens": 4096, "completion_tokens": 3}}))
    })
    .await;
    let sandbox = with_agent("");
    sandbox.write("long", "some words ".repeat(40_000));
    let words = format!("run a --each long --model m --base-url {} --json", server.url);
    sandbox.run(&words).exits(1, &["cut the input", "OLLAMA_CONTEXT_LENGTH"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_common_password_does_not_spoil_the_files_that_an_agent_reads() {
    let server = ModelServer::start(|request| match request.step() {
        0 => calls([("Grep", json!({"pattern": "postgresql", "output_mode": "content"}))]),
        _ => text(request.last()),
    })
    .await;
    let sandbox = with_agent("");
    sandbox.write("source", "let url = \"postgresql://localhost\";");
    let mut command = sandbox.command(&format!("run a go --model m --json --base-url {}", server.url));
    Process::of(command.env("DATABASE_URL", "postgres://me:postgres@db/app"))
        .finish()
        .exits(0, &["postgresql://localhost"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_path_that_may_not_be_read_cannot_be_searched_either() {
    let server = ModelServer::start(|request| text(format!("tools {:?}", request.tools()))).await;
    let sandbox = with_agent("permissions: {deny: ['Read(.env)']}");
    sandbox.run(&format!("run a go --model m --base-url {}", server.url)).exits(0, &["tools []"]);
}

#[test]
fn no_capacity_is_an_error_on_sqlite() {
    Sandbox::new().run("run work a --capacity 0").exits(2, &["PostgreSQL"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_limit_holds_up_its_own_server_alone_and_a_bare_retry_goes_back_there() {
    let seen = AtomicUsize::new(0);
    let limited = ModelServer::start(move |_| match seen.fetch_add(1, SeqCst) {
        0 => Reply::Error(429, Some("1200"), "later".into()),
        _ => text("from the first"),
    })
    .await;
    let other = ModelServer::start(|_| text("from the other")).await;
    let sandbox = with_agent("");
    let run =
        sandbox.start(&format!("run a go --root r --model m --base-url {} --budget-usd 1 --price m=1/1", limited.url));
    eventually("it waits", || sandbox.run("tree r --json").out.contains(r#""reason":"limit""#));
    drop(run);
    sandbox.run(&format!("run a go --model m --base-url {}", other.url)).exits(0, &["from the other"]);
    sandbox.run("retry r").exits(0, &["from the first"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_address_with_a_secret_is_not_stored_and_must_be_given_again() {
    let server = ModelServer::start(|_| Reply::Error(400, None, "bad schema for get_rate_limit".into())).await;
    let sandbox = with_agent("");
    sandbox
        .run(&format!("run a go --root r --model m --base-url {}?key=marzipan", server.url))
        .exits(1, &["bad schema"]);
    sandbox.run("retry r").exits(2, &["--base-url"]);
    assert!(!sandbox.run("events r --tree --json").out.contains("marzipan"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_price_never_lowers_what_the_server_has_charged() {
    let server = ModelServer::start(|_| {
        let choice = json!({"message": {"content": "ok"}, "finish_reason": "stop"});
        Reply::Body(json!({"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 3, "cost": 1.0}}))
    })
    .await;
    let words =
        format!("run a 1 2 --max-running 1 --model x/m --price m=0/0 --budget-usd 0.5 --base-url {}", server.url);
    with_agent("").run(&words).exits(1, &["1 completed, 1 failed", "--budget-usd"]);
}
