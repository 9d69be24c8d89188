//! Each provider's wire format, on a mock that refuses what that provider refuses.
//!
//! The model reasons and reads a file, twice, and then answers. The host is killed during the second request, and the
//! agent is sent a message meanwhile.

mod anthropic;
mod chat;
mod gemini;
mod responses;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::{model_server::*, project::*};

/// With white space at its ends, which must come back too.
const THOUGHT: &str = "\nLet me look. ";
const ANSWER: &str = "All read.";

#[derive(Clone, Copy)]
struct Provider {
    name: &'static str,
    model: &'static str,
    path: &'static str,
    /// The replies that the request has so far, or why it is refused.
    check: fn(&Provider, &Request) -> Result<usize, String>,
    /// The reply at this step: its body, and the frames of its stream. Each has 100 tokens in, of which 60 are cached.
    reply: fn(&Provider, usize) -> (Value, Vec<Value>),
}

fn require(holds: bool, refusal: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(refusal.into()) }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn arguments(step: usize) -> Value {
    json!({"file_path": format!("file{step}")})
}

async fn see_through(provider: Provider, flags: &[&str]) {
    let is_streamed = flags.contains(&"--stream");
    let count = AtomicUsize::new(0);
    let server = ModelServer::start(move |request| {
        let is_stream = request.body["stream"] == true || request.uri.contains("stream");
        let checked = require(request.uri.starts_with(provider.path) && is_stream == is_streamed, &request.uri)
            .and_then(|()| (provider.check)(&provider, request));
        match checked.map(|step| (provider.reply)(&provider, step)) {
            Err(why) => Reply::Error(400, None, json!({"error": {"message": why}}).to_string()),
            Ok(_) if count.fetch_add(1, SeqCst) == 1 => Reply::Never,
            Ok((_, frames)) if is_streamed => Reply::Stream(frames),
            Ok((body, _)) => Reply::Body(body),
        }
    })
    .await;
    let project = Project::new();
    project.write(
        "agents/reader.md",
        "---\ndescription: Reads the files it is given\ntools: Read\non_crash: resume\n---\nRead.",
    );
    project.sh("echo marzipan > file0; echo nougat > file1");
    let start = || {
        let address = match provider.name {
            "vllm" | "llama.cpp" => format!("--base-url {}", server.url),
            name => format!("--provider-url {name}={}", server.url),
        };
        let mut command =
            project.command(&format!("run reader go --root r --json --model {} {address}", provider.model));
        let keys = ["OPENAI", "ANTHROPIC", "GEMINI", "DEEPSEEK", "MISTRAL", "OPEN_ROUTER"]
            .map(|name| (format!("{name}_API_KEY"), "not-a-real-key"));
        Process::of(command.args(flags).envs(keys))
    };

    let mut first = start();
    eventually("the second request is under way", || {
        server.requests().len() >= 2 || first.child().try_wait().unwrap().is_some()
    });
    assert!(first.child().try_wait().unwrap().is_none(), "{} {:?}", provider.model, first.finish());
    drop(first);
    project.run(&format!("send {} hurry", project.children("r", "id")[0])).exits(0, &[]);
    let ran = start().finish();
    let child = &ran.json()["completed"][0];
    let usage = ["calls", "input_tokens", "cached_tokens", "output_tokens"].map(|name| child["usage"][name].as_u64());
    assert_eq!(
        (child["output"].as_str(), usage),
        (Some(ANSWER), [3, 300, 180, 30].map(Some)),
        "{} {ran:?}",
        provider.model
    );
    let last = server.requests().pop().unwrap().body.to_string();
    assert!(["marzipan", "nougat", "hurry"].iter().all(|word| last.contains(word)), "{last}");
    assert_eq!(
        server.requests().len(),
        4,
        "{}: nothing is refused, and only the request that was cut off is made twice",
        provider.model
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tool_loop_with_reasoning_outlasts_a_kill() {
    for provider in chat::ALL.into_iter().chain([responses::OPENAI, anthropic::ANTHROPIC, gemini::GEMINI]) {
        see_through(provider, &[]).await;
        see_through(provider, &["--stream"]).await;
    }
}
