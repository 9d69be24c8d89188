//! Each line is a frame of a provider's stream, and also a whole response. Every wire format reads them, and writes
//! what it read into the next request. Nothing panics, and nothing is sent anywhere.

#![no_main]
#![allow(dead_code)]

#[path = "../../src/runner/model/dialect/mod.rs"]
mod dialect;
#[path = "../../src/runner/model/client/failure.rs"]
mod failure;
#[path = "../../src/runner/model/reply.rs"]
mod reply;

use dialect::{Dialect, ModelResponse, RequestMessage};
use reply::ModelReply;
use serde_json::{Value, json};
use subagents::{TurnError, TurnId};

fn send_back(dialect: Dialect, body: &Value) {
    let ModelResponse { text, calls, native, .. } = dialect.read(body).unwrap();
    let turn: TurnId = serde_json::from_value(json!(1)).unwrap();
    let reply = ModelReply { turn, text, calls, cut: false, native: None };
    let model = |native| RequestMessage::Model { reply: &reply, native, results: vec!["done"; reply.calls.len()] };
    let user = |text: &str| RequestMessage::User(text.into());
    let messages = vec![user("task"), model(native), user("more"), model(None)];
    let caches = true;
    dialect.conversation(Some("system"), messages, caches);
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let frames: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap_or_default()).collect();
    for frame in &frames {
        let _ = failure::RequestFailure::from_error_in_body(frame);
    }
    for dialect in [Dialect::Chat, Dialect::Responses, Dialect::Anthropic, Dialect::Gemini] {
        let mut body = json!({});
        for frame in &frames {
            send_back(dialect, frame);
            dialect.add_frame(&mut body, frame);
        }
        send_back(dialect, &body);
    }
});
