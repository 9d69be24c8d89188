//! Gemini's `generateContent`.

use serde_json::{Value, json};

use super::{Call, ModelReply, Reading, Said, Stop, Tokens, absorb, count, edit_list, field, list, text};

/// Gemini's word for a call that it did not sign, as when the agent had another model before.
const UNSIGNED: &str = "skip_thought_signature_validator";

pub fn contents(said: Vec<Said<'_>>) -> Vec<Value> {
    let mut contents = Vec::new();
    for said in said {
        match said {
            Said::User(text) => contents.push(json!({"role": "user", "parts": [{"text": text}]})),
            Said::Model { reply, native, results } => {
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

/// It has an id only if the call had.
fn answer(call: &Value, result: &str) -> Value {
    let mut answer = json!({"name": call["name"], "response": {"content": result}});
    if let Some(id) = call.get("id") {
        answer["id"] = id.clone();
    }
    json!({"functionResponse": answer})
}

fn plain(reply: &ModelReply) -> Value {
    let text = (!reply.text.is_empty()).then(|| json!({"text": reply.text}));
    let calls = reply.calls.iter().enumerate().map(|(place, call)| {
        let mut part = json!({"functionCall": {"name": call.name, "args": call.object()}});
        let signature = call.signatures.iter().flatten().next().map(String::as_str);
        if let Some(signature) = signature.or((place == 0).then_some(UNSIGNED)) {
            part["thoughtSignature"] = signature.into();
        }
        part
    });
    text.into_iter().chain(calls).collect()
}

pub fn read(body: &Value) -> Reading {
    let candidate = &body["candidates"][0];
    let usage = &body["usageMetadata"];
    let parts = list(&candidate["content"]["parts"]);
    let calls = parts.iter().filter_map(|part| part.get("functionCall"));
    let stop = match body["promptFeedback"]["blockReason"].as_str() {
        Some(reason) => Stop::Refused(format!("the provider's content filter blocked the request ({reason})")),
        None => Stop::named(candidate["finishReason"].as_str()),
    };
    Reading {
        text: text_of(parts),
        calls: calls.map(|call| Call::from_json(&call["id"], &call["name"], &call["args"])).collect(),
        native: Some(parts.iter().filter(|part| **part != json!({"text": ""})).cloned().collect()),
        stop,
        tokens: usage["promptTokenCount"].as_u64().map(|input| Tokens {
            input: input.saturating_add(count(&usage["toolUsePromptTokenCount"])),
            output: count(&usage["candidatesTokenCount"]).saturating_add(count(&usage["thoughtsTokenCount"])),
            cached: count(&usage["cachedContentTokenCount"]),
            ..Tokens::default()
        }),
    }
}

fn text_of(parts: &[Value]) -> String {
    parts.iter().filter(|part| part["thought"] != true).map(|part| text(&part["text"])).collect()
}

pub fn add_frame(body: &mut Value, frame: &Value) -> String {
    for name in ["usageMetadata", "promptFeedback"].into_iter().filter(|name| frame[name].is_object()) {
        body[name] = frame[name].clone();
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
                Some(last) => absorb(last, part),
                None => parts.push(part.clone()),
            }
        }
    });
    text_of(list(&new["content"]["parts"]))
}
