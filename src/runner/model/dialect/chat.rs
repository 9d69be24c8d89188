//! OpenAI's Chat Completions, as DeepSeek, Mistral, OpenRouter, vLLM, llama.cpp and Ollama also speak it.

use serde_json::{Value, json};

use super::{Call, ModelReply, Reading, Said, Stop, Tokens, absorb, count, edit_list, field, list, text};

/// Mistral, and the chat templates of many open models, refuse a user's message straight after a tool's.
const BRIDGE: &str = "(I have the results, and a new message.)";
/// Fields of a reply that a request may not have.
const ONLY_IN_REPLIES: [&str; 5] = ["annotations", "refusal", "index", "prefix", "executed_tools"];

pub fn messages(system: Option<&str>, said: Vec<Said<'_>>) -> Vec<Value> {
    let mut messages = Vec::from_iter(system.map(|text| json!({"role": "system", "content": text})));
    let mut has_reasoning = false;
    for said in said {
        match said {
            Said::User(text) => {
                if messages.last().is_some_and(|last| last["role"] == "tool") {
                    messages.push(json!({"role": "assistant", "content": BRIDGE}));
                }
                messages.push(json!({"role": "user", "content": text}));
            }
            Said::Model { reply, native, results } => {
                let message = assistant(reply, native);
                has_reasoning |= message.get("reasoning_content").is_some();
                messages.push(message);
                let answer =
                    |(call, result): (&Call, &str)| json!({"role": "tool", "tool_call_id": call.id, "content": result});
                messages.extend(reply.calls.iter().zip(results).map(answer));
            }
        }
    }
    // DeepSeek wants the field in every message of a model that thinks.
    for message in messages.iter_mut().filter(|message| has_reasoning && message["role"] == "assistant") {
        absorb(field(message, "reasoning_content"), &json!(""));
    }
    messages
}

/// `native` has only what the reply's text and calls do not say.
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
                absorb(sent, &json!({"id": call.id, "type": "function", "function": function}));
            }
        });
    }
    message
}

pub fn read(body: &Value) -> Reading {
    let choice = &body["choices"][0];
    let message = &choice["message"];
    let calls = list(&message["tool_calls"]).iter();
    let stop = match (text(&message["refusal"]), choice.get("finish_reason")) {
        _ if !message.is_object() => Stop::Interrupted("the response has no reply in it".into()),
        // Some small servers never say. A null says that it is not finished.
        ("", None) => Stop::Finished,
        ("", Some(reason)) if reason == "tool_calls" && calls.len() == 0 => {
            Stop::Interrupted("the reply stopped for a tool call, and has none".into())
        }
        ("", Some(reason)) if reason == "stop" => match Stop::named(choice["native_finish_reason"].as_str()) {
            // A gateway's word can hide the provider's own.
            stop @ (Stop::Cut | Stop::ContextFull | Stop::Refused(_)) => stop,
            _ => Stop::Finished,
        },
        ("", Some(reason)) => Stop::named(reason.as_str()),
        (refusal, _) => Stop::Refused(format!("the model refused: {refusal}")),
    };
    Reading {
        text: text_of(&message["content"]).trim().into(),
        calls: calls
            .map(|call| Call::from_json(&call["id"], &call["function"]["name"], &call["function"]["arguments"]))
            .collect(),
        native: opaque_part(message),
        stop,
        tokens: tokens(&body["usage"]),
    }
}

/// Mistral's is a list, with the reasoning in it.
fn text_of(content: &Value) -> String {
    let parts = list(content).iter().filter(|part| part["type"] == "text");
    parts.map(|part| text(&part["text"])).chain([text(content)]).collect()
}

fn opaque_part(message: &Value) -> Option<Value> {
    let without = |value: &Value, known: &[&str]| -> Value {
        let fields = value.as_object().into_iter().flatten().filter(|(name, value)| {
            let is_empty = value.is_null() || **value == json!([]);
            !is_empty && !known.contains(&name.as_str()) && !ONLY_IN_REPLIES.contains(&name.as_str())
        });
        Value::Object(fields.map(|(name, value)| (name.clone(), value.clone())).collect())
    };
    let mut rest = without(message, &["role", "content", "tool_calls"]);
    if message["content"].is_array() {
        rest["content"] = message["content"].clone();
    }
    let calls: Vec<Value> =
        list(&message["tool_calls"]).iter().map(|call| without(call, &["id", "type", "function"])).collect();
    if calls.iter().any(|call| *call != json!({})) {
        rest["tool_calls"] = calls.into();
    }
    (rest != json!({})).then_some(rest)
}

fn tokens(usage: &Value) -> Option<Tokens> {
    let input = usage["prompt_tokens"].as_u64()?;
    let details = &usage["prompt_tokens_details"];
    Some(Tokens {
        input,
        // Some leave the reasoning out of the completion, and have it in the total.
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
    for name in ["finish_reason", "native_finish_reason", "error"]
        .into_iter()
        .filter(|name| !new[name].is_null() && new[name] != "")
    {
        choice[name] = new[name].clone();
    }
    for (name, delta) in new["delta"].as_object().into_iter().flatten().filter(|(_, delta)| !delta.is_null()) {
        let whole = field(&mut choice["message"], name);
        match &**name {
            "role" | "channel" => {}
            "tool_calls" => edit_list(whole, |calls| add_pieces(calls, list(delta), is_same_call)),
            "reasoning_details" => edit_list(whole, |details| add_pieces(details, list(delta), is_same_detail)),
            "content" if whole.is_array() || delta.is_array() => add_content(whole, delta),
            _ => absorb(whole, delta),
        }
    }
    text_of(&new["delta"]["content"])
}

fn add_pieces(items: &mut Vec<Value>, pieces: &[Value], continues: fn(&Value, &Value) -> bool) {
    for piece in pieces {
        match items.iter_mut().rfind(|item| continues(item, piece)) {
            Some(item) => absorb(item, piece),
            None => items.push(piece.clone()),
        }
    }
}

/// Some servers give every call the index 0, or none.
fn is_same_call(call: &Value, piece: &Value) -> bool {
    let is_new_id = !text(&piece["id"]).is_empty() && piece["id"] != call["id"];
    !is_new_id && (piece["index"].is_null() || piece["index"] == call["index"])
}

fn is_same_detail(detail: &Value, piece: &Value) -> bool {
    let is_closed = detail["type"] == "reasoning.encrypted" || !text(&detail["signature"]).is_empty();
    !is_closed && detail["type"] == piece["type"] && detail["index"] == piece["index"]
}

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
                Some(last) => absorb(last, &new),
                None => parts.push(new),
            }
        }
    });
}
