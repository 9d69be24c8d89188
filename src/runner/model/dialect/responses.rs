//! OpenAI's Responses API, with nothing stored on its side.

use serde_json::{Value, json};

use super::{
    super::reply::{ModelCall, ModelReply},
    common::{ModelResponse, RequestMessage, StopCause, TokenCounts},
    json::{count, edit_list, field, list, text},
};

pub fn input(conversation: Vec<RequestMessage<'_>>) -> Vec<Value> {
    let mut items = Vec::new();
    for message in conversation {
        match message {
            RequestMessage::User(text) => items.push(json!({"role": "user", "content": text})),
            RequestMessage::Model { reply, native, results } => {
                match native {
                    Some(Value::Array(output)) => items.extend(output),
                    _ => items.extend(plain(reply)),
                }
                for (call, result) in reply.calls.iter().zip(results) {
                    items.push(json!({"type": "function_call_output", "call_id": call.id, "output": result}));
                }
            }
        }
    }
    items
}

/// The items of a reply that has no native form.
fn plain(reply: &ModelReply) -> Vec<Value> {
    let mut items = Vec::new();
    if !reply.text.is_empty() {
        items.push(json!({"role": "assistant", "content": reply.text}));
    }
    for call in &reply.calls {
        let arguments = call.object_text();
        items.push(json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}));
    }
    items
}

pub fn read(body: &Value) -> ModelResponse {
    let output = list(&body["output"]);
    let of_type = |kind: &'static str| output.iter().filter(move |item| item["type"] == kind);
    // Commentary is what the model says on the way. It is left out, unless it is all that the model said.
    let has_answer = of_type("message").any(|message| message["phase"] != "commentary");
    let parts = || {
        let messages = of_type("message").filter(|message| !has_answer || message["phase"] != "commentary");
        messages.flat_map(|message| list(&message["content"]))
    };
    let stop = match parts().find(|part| part["type"] == "refusal") {
        Some(part) => StopCause::Refused(format!("the model refused: {}", text(&part["refusal"]))),
        None => StopCause::named(body["incomplete_details"]["reason"].as_str().or(body["status"].as_str())),
    };
    let usage = &body["usage"];
    ModelResponse {
        text: parts().map(|part| text(&part["text"])).collect(),
        calls: of_type("function_call")
            .map(|call| ModelCall::from_json(&call["call_id"], &call["name"], &call["arguments"]))
            .collect(),
        native: Some(to_send_back(output).into()),
        stop,
        tokens: usage["input_tokens"].as_u64().map(|input| TokenCounts {
            input,
            output: count(&usage["output_tokens"]),
            cached: count(&usage["input_tokens_details"]["cached_tokens"]),
            written_to_cache: count(&usage["input_tokens_details"]["cache_write_tokens"]),
            cost_usd: None,
        }),
    }
}

/// Drops reasoning that has only an id, since that id names something which was not stored. The ids of the other items
/// lead to that reasoning, so they are dropped with it.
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
