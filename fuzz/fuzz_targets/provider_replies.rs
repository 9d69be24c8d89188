//! Each line is a frame of a provider's stream, and also a whole response. Every wire format reads them, and writes
//! what it read into the next request. Nothing panics, and nothing is sent anywhere.

#![no_main]
#![allow(dead_code)]

#[path = "../../src/runner/model/dialect/mod.rs"]
mod dialect;
#[path = "../../src/runner/model/failure.rs"]
mod failure;

/// What the wire formats use of a conversation.
mod transcript {
    pub struct ModelReply {
        pub text: String,
        pub calls: Vec<Call>,
    }

    pub struct Call {
        pub id: String,
        pub name: String,
        pub arguments: String,
        pub signatures: Option<Vec<String>>,
    }
}

use dialect::{Dialect, Reading, Said};
use serde_json::{Value, json};
use subagents::TurnError;

fn send_back(dialect: Dialect, body: &Value) {
    let Reading { text, calls, native, .. } = dialect.read(body).unwrap();
    let reply = transcript::ModelReply { text, calls };
    let model = |native| Said::Model { reply: &reply, native, results: vec!["done"; reply.calls.len()] };
    let said = vec![Said::User("task".into()), model(native), Said::User("more".into()), model(None)];
    dialect.conversation(Some("system"), said, true);
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let frames: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap_or_default()).collect();
    frames.iter().for_each(|frame| drop(failure::Failure::inside(frame)));
    for dialect in [Dialect::Chat, Dialect::Responses, Dialect::Anthropic, Dialect::Gemini] {
        let mut body = json!({});
        for frame in &frames {
            send_back(dialect, frame);
            dialect.add_frame(&mut body, frame);
        }
        send_back(dialect, &body);
    }
});
