//! The input is what a client has written to `subagents serve`. Nothing panics, each line gives at most one message, and a
//! good line after the input is still read.

#![no_main]
#![allow(dead_code)]

#[path = "../../src/bin/subagents/commands/serve/protocol/mod.rs"]
mod protocol;

use protocol::{
    calls::{Control, Report, SessionCall, TurnCall},
    reading::{Call, Incoming, Method, next_message},
    values::RequestId,
};
use subagents::{Gate, Limits, Spawn, Usage};

const MOST_BYTES: usize = 2000;
const GOOD_LINE: &[u8] = b"\n{\"jsonrpc\":\"2.0\",\"id\":\"last\",\"method\":\"shutdown\"}\n";

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let bytes = [data, GOOD_LINE].concat();
    let mut input = bytes.as_slice();
    let mut lines_left = bytes.iter().filter(|&&byte| byte == b'\n').count();
    let mut last_id = None;
    while let Some(message) = next_message(&mut input, MOST_BYTES).unwrap() {
        lines_left = lines_left.checked_sub(1).unwrap();
        last_id = None;
        match message {
            Incoming::Call(Call { id, method, .. }) => {
                last_id = id;
                convert(method);
            }
            Incoming::Malformed { fault, .. } => assert!(fault.message.chars().count() <= 600),
            Incoming::JobEnded { result: Err(error), .. } => {
                assert!(error.data.parts.iter().all(|part| part.text.contains(part.cut(&part.text))));
            }
            Incoming::JobEnded { .. } => {}
        }
    }
    assert_eq!(last_id, Some(RequestId::Text("last".into())));
});

/// Makes the library's values of what the client has sent.
fn convert(method: Method) {
    match method {
        Method::Control(Control::Initialize(request)) => {
            let _ = request.limits.over(Limits::new());
            for agent in request.agents {
                let _ = agent.into_spec().validate();
            }
            request.gates.into_values().map(Gate::from).for_each(drop);
        }
        Method::Session(SessionCall::Spawn { children }) | Method::Turn(TurnCall::Group { children, .. }) => {
            children.into_iter().map(Spawn::from).for_each(drop);
        }
        Method::Report(Report::Usage(used)) => {
            let usage = Usage::from(used);
            let _ = usage + usage;
        }
        _ => {}
    }
}
