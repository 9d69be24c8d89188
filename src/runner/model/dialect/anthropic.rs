//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::{
    super::reply::{ModelCall, ModelReply},
    common::{ModelResponse, RequestMessage, StopCause, TokenCounts},
    json::{add_delta, count, edit_list, field, list, text},
};

pub fn messages(conversation: Vec<RequestMessage<'_>>, caches: bool) -> Vec<Value> {
    let mut messages = Vec::new();
    let mut from_user = Vec::new();
    for message in conversation {
        match message {
            RequestMessage::User(text) => from_user.push(json!({"type": "text", "text": text})),
            RequestMessage::Model { reply, native, results } => {
                if !from_user.is_empty() {
                    messages.push(json!({"role": "user", "content": std::mem::take(&mut from_user)}));
                }
                messages.push(json!({"role": "assistant", "content": native.unwrap_or_else(|| plain(reply))}));
                for (call, result) in reply.calls.iter().zip(results) {
                    from_user.push(json!({"type": "tool_result", "tool_use_id": call.id, "content": result}));
                }
            }
        }
    }
    // The cache is marked at the very end, since the next request starts with all of this one.
    if caches && let Some(last) = from_user.last_mut() {
        last["cache_control"] = json!({"type": "ephemeral"});
    }
    messages.push(json!({"role": "user", "content": from_user}));
    messages
}

/// The blocks of a reply that has no native form.
fn plain(reply: &ModelReply) -> Value {
    let mut blocks = Vec::new();
    if !reply.text.trim().is_empty() {
        blocks.push(json!({"type": "text", "text": reply.text}));
    }
    for call in &reply.calls {
        blocks.push(json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.object()}));
    }
    blocks.into()
}

pub fn read(body: &Value) -> ModelResponse {
    let blocks = list(&body["content"]);
    let of_type = |kind: &'static str| blocks.iter().filter(move |block| block["type"] == kind);
    let is_opaque = |block: &Value| block["type"] != "text" && block["type"] != "tool_use";
    let stop = match body["stop_reason"].as_str() {
        Some("refusal") => {
            StopCause::Refused(format!("the model refused. {}", text(&body["stop_details"]["explanation"])))
        }
        reason => StopCause::named(reason),
    };
    let usage = &body["usage"];
    let cached = count(&usage["cache_read_input_tokens"]);
    let written_to_cache = count(&usage["cache_creation_input_tokens"]);
    ModelResponse {
        text: of_type("text").map(|block| text(&block["text"])).collect(),
        calls: of_type("tool_use")
            .map(|block| ModelCall::from_json(&block["id"], &block["name"], &block["input"]))
            .collect(),
        native: blocks.iter().any(is_opaque).then(|| blocks.iter().filter_map(to_send_back).collect()),
        stop,
        tokens: usage["input_tokens"].as_u64().map(|uncached| TokenCounts {
            input: uncached.saturating_add(cached).saturating_add(written_to_cache),
            output: count(&usage["output_tokens"]),
            cached,
            written_to_cache,
            cost_usd: None,
        }),
    }
}

/// Anthropic sends blank text and malformed input, but refuses both in a request. So those are dropped and mended.
fn to_send_back(block: &Value) -> Option<Value> {
    if block["type"] == "text" && text(&block["text"]).trim().is_empty() {
        return None;
    }
    let mut block = block.clone();
    if block["type"] == "tool_use" && !block["input"].is_object() {
        block["input"] = json!({});
    }
    Some(block)
}

pub fn add_frame(body: &mut Value, frame: &Value) -> String {
    let delta = &frame["delta"];
    let index = usize::try_from(count(&frame["index"])).unwrap_or(usize::MAX);
    match text(&frame["type"]) {
        "message_start" => body["usage"] = frame["message"]["usage"].clone(),
        "content_block_start" => edit_list(&mut body["content"], |blocks| blocks.push(frame["content_block"].clone())),
        "content_block_delta" if let Some(block) = body["content"].get_mut(index) => {
            for name in ["text", "thinking", "signature", "partial_json"] {
                if delta[name].is_string() {
                    add_delta(field(block, name), &delta[name]);
                }
            }
            return text(&delta["text"]).into();
        }
        "content_block_stop" if let Some(Value::Object(block)) = body["content"].get_mut(index) => {
            if let Some(input) = block.remove("partial_json").filter(|input| !text(input).is_empty()) {
                block.insert("input".into(), serde_json::from_str(text(&input)).unwrap_or(input));
            }
        }
        "message_delta" => {
            body["stop_reason"] = delta["stop_reason"].clone();
            body["stop_details"] = delta["stop_details"].clone();
            add_delta(&mut body["usage"], &frame["usage"]);
        }
        _ => {}
    }
    String::new()
}
