//! OpenAI's Chat Completions, as DeepSeek, Mistral, OpenRouter, vLLM, llama.cpp and Ollama also speak it.

use serde_json::{Value, json};

use super::{
    super::reply::{ModelCall, ModelReply},
    common::{ModelResponse, RequestMessage, StopCause, TokenCounts},
    json::{add_delta, count, edit_list, field, list, text},
};

/// Mistral, and the chat templates of many open models, refuse a user's message straight after a tool's.
const BRIDGE: &str = "(I have the results, and a new message.)";
/// Fields of a reply that a request may not have.
const ONLY_IN_REPLIES: [&str; 5] = ["annotations", "refusal", "index", "prefix", "executed_tools"];

pub fn messages(system: Option<&str>, conversation: Vec<RequestMessage<'_>>) -> Vec<Value> {
    let mut messages = Vec::new();
    if let Some(text) = system {
        messages.push(json!({"role": "system", "content": text}));
    }
    let mut has_reasoning = false;
    for message in conversation {
        match message {
            RequestMessage::User(text) => {
                if messages.last().is_some_and(|last| last["role"] == "tool") {
                    messages.push(json!({"role": "assistant", "content": BRIDGE}));
                }
                messages.push(json!({"role": "user", "content": text}));
            }
            RequestMessage::Model { reply, native, results } => {
                let message = assistant(reply, native);
                has_reasoning |= message.get("reasoning_content").is_some();
                messages.push(message);
                for (call, result) in reply.calls.iter().zip(results) {
                    messages.push(json!({"role": "tool", "tool_call_id": call.id, "content": result}));
                }
            }
        }
    }
    // DeepSeek wants the field in every message of a model that thinks.
    if has_reasoning {
        for message in messages.iter_mut().filter(|message| message["role"] == "assistant") {
            add_delta(field(message, "reasoning_content"), &json!(""));
        }
    }
    messages
}

/// Writes a reply as a message. `native` has only what the reply's text and calls do not say.
fn assistant(reply: &ModelReply, native: Option<Value>) -> Value {
    let mut message = native.unwrap_or_default();
    *field(&mut message, "role") = "assistant".into();
    if message.get("content").is_none() {
        message["content"] = reply.text.as_str().into();
    }
    if !reply.calls.is_empty() {
        edit_list(&mut message["tool_calls"], |calls| {
            calls.resize(reply.calls.len(), Value::Null);
            for (sent, call) in calls.iter_mut().zip(&reply.calls) {
                let function = json!({"name": call.name, "arguments": call.object_text()});
                add_delta(sent, &json!({"id": call.id, "type": "function", "function": function}));
            }
        });
    }
    message
}

pub fn read(body: &Value) -> ModelResponse {
    let choice = &body["choices"][0];
    let message = &choice["message"];
    let read_call =
        |call: &Value| ModelCall::from_json(&call["id"], &call["function"]["name"], &call["function"]["arguments"]);
    ModelResponse {
        text: text_of(&message["content"]).trim().into(),
        calls: list(&message["tool_calls"]).iter().map(read_call).collect(),
        native: opaque_part(message),
        stop: stop_cause(choice),
        tokens: tokens(&body["usage"]),
    }
}

fn stop_cause(choice: &Value) -> StopCause {
    let message = &choice["message"];
    if !message.is_object() {
        return StopCause::Interrupted("the response has no reply in it".into());
    }
    let refusal = text(&message["refusal"]);
    if !refusal.is_empty() {
        return StopCause::Refused(format!("the model refused: {refusal}"));
    }
    // Some small servers never give a reason. A reason that is null says that the reply is not finished.
    let Some(reason) = choice.get("finish_reason") else { return StopCause::Finished };
    if reason == "tool_calls" && list(&message["tool_calls"]).is_empty() {
        return StopCause::Interrupted("the reply stopped for a tool call, and has none".into());
    }
    if reason == "stop" {
        // A gateway's word can hide the provider's own.
        return match StopCause::named(choice["native_finish_reason"].as_str()) {
            hidden @ (StopCause::Cut | StopCause::ContextFull | StopCause::Refused(_)) => hidden,
            _ => StopCause::Finished,
        };
    }
    StopCause::named(reason.as_str())
}

/// The text of a message's content. Mistral's content is a list of parts, with the reasoning among them.
fn text_of(content: &Value) -> String {
    match content {
        Value::Array(parts) => {
            parts.iter().filter(|part| part["type"] == "text").map(|part| text(&part["text"])).collect()
        }
        _ => text(content).into(),
    }
}

