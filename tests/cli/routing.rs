//! Where a model's prompt goes, what it may cost, and what counts as its reply.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use crate::{model_server::*, project::*};

fn with_agent(keys: &str) -> Project {
    let project = Project::new();
    project.write("agents/a.md", format!("---\ndescription: Runs tests\n{keys}\n---\nDo it."));
    project
}

#[tokio::test(flavor = "multi_thread")]
async fn a_local_models_prompt_goes_to_ollama_whatever_else_is_set() {
    let ollama = ModelServer::start(|_| text("local")).await;
    let other = ModelServer::start(|_| text("hosted")).await;
    let project = with_agent("");
    for (model, variable) in
        [("deepseek-r1:8b", "DEEPSEEK_BASE_URL"), ("ollama::x", "OPENAI_BASE_URL"), ("qwen3:8b", "OPENAI_BASE_URL")]
    {
        let mut command = project.command(&format!("run a go --model {model}"));
        command.env("OLLAMA_HOST", &ollama.url).env(variable, &other.url).env("DEEPSEEK_API_KEY", "a-key-1");
        Process::of(&mut command).finish().exits(0, &["local"]);
    }
    project.run(&format!("run a go --model zai::glm --provider-url zai={}", other.url)).exits(0, &["hosted"]);
    assert_eq!((ollama.requests().len(), other.requests().len()), (3, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_budget_binds_by_any_spelling_of_the_model_and_needs_a_price() {
    let server = ModelServer::start(|_| calls([("none", json!({}))])).await;
    let project = with_agent("model: openai/gpt-4o");
    let words = format!("run a go --base-url {} --budget-usd 0.15 --json", server.url);
    project.run(&format!("{words} --price gpt-4o=1000/0")).exits(1, &["budget_exhausted"]);
    assert_eq!(server.requests().len(), 2);
    project.run(&format!("{words} --price other=1/1")).exits(2, &["--price openai/gpt-4o="]);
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
    let project = with_agent("");
    project.write("long", "some words ".repeat(40_000));
    let words = format!("run a --each long --model m --base-url {} --json", server.url);
    project.run(&words).exits(1, &["cut the input", "OLLAMA_CONTEXT_LENGTH"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_common_password_does_not_spoil_the_files_that_an_agent_reads() {
    let server = ModelServer::start(|request| match request.step() {
        0 => calls([("Grep", json!({"pattern": "postgresql", "output_mode": "content"}))]),
        _ => text(request.last()),
    })
    .await;
    let project = with_agent("");
    project.write("source", "let url = \"postgresql://localhost\";");
    let mut command = project.command(&format!("run a go --model m --json --base-url {}", server.url));
    Process::of(command.env("DATABASE_URL", "postgres://me:postgres@db/app"))
        .finish()
        .exits(0, &["postgresql://localhost"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_path_that_may_not_be_read_cannot_be_searched_either() {
    let server = ModelServer::start(|request| text(format!("tools {:?}", request.tools()))).await;
    let project = with_agent("permissions: {deny: ['Read(.env)']}");
    project.run(&format!("run a go --model m --base-url {}", server.url)).exits(0, &["tools []"]);
}

#[test]
fn no_capacity_is_an_error_on_sqlite() {
    Project::new().run("run work a --capacity 0").exits(2, &["PostgreSQL"]);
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
    let project = with_agent("");
    let run =
        project.start(&format!("run a go --root r --model m --base-url {} --budget-usd 1 --price m=1/1", limited.url));
    eventually("it waits", || project.run("tree r --json").out.contains(r#""reason":"limit""#));
    drop(run);
    project.run(&format!("run a go --model m --base-url {}", other.url)).exits(0, &["from the other"]);
    project.run("retry r").exits(0, &["from the first"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_address_with_a_secret_is_not_stored_and_must_be_given_again() {
    let server = ModelServer::start(|_| Reply::Error(400, None, "bad schema for get_rate_limit".into())).await;
    let project = with_agent("");
    project
        .run(&format!("run a go --root r --model m --base-url {}?key=marzipan", server.url))
        .exits(1, &["bad schema"]);
    project.run("retry r").exits(2, &["--base-url"]);
    assert!(!project.run("events r --tree --json").out.contains("marzipan"));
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

/// A server that refuses its first request, so that there is something to retry.
async fn failing_once() -> ModelServer {
    let seen = AtomicUsize::new(0);
    ModelServer::start(move |_| match seen.fetch_add(1, SeqCst) {
        0 => Reply::Error(400, None, "not yet".into()),
        _ => text("from the first server"),
    })
    .await
}

async fn other_server() -> ModelServer {
    ModelServer::start(|_| text("from the other server")).await
}

fn run_with(project: &Project, words: &str, variables: &[(&str, &str)]) -> Ran {
    let mut command = project.command(words);
    Process::of(command.envs(variables.iter().copied())).finish()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kept_openai_variable_takes_only_the_models_that_it_took_at_first() {
    for model in ["ollama::x", "qwen3:8b"] {
        let ollama = failing_once().await;
        let other = other_server().await;
        let project = with_agent("");
        let variables = [("OLLAMA_HOST", &*ollama.url), ("OPENAI_BASE_URL", &*other.url)];
        run_with(&project, &format!("run a go --root r --model {model}"), &variables).exits(1, &["not yet"]);

        run_with(&project, "retry r", &[("OLLAMA_HOST", &ollama.url)]).exits(0, &["from the first server"]);
        project.run("send r/go more --wait").exits(0, &["from the first server"]);
        project.write("list", "next");
        project.run("run a --each list --root r --detach").exits(0, &[]);
        project.expect_no_process();
        assert_eq!(ollama.requests().len(), 4);

        project.run("run a last --root r --model openai::x").exits(0, &["from the other server"]);
        assert_eq!(other.requests().len(), 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_variable_does_not_displace_a_kept_flag() {
    for flag in ["--base-url ", "--provider-url openai="] {
        let first = failing_once().await;
        let other = other_server().await;
        let project = with_agent("");
        let variables = [("OPENAI_BASE_URL", &*other.url)];
        let words = format!("run a go --root r --model gpt-4o {flag}{}", first.url);
        run_with(&project, &words, &variables).exits(1, &["not yet"]);
        run_with(&project, "retry r", &variables).exits(0, &["from the first server"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_new_address_or_alias_leaves_the_other_kept_ones_alone() {
    let first = failing_once().await;
    let other = other_server().await;
    let project = with_agent("model: sonnet");
    let addresses = format!("--provider-url openai={} --base-url {}", first.url, other.url);
    project.run(&format!("run a go --root r --model m --alias sonnet=gpt-4o {addresses}")).exits(1, &["not yet"]);
    let words = format!("retry r --alias opus=m --provider-url zai={0} --base-url {0}", other.url);
    project.run(&words).exits(0, &["from the first server"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_variable_that_is_set_again_replaces_the_kept_one() {
    let first = failing_once().await;
    let other = other_server().await;
    let project = with_agent("");
    run_with(&project, "run a go --root r --model m", &[("OPENAI_BASE_URL", &first.url)]).exits(1, &["not yet"]);
    run_with(&project, "retry r", &[("OPENAI_BASE_URL", &other.url)]).exits(0, &["from the other server"]);
    project.run("send r/go more --wait").exits(0, &["from the other server"]);
}

#[test]
fn a_variable_with_a_secret_is_not_stored_and_must_be_set_again() {
    let project = Project::new();
    let variables = [("ZAI_BASE_URL", "http://zai.invalid/v1?key=marzipan"), ("SHOP_BASE_URL", "nougat")];
    run_with(&project, "run work a --root r", &variables).exits(0, &[]);
    let history = project.run("events r --tree --json").out;
    assert!(!history.contains("marzipan") && !history.contains("nougat"), "{history}");

    project.run("resume r").exits(2, &["the variable ZAI_BASE_URL again"]);
    project.run("resume r --provider-url openai=http://other.invalid").exits(2, &["the variable ZAI_BASE_URL again"]);
    run_with(&project, "resume r", &variables).exits(0, &["did a"]);
    run_with(&project, "resume r", &[("ZAI_BASE_URL", "")]).exits(0, &["did a"]);
    project.run("resume r").exits(0, &["did a"]);
}

#[test]
fn a_kept_variable_reaches_no_command() {
    let project = Project::new();
    project.shell_agent("sh", "");
    run_with(&project, "run sh true --root r", &[("ZAI_BASE_URL", "http://zai.invalid")]).exits(0, &[]);
    assert!(project.run("events r --json").out.contains("zai.invalid"));
    project.start_with("run sh --root r", &["echo got $ZAI_BASE_URL."]).finish().exits(0, &["got ."]);
}

#[test]
fn an_address_with_a_token_in_its_path_is_not_stored_and_a_blank_flag_clears_it() {
    for (flag, blank, named) in [
        ("--base-url ", "--base-url=", "--base-url again"),
        ("--provider-url zai=", "--provider-url zai=", "--provider-url zai=URL again"),
    ] {
        let project = Project::new();
        project.run(&format!("run work a --root r {flag}http://gateway.invalid/marzipan-and-nougat/v1")).exits(0, &[]);
        assert!(!project.run("events r --tree --json").out.contains("marzipan"));
        project.run("resume r").exits(2, &[named]);
        project.run(&format!("resume r {blank}")).exits(0, &["did a"]);
        project.run("resume r").exits(0, &["did a"]);
    }
}

#[test]
fn an_mcp_server_leaves_the_flags_that_its_root_has_kept() {
    let project = Project::new();
    project.run("run work a --root r --model marzipan").exits(0, &[]);
    run_with(&project, "mcp --root r", &[("ZAI_BASE_URL", "http://zai.invalid")]);
    let labels = project.run("tree --json").out;
    assert!(labels.contains("marzipan") && labels.contains("zai.invalid"), "{labels}");
}
