//! Model agents with a long past: one turn that outgrows its context many times, and a root with many ended children.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{Json, Router, body::Bytes, routing::post};
use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use serde_json::{Value, json};
use subagents::{HostTool, ModelRunner, Root, Spawn, SqliteStore, Wait};

use crate::{
    Fallible,
    rig::{builder, fan_out, median, scratch, spec},
};

const CONTEXT_TOKENS: usize = 16_000;
const BYTES_PER_TOKEN: usize = 4;
const RESULT_BYTES: usize = 4000;

#[derive(Default)]
struct Seen {
    /// At each step's request, the seconds of CPU that all threads but the server's had used.
    cpu: Vec<f64>,
    largest_request: usize,
    summaries: usize,
}

fn seconds(clock: ClockId) -> f64 {
    let time = clock_gettime(clock);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

fn reply(seen: &mut Seen, request: &[u8], steps: usize) -> Value {
    seen.largest_request = seen.largest_request.max(request.len());
    let has_tools = serde_json::from_slice::<Value>(request).is_ok_and(|request| request["tools"].is_array());
    if has_tools {
        seen.cpu.push(seconds(ClockId::ProcessCPUTime) - seconds(ClockId::ThreadCPUTime));
    } else {
        seen.summaries += 1;
    }
    let choice = if has_tools && seen.cpu.len() <= steps {
        let call = json!({"id": format!("call{}", seen.cpu.len()), "type": "function", "function": {"name": "look", "arguments": "{}"}});
        json!({"message": {"role": "assistant", "content": "I will look further.", "tool_calls": [call]}, "finish_reason": "tool_calls"})
    } else {
        json!({"message": {"role": "assistant", "content": "I have looked."}, "finish_reason": "stop"})
    };
    json!({"choices": [choice], "usage": {"prompt_tokens": request.len() / BYTES_PER_TOKEN, "completion_tokens": 20}})
}

/// On a thread of its own, so that its CPU can be told apart.
fn serve(seen: Arc<Mutex<Seen>>, steps: usize) -> Fallible<String> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    listener.set_nonblocking(true)?;
    let url = format!("http://{}/v1", listener.local_addr()?);
    let answer = async move |request: Bytes| Json(reply(&mut seen.lock(), &request, steps));
    let app = Router::new().route("/v1/chat/completions", post(answer));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    std::thread::spawn(move || {
        runtime.block_on(async { axum::serve(tokio::net::TcpListener::from_std(listener)?, app).await })
    });
    Ok(url)
}

pub async fn long_turn(steps: usize) -> Fallible<Value> {
    let seen = Arc::new(Mutex::new(Seen::default()));
    let (_folder, path) = scratch()?;
    let look =
        HostTool::new("look", "Looks", json!({"type": "object"}), async |_, _| Ok("word ".repeat(RESULT_BYTES / 5)));
    let runner = ModelRunner::new()?.base_url(serve(seen.clone(), steps)?).context("local", CONTEXT_TOKENS as u64);
    let reader = spec("reader").model("local").max_steps(u32::try_from(steps)? + 1);
    let session =
        builder(SqliteStore::open(path)?).agent(reader, runner.tool(look)).start().await?.session("bench").await?;
    session.spawn(Spawn::new("reader", "Look until you are done.")).await?;
    session.wait_outcome(Wait::all().forever()).await?.into_result()?;

    let seen = seen.lock();
    let per_step = |from: usize| (seen.cpu[from + 40] - seen.cpu[from]) / 40.0;
    Ok(json!({
        "first": per_step(0),
        "worst": (40..=steps - 40).step_by(40).map(per_step).fold(0.0, f64::max),
        "share_of_context": seen.largest_request as f64 / (CONTEXT_TOKENS * BYTES_PER_TOKEN) as f64,
        "summaries": seen.summaries,
    }))
}

/// The time from a message to its answer, for a root that has had this many children.
pub async fn chat(past_children: usize) -> Fallible<Value> {
    let (_folder, path) = scratch()?;
    let runner = ModelRunner::new()?.base_url(serve(Arc::default(), 0)?);
    let runtime = builder(SqliteStore::open(path)?).agent(spec("chat").model("local"), runner).start().await?;
    let session = runtime.session(Root::new("bench").agent("chat")).await?;
    let exchange = async || -> Fallible<f64> {
        let started = Instant::now();
        session.tell("What is new?").await?;
        let root = session.settled(Duration::from_secs(60)).await?;
        root.output().map(|_| started.elapsed().as_secs_f64()).ok_or_else(|| format!("{root:?}").into())
    };
    exchange().await?;
    if past_children > 0 {
        fan_out(&session, "echo", past_children).await?;
    }
    let mut seconds = Vec::new();
    for _ in 0..15 {
        seconds.push(exchange().await?);
    }
    Ok(json!({"seconds": median(seconds)}))
}
