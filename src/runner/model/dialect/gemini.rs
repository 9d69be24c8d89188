//! Gemini's `generateContent`.

use serde_json::{Value, json};

use super::{
    super::reply::{ModelCall, ModelReply},
    common::{ModelResponse, RequestMessage, StopCause, TokenCounts},
    json::{add_delta, count, edit_list, field, list, text},
};

/// Gemini's word for a call that it did not sign, as when the agent had another model before.
const UNSIGNED: &str = "skip_thought_signature_validator";

pub fn contents(conversation: Vec<RequestMessage<'_>>) -> Vec<Value> {
    let mut contents = Vec::new();
    for message in conversation {
        match message {
            RequestMessage::User(text) => contents.push(json!({"role": "user", "parts": [{"text": text}]})),
            RequestMessage::Model { reply, native, results } => {
                let parts = native.unwrap_or_else(|| plain(reply));
                let calls = list(&parts).iter().filter_map(|part| part.get("functionCall"));
                let answers: Vec<Value> = calls.zip(results).map(|(call, result)| answer(call, result)).collect();
                contents.push(json!({"role": "model", "parts": parts}));
                if !answers.is_empty() {
                    contents.push(json!({"role": "user", "parts": answers}));
                }
            }
        }
    }
    contents
}

/// The part that carries a call's result. It has an id only if the call had one.
fn answer(call: &Value, result: &str) -> Value {
    let mut answer = json!({"name": call["name"], "response": {"content": result}});
    if let Some(id) = call.get("id") {
        answer["id"] = id.clone();
    }
    json!({"functionResponse": answer})
}

/// The parts of a reply that has no native form. Gemini wants a signature on the first call.
fn plain(reply: &ModelReply) -> Value {
    let mut parts = Vec::new();
    if !reply.text.is_empty() {
        parts.push(json!({"text": reply.text}));
    }
    for (index, call) in reply.calls.iter().enumerate() {
        let mut part = json!({"functionCall": {"name": call.name, "args": call.object()}});
        if let Some([signature, ..]) = call.signatures.as_deref() {
            part["thoughtSignature"] = signature.as_str().into();
        } else if index == 0 {
            part["thoughtSignature"] = UNSIGNED.into();
        }
        parts.push(part);
    }
    parts.into()
}

pub fn read(body: &Value) -> ModelResponse {
    let candidate = &body["candidates"][0];
    let usage = &body["usageMetadata"];
    let parts = list(&candidate["content"]["parts"]);
    let calls = parts.iter().filter_map(|part| part.get("functionCall"));
    let stop = match body["promptFeedback"]["blockReason"].as_str() {
        Some(reason) => StopCause::Refused(format!("the provider's content filter blocked the request ({reason})")),
        None => StopCause::named(candidate["finishReason"].as_str()),
    };
    ModelResponse {
        text: text_of(parts),
        calls: calls.map(|call| ModelCall::from_json(&call["id"], &call["name"], &call["args"])).collect(),
        native: Some(parts.iter().filter(|part| **part != json!({"text": ""})).cloned().collect()),
        stop,
        tokens: usage["promptTokenCount"].as_u64().map(|input| TokenCounts {
            input: input.saturating_add(count(&usage["toolUsePromptTokenCount"])),
            output: count(&usage["candidatesTokenCount"]).saturating_add(count(&usage["thoughtsTokenCount"])),
            cached: count(&usage["cachedContentTokenCount"]),
            ..TokenCounts::default()
        }),
    }
}

fn text_of(parts: &[Value]) -> String {
    parts.iter().filter(|part| part["thought"] != true).map(|part| text(&part["text"])).collect()
}

pub fn add_frame(body: &mut Value, frame: &Value) -> String {
    for name in ["usageMetadata", "promptFeedback"] {
        if frame[name].is_object() {
            body[name] = frame[name].clone();
        }
    }
    if body.get("candidates").is_none() {
        body["candidates"] = json!([{}]);
    }
    let candidate = &mut body["candidates"][0];
    let new = &frame["candidates"][0];
    if new["finishReason"].is_string() {
        candidate["finishReason"] = new["finishReason"].clone();
    }
    // A signature belongs to its own part, so only bare text is joined.
    let is_bare_text =
        |part: &Value| part["text"].is_string() && part.as_object().is_some_and(|fields| fields.len() == 1);
    edit_list(field(&mut candidate["content"], "parts"), |parts| {
        for part in list(&new["content"]["parts"]) {
            match parts.last_mut().filter(|last| is_bare_text(last) && is_bare_text(part)) {
                Some(last) => add_delta(last, part),
                None => parts.push(part.clone()),
            }
        }
    });
    text_of(list(&new["content"]["parts"]))
}
