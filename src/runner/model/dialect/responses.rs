//! OpenAI's Responses API, with nothing stored on its side.

use serde_json::{Value, json};

use super::{Call, ModelReply, Reading, Said, Stop, Tokens, count, edit_list, field, list, text};

pub fn input(said: Vec<Said<'_>>) -> Vec<Value> {
    let mut items = Vec::new();
    for said in said {
        match said {
            Said::User(text) => items.push(json!({"role": "user", "content": text})),
            Said::Model { reply, native, results } => {
                items.extend(if let Some(Value::Array(output)) = native { output } else { plain(reply) });
                let answer = |(call, result): (&Call, &str)| json!({"type": "function_call_output", "call_id": call.id, "output": result});
                items.extend(reply.calls.iter().zip(results).map(answer));
            }
        }
    }
    items
}

fn plain(reply: &ModelReply) -> Vec<Value> {
    let message = (!reply.text.is_empty()).then(|| json!({"role": "assistant", "content": reply.text}));
    let call = |call: &Call| json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.object_text()});
    message.into_iter().chain(reply.calls.iter().map(call)).collect()
}

pub fn read(body: &Value) -> Reading {
    let output = list(&body["output"]);
    let of_type = |kind: &'static str| output.iter().filter(move |item| item["type"] == kind);
    // Commentary is said on the way, and is no part of the answer.
    let has_answer = of_type("message").any(|message| message["phase"] != "commentary");
    let parts = || {
        let messages = of_type("message").filter(|message| !has_answer || message["phase"] != "commentary");
        messages.flat_map(|message| list(&message["content"]))
    };
    let stop = match parts().find(|part| part["type"] == "refusal") {
        Some(part) => Stop::Refused(format!("the model refused: {}", text(&part["refusal"]))),
        None => Stop::named(body["incomplete_details"]["reason"].as_str().or(body["status"].as_str())),
    };
    let usage = &body["usage"];
    Reading {
        text: parts().map(|part| text(&part["text"])).collect(),
        calls: of_type("function_call")
            .map(|call| Call::from_json(&call["call_id"], &call["name"], &call["arguments"]))
            .collect(),
        native: Some(to_send_back(output).into()),
        stop,
        tokens: usage["input_tokens"].as_u64().map(|input| Tokens {
            input,
            output: count(&usage["output_tokens"]),
            cached: count(&usage["input_tokens_details"]["cached_tokens"]),
            written_to_cache: count(&usage["input_tokens_details"]["cache_write_tokens"]),
            cost_usd: None,
        }),
    }
}

/// Reasoning that has only an id names something that was not stored, and the ids of the other items lead to it.
fn to_send_back(output: &[Value]) -> Vec<Value> {
    let is_bare = |item: &Value| {
        item["type"] == "reasoning" && item["encrypted_content"].is_null() && list(&item["content"]).is_empty()
    };
    let mut items: Vec<Value> = output.iter().filter(|item| !is_bare(item)).cloned().collect();
    if items.len() < output.len() {
        for item in items.iter_mut().filter_map(Value::as_object_mut) {
            item.remove("id");
        }
    }
    items
}

pub fn add_frame(body: &mut Value, frame: &Value) -> String {
    match text(&frame["type"]) {
        "response.output_text.delta" => return text(&frame["delta"]).into(),
        "response.output_item.done" => edit_list(&mut body["output"], |items| items.push(frame["item"].clone())),
        "response.completed" | "response.incomplete" | "response.failed" => {
            let streamed = body["output"].take();
            *body = frame["response"].clone();
            if list(field(body, "output")).is_empty() {
                body["output"] = streamed;
            }
        }
        "error" if frame["error"].is_null() => body["error"] = frame.clone(),
        _ => {}
    }
    String::new()
}
