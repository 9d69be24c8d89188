//! Chat Completions, and each server's own place for reasoning.

use super::*;

const fn provider(name: &'static str, model: &'static str) -> Provider {
    Provider { name, model, path: "/v1/chat/completions", check, reply }
}

pub const ALL: [Provider; 7] = [
    provider("openai", "gpt-4.1"),
    provider("deepseek", "deepseek-v4-pro"),
    provider("mistral", "mistral::magistral-medium"),
    provider("openrouter", "open_router::anthropic/claude-sonnet-4.5"),
    provider("ollama", "qwen3:8b"),
    provider("vllm", "Qwen/qwen3-max"),
    provider("llama.cpp", "local"),
];

/// As it has to come back.
fn message(provider: &Provider, step: usize) -> Value {
    let function = json!({"name": "Read", "arguments": arguments(step).to_string()});
    let mut message = json!({"role": "assistant", "content": "", "tool_calls": [{"id": format!("abcdefgh{step}"), "type": "function", "function": function}]});
    match provider.name {
        "deepseek" | "llama.cpp" => message["reasoning_content"] = THOUGHT.into(),
        "ollama" | "vllm" => message["reasoning"] = THOUGHT.into(),
        "mistral" => {
            message["content"] = json!([{"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]}])
        }
        "openrouter" => {
            message["reasoning_details"] =
                json!([{"type": "reasoning.text", "index": 0, "text": THOUGHT, "signature": "c2ln"}]);
            message["tool_calls"][0]["extra_content"] = json!({"google": {"thought_signature": "c2ln"}});
        }
        _ => {}
    }
    message
}

fn check(provider: &Provider, request: &Request) -> Result<usize, String> {
    require(request.body["model"] == provider.model.rsplit("::").next().unwrap(), "no such model")?;
    require(request.body.get("reasoning_effort").is_none(), "unasked for")?;
    require(
        request.body.get("prompt_cache_key").is_some() == (provider.name == "openai"),
        "unknown field, or no cache",
    )?;
    require(
        request.body.get("cache_control").is_some() == (provider.name == "openrouter"),
        "unknown field, or no cache",
    )?;
    let messages = request.messages();
    for pair in messages.windows(2) {
        require(
            pair[1]["role"] != "user" || pair[0]["role"] != "tool" && pair[0]["role"] != "user",
            "roles must alternate",
        )?;
        require(pair[0]["tool_calls"][0]["id"] == pair[1]["tool_call_id"], "a call needs its result")?;
        require(
            provider.name != "deepseek" || pair[1]["role"] != "assistant" || pair[1]["reasoning_content"].is_string(),
            "thoughts must be passed back",
        )?;
    }
    let calls: Vec<&Value> = messages.iter().filter(|message| message.get("tool_calls").is_some()).collect();
    for (step, sent) in calls.iter().enumerate() {
        require(**sent == message(provider, step), &format!("it was changed: {sent}"))?;
    }
    Ok(calls.len())
}

fn reply(provider: &Provider, step: usize) -> (Value, Vec<Value>) {
    let (mut message, reason) = if step < 2 {
        (message(provider, step), "tool_calls")
    } else {
        (json!({"role": "assistant", "content": ANSWER}), "stop")
    };
    message["refusal"] = Value::Null;
    message["annotations"] = json!([]);
    let mut usage = json!({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110});
    match provider.name {
        "deepseek" => usage["prompt_cache_hit_tokens"] = 60.into(),
        _ => usage["prompt_tokens_details"] = json!({"cached_tokens": 60}),
    }

    // Each text comes in two pieces.
    let mut first = message.clone();
    let mut second = json!({});
    let mut split = |pointer: &str, around: &dyn Fn(String) -> (&'static str, Value)| {
        if let Some(Value::String(text)) = first.pointer_mut(pointer).filter(|text| **text != "") {
            let (name, piece) = around(text.split_off(4));
            second[name] = piece;
        }
    };
    for name in ["content", "reasoning", "reasoning_content"] {
        split(&format!("/{name}"), &|rest| (name, rest.into()));
    }
    split("/tool_calls/0/function/arguments", &|rest| {
        ("tool_calls", json!([{"index": 0, "function": {"arguments": rest}}]))
    });
    split("/reasoning_details/0/text", &|rest| {
        ("reasoning_details", json!([{"type": "reasoning.text", "index": 0, "text": rest, "signature": "c2ln"}]))
    });
    if let Some(signature) = first.pointer_mut("/reasoning_details/0/signature") {
        *signature = Value::Null;
    }
    if let Some(call) = first.pointer_mut("/tool_calls/0") {
        call["index"] = 0.into();
    }
    let frame =
        |delta: Value, reason: Value| json!({"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]});
    let frames = vec![
        frame(first, Value::Null),
        frame(second, Value::Null),
        frame(json!({}), reason.into()),
        json!({"choices": [], "usage": usage}),
    ];
    (json!({"choices": [{"index": 0, "message": message, "finish_reason": reason}], "usage": usage}), frames)
}
