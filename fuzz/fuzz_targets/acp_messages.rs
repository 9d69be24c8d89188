//! Each line is one that a coding agent has written during a prompt. Nothing panics, and the reply stays in its bound.

#![no_main]
#![allow(dead_code)]

#[path = "../../src/runner/acp/preset.rs"]
mod preset;
#[path = "../../src/runner/acp/reading/mod.rs"]
mod reading;

mod text {
    pub fn head(text: &str, bytes: usize) -> &str {
        &text[..text.floor_char_boundary(bytes)]
    }
}

use agent_client_protocol_schema::v1::{PromptResponse, RequestPermissionRequest};
use preset::Product;
use reading::{
    extensions,
    failure::AgentFailure,
    meter,
    reply::AgentReply,
    wire::{RpcMessage, SessionUpdate},
};
use subagents::{Error, Prices, StopReason, ToolState, TurnError, Usage};

const MAX_TEXT_BYTES: usize = 200;
const PRODUCTS: [Product; 5] = [Product::Claude, Product::Codex, Product::Gemini, Product::OpenCode, Product::Other];

fn hear(message: RpcMessage, reply: &mut AgentReply) -> Result<(), AgentFailure> {
    match message {
        RpcMessage::Notification { params, .. } => {
            let _ = extensions::ClaudeMessage::read(&params).failure();
            if let Some(update) = SessionUpdate::decode(&params).map_err(AgentFailure::undecodable)? {
                reply.hear(update)?;
            }
        }
        RpcMessage::Request { params, .. } => {
            let request: RequestPermissionRequest = params.decode().map_err(AgentFailure::undecodable)?;
            let id = request.tool_call.tool_call_id.clone();
            reply.hear_of_call(request.tool_call)?;
            let call = reply.call(&id).expect("a call that was just heard of is known");
            for product in PRODUCTS {
                let _ = (call.description(product), call.names(), call.has_unknown_paths(product));
            }
            reply.note_refusal(&id);
        }
        RpcMessage::Response { result, .. } => {
            let response: PromptResponse = result?.decode().map_err(AgentFailure::undecodable)?;
            let prices = Prices::new().price("model", 1.0, 2.0);
            for product in PRODUCTS {
                let mut meter = meter::Meter { product, prices: &prices, priced_as: "model", earlier_cost_usd: 0.5 };
                meter.read(response.usage.as_ref(), reply);
            }
            reply.check(&response)?;
        }
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut reply = AgentReply::new(MAX_TEXT_BYTES as u64);
    for line in bytes.split(|&byte| byte == b'\n') {
        if let Ok(Some(message)) = RpcMessage::decode(line) {
            let _ = hear(message, &mut reply);
        }
        assert!(reply.text().len() <= MAX_TEXT_BYTES);
    }
    let _ = extensions::in_opencode_log(&String::from_utf8_lossy(bytes));
});