/// All that a message has beside its text and its calls, such as reasoning. The server gets that back unread.
fn opaque_part(message: &Value) -> Option<Value> {
    let mut rest = other_fields(message, &["role", "content", "tool_calls"]);
    if message["content"].is_array() {
        rest["content"] = message["content"].clone();
    }
    let calls: Vec<Value> =
        list(&message["tool_calls"]).iter().map(|call| other_fields(call, &["id", "type", "function"])).collect();
    if calls.iter().any(|call| *call != json!({})) {
        rest["tool_calls"] = calls.into();
    }
    (rest != json!({})).then_some(rest)
}

/// An object of the fields that are not `known`, not empty, and allowed in a request.
fn other_fields(object: &Value, known: &[&str]) -> Value {
    let mut rest = json!({});
    let Some(fields) = object.as_object() else { return rest };
    for (name, value) in fields {
        let is_empty = value.is_null() || *value == json!([]);
        if !is_empty && !known.contains(&name.as_str()) && !ONLY_IN_REPLIES.contains(&name.as_str()) {
            rest[name] = value.clone();
        }
    }
    rest
}

fn tokens(usage: &Value) -> Option<TokenCounts> {
    let input = usage["prompt_tokens"].as_u64()?;
    let details = &usage["prompt_tokens_details"];
    Some(TokenCounts {
        input,
        // Some servers leave the reasoning out of the completion, and have it in the total.
        output: count(&usage["completion_tokens"]).max(count(&usage["total_tokens"]).saturating_sub(input)),
        cached: count(&details["cached_tokens"]).max(count(&usage["prompt_cache_hit_tokens"])),
        written_to_cache: count(&details["cache_write_tokens"]),
        cost_usd: usage["cost"].as_f64(),
    })
}

pub fn add_frame(body: &mut Value, frame: &Value) -> String {
    if frame["usage"].is_object() {
        body["usage"] = frame["usage"].clone();
    }
    if body.get("choices").is_none() {
        body["choices"] = json!([{"message": {}, "finish_reason": null}]);
    }
    let choice = &mut body["choices"][0];
    let new = &frame["choices"][0];
    for name in ["finish_reason", "native_finish_reason", "error"] {
        if !new[name].is_null() && new[name] != "" {
            choice[name] = new[name].clone();
        }
    }
    let Some(deltas) = new["delta"].as_object() else { return String::new() };
    for (name, delta) in deltas.iter().filter(|(_, delta)| !delta.is_null()) {
        let whole = field(&mut choice["message"], name);
        match &**name {
            "role" | "channel" => {}
            "tool_calls" => edit_list(whole, |calls| add_pieces(calls, list(delta), is_same_call)),
            "reasoning_details" => edit_list(whole, |details| add_pieces(details, list(delta), is_same_detail)),
            "content" if whole.is_array() || delta.is_array() => add_content(whole, delta),
            _ => add_delta(whole, delta),
        }
    }
    text_of(&new["delta"]["content"])
}

/// Adds each piece to the latest item that it `continues`, or else as a new item.
fn add_pieces(items: &mut Vec<Value>, pieces: &[Value], continues: fn(&Value, &Value) -> bool) {
    for piece in pieces {
        match items.iter_mut().rfind(|item| continues(item, piece)) {
            Some(item) => add_delta(item, piece),
            None => items.push(piece.clone()),
        }
    }
}

/// Whether a piece goes on with this call. Some servers give every call the index 0, or no index, so ids count too.
fn is_same_call(call: &Value, piece: &Value) -> bool {
    let is_new_id = !text(&piece["id"]).is_empty() && piece["id"] != call["id"];
    !is_new_id && (piece["index"].is_null() || piece["index"] == call["index"])
}

fn is_same_detail(detail: &Value, piece: &Value) -> bool {
    let is_closed = detail["type"] == "reasoning.encrypted" || !text(&detail["signature"]).is_empty();
    !is_closed && detail["type"] == piece["type"] && detail["index"] == piece["index"]
}

/// Adds to content that is, or is about to become, a list of parts.
fn add_content(whole: &mut Value, delta: &Value) {
    let as_parts = |content: &Value| match text(content) {
        "" => list(content).to_vec(),
        text => vec![json!({"type": "text", "text": text})],
    };
    if whole.is_string() {
        *whole = as_parts(whole).into();
    }
    edit_list(whole, |parts| {
        for new in as_parts(delta) {
            match parts.last_mut().filter(|last| last["type"] == new["type"]) {
                Some(last) => add_delta(last, &new),
                None => parts.push(new),
            }
        }
    });
}
