//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::{Call, ModelReply, Reading, Said, Stop, Tokens, absorb, count, edit_list, field, list, text};

pub fn messages(said: Vec<Said<'_>>, caches: bool) -> Vec<Value> {
    let mut messages = Vec::new();
    let mut from_user = Vec::new();
    for said in said {
        match said {
            Said::User(text) => from_user.push(json!({"type": "text", "text": text})),
            Said::Model { reply, native, results } => {
                if !from_user.is_empty() {
                    messages.push(json!({"role": "user", "content": std::mem::take(&mut from_user)}));
                }
                messages.push(json!({"role": "assistant", "content": native.unwrap_or_else(|| plain(reply))}));
                let answer = |(call, result): (&Call, &str)| json!({"type": "tool_result", "tool_use_id": call.id, "content": result});
                from_user.extend(reply.calls.iter().zip(results).map(answer));
            }
        }
    }
    // The next request starts with all of this one.
    if let Some(last) = from_user.last_mut().filter(|_| caches) {
        last["cache_control"] = json!({"type": "ephemeral"});
    }
    messages.push(json!({"role": "user", "content": from_user}));
    messages
}

fn plain(reply: &ModelReply) -> Value {
    let text = (!reply.text.trim().is_empty()).then(|| json!({"type": "text", "text": reply.text}));
    let call = |call: &Call| json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.object()});
    text.into_iter().chain(reply.calls.iter().map(call)).collect()
}

pub fn read(body: &Value) -> Reading {
    let blocks = list(&body["content"]);
    let of_type = |kind: &'static str| blocks.iter().filter(move |block| block["type"] == kind);
    let is_opaque = |block: &Value| block["type"] != "text" && block["type"] != "tool_use";
    let stop = match body["stop_reason"].as_str() {
        Some("refusal") => Stop::Refused(format!("the model refused. {}", text(&body["stop_details"]["explanation"]))),
        reason => Stop::named(reason),
    };
    let usage = &body["usage"];
    let cached = count(&usage["cache_read_input_tokens"]);
    let written_to_cache = count(&usage["cache_creation_input_tokens"]);
    Reading {
        text: of_type("text").map(|block| text(&block["text"])).collect(),
        calls: of_type("tool_use")
            .map(|block| Call::from_json(&block["id"], &block["name"], &block["input"]))
            .collect(),
        native: blocks.iter().any(is_opaque).then(|| blocks.iter().filter_map(to_send_back).collect()),
        stop,
        tokens: usage["input_tokens"].as_u64().map(|uncached| Tokens {
            input: uncached.saturating_add(cached).saturating_add(written_to_cache),
            output: count(&usage["output_tokens"]),
            cached,
            written_to_cache,
            cost_usd: None,
        }),
    }
}

/// It gives blank text and malformed input, and takes neither.
fn to_send_back(block: &Value) -> Option<Value> {
    let mut block = block.clone();
    if block["type"] == "tool_use" && !block["input"].is_object() {
        block["input"] = json!({});
    }
    (block["type"] != "text" || !text(&block["text"]).trim().is_empty()).then_some(block)
}

pub fn add_frame(body: &mut Value, frame: &Value) -> String {
    let delta = &frame["delta"];
    let place = usize::try_from(count(&frame["index"])).unwrap_or(usize::MAX);
    match text(&frame["type"]) {
        "message_start" => body["usage"] = frame["message"]["usage"].clone(),
        "content_block_start" => edit_list(&mut body["content"], |blocks| blocks.push(frame["content_block"].clone())),
        "content_block_delta" if let Some(block) = body["content"].get_mut(place) => {
            for name in
                ["text", "thinking", "signature", "partial_json"].into_iter().filter(|name| delta[name].is_string())
            {
                absorb(field(block, name), &delta[name]);
            }
            return text(&delta["text"]).into();
        }
        "content_block_stop" if let Some(Value::Object(block)) = body["content"].get_mut(place) => {
            if let Some(input) = block.remove("partial_json").filter(|input| !text(input).is_empty()) {
                block.insert("input".into(), serde_json::from_str(text(&input)).unwrap_or(input));
            }
        }
        "message_delta" => {
            body["stop_reason"] = delta["stop_reason"].clone();
            body["stop_details"] = delta["stop_details"].clone();
            absorb(&mut body["usage"], &frame["usage"]);
        }
        _ => {}
    }
    String::new()
}
