//! Anthropic's Messages API.

use super::*;

pub const ANTHROPIC: Provider =
    Provider { name: "anthropic", model: "claude-sonnet-4-5", path: "/v1/messages", check, reply };

/// The first has no text, as when thinking is not shown.
fn content(step: usize) -> Value {
    let thought = json!({"type": "thinking", "thinking": if step == 0 { "" } else { THOUGHT }, "signature": "c2ln"});
    let call = json!({"type": "tool_use", "id": format!("toolu_{step}"), "name": "Read", "input": arguments(step)});
    json!([thought, {"type": "redacted_thinking", "data": "c2VjcmV0"}, if step < 2 { call } else { json!({"type": "text", "text": ANSWER}) }])
}

fn check(provider: &Provider, request: &Request) -> Result<usize, String> {
    let body = &request.body;
    let messages = request.messages();
    require(body["model"] == provider.model && body["max_tokens"].is_u64(), "max_tokens: field required")?;
    let last = list(&messages.last().unwrap()["content"]).last().unwrap();
    require(body["system"][0]["cache_control"].is_object() && last["cache_control"].is_object(), "the cache is off")?;
    require(body.to_string().matches("cache_control").count() <= 4, "at most 4 blocks may be cached")?;
    for (step, pair) in messages[1..].chunks(2).enumerate() {
        require(pair[0] == json!({"role": "assistant", "content": content(step)}), "a block was changed")?;
        require(pair[1]["content"][0]["tool_use_id"] == format!("toolu_{step}"), "a result must come first")?;
    }
    Ok(messages.len() / 2)
}

fn reply(_: &Provider, step: usize) -> (Value, Vec<Value>) {
    let reason = if step < 2 { "tool_use" } else { "end_turn" };
    let usage = |output: u64| json!({"input_tokens": 15, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 25, "output_tokens": output});
    let mut frames = vec![
        json!({"type": "message_start", "message": {"role": "assistant", "content": [], "usage": usage(1)}}),
        json!({"type": "ping"}),
    ];
    for (index, block) in list(&content(step)).iter().enumerate() {
        let mut start = block.clone();
        let mut deltas = Vec::new();
        for name in ["text", "thinking", "signature"].into_iter().filter(|name| block[name].is_string()) {
            deltas.push(json!({"type": format!("{name}_delta"), name: std::mem::replace(&mut start[name], "".into())}));
        }
        if let Some(input) = start.get_mut("input") {
            let text = std::mem::replace(input, json!({})).to_string();
            deltas.extend(
                [&text[..4], &text[4..]].map(|piece| json!({"type": "input_json_delta", "partial_json": piece})),
            );
        }
        frames.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        frames
            .extend(deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})));
        frames.push(json!({"type": "content_block_stop", "index": index}));
    }
    frames.extend([
        json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 10}}),
        json!({"type": "message_stop"}),
    ]);
    (
        json!({"type": "message", "role": "assistant", "content": content(step), "stop_reason": reason, "usage": usage(10)}),
        frames,
    )
}
