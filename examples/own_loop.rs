//! Gives subagents to a hand-written agent loop: one call lists the tools, and one runs the model's calls.
//!
//!     cargo run --example own_loop

use serde_json::{Value, json};
use subagents::{
    AgentSpec, MemoryStore, Result, Runtime, ToolSet, Turn,
    tools::{Tool, ToolCall, Toolbox},
};

/// Put your model client here. This one is scripted, so that the example needs no key.
async fn model(messages: &[Value], tools: &[Tool]) -> Value {
    let call = |id: &str, name: &str, arguments: Value| json!({"id": id, "name": name, "arguments": arguments});
    let spawn = |task: &str| call(task, &tools[0].name, json!({"agent": "shouter", "task": task}));
    match messages.iter().filter(|message| message["role"] == "assistant").count() {
        0 => json!({"role": "assistant", "calls": [spawn("hello"), spawn("world")]}),
        1 => json!({"role": "assistant", "calls": [call("wait", "wait_agent", json!({}))]}),
        _ => json!({"role": "assistant", "content": "Both have shouted."}),
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let spec = AgentSpec::new("shouter", "Repeats its task in capital letters");
    let shout = async |turn: Turn| Ok(turn.input().to_uppercase());
    let runtime = Runtime::builder().store(MemoryStore::new()).agent(spec, shout).start().await?;
    let toolbox = Toolbox::new(&runtime.session("chat").await?, [ToolSet::Manager]);

    let mut messages = vec![json!({"role": "user", "content": "Have hello and world shouted."})];
    loop {
        let reply = model(&messages, &toolbox.list()).await;
        let calls: Vec<Value> = reply["calls"].as_array().cloned().unwrap_or_default();
        messages.push(reply);
        if calls.is_empty() {
            break;
        }
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let read = |call: &Value| ToolCall::new(text(&call["name"]), call["arguments"].clone()).id(text(&call["id"]));
        for (call, result) in calls.iter().zip(toolbox.dispatch(calls.iter().map(read)).await) {
            messages.push(json!({"role": "tool", "id": call["id"], "content": result.value()}));
        }
    }

    for message in &messages {
        println!("{message}");
    }
    runtime.shutdown().await
}
