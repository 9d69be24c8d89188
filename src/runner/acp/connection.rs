//! The protocol's connection over a program's pipes.
//!
//! Messages stay JSON, since agents add fields and kinds of their own, and all of those must be ignored.

use std::io;

use agent_client_protocol::{Agent, Client, Lines, UntypedMessage, on_receive_notification, on_receive_request, v1};
use futures_util::{SinkExt, StreamExt, future::ready};
use serde_json::Value;
use tokio::{
    process::{ChildStdin, ChildStdout},
    sync::mpsc,
};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead, FramedWrite, LinesCodec};

pub(super) type RpcError = agent_client_protocol::Error;

const MAX_LINE_BYTES: usize = 64 << 20;

/// What the agent sends by itself, in order.
pub(super) enum Incoming {
    Update(Value),
    Permission { request: Value, responder: Box<v1::Responder> },
}

#[derive(Clone)]
pub(super) struct Peer(v1::ConnectionTo<Agent>);

impl Peer {
    pub async fn request(&self, method: &str, params: Value) -> Result<Value, RpcError> {
        self.0.send_request(UntypedMessage { method: method.into(), params }).block_task().await
    }

    pub fn notify(&self, method: &str, params: Value) {
        let _ = self.0.send_notification(UntypedMessage { method: method.into(), params });
    }
}

/// Runs `talk` on the connection. An error means that the connection itself broke.
pub(super) async fn connect<T, F: Future<Output = T>>(
    input: ChildStdin,
    output: ChildStdout,
    talk: impl FnOnce(Peer, mpsc::UnboundedReceiver<Incoming>) -> F,
) -> Result<T, RpcError> {
    let outgoing = SinkExt::<String>::sink_map_err(FramedWrite::new(input, LinesCodec::new()), io::Error::other);
    let lines =
        FramedRead::new(output, AnyDelimiterCodec::new_with_max_length(vec![b'\n'], Vec::new(), MAX_LINE_BYTES));
    // Agents and their wrappers print banners and logs among their messages.
    let incoming = lines.filter_map(|line| {
        ready(match line {
            Ok(line) => Some(String::from_utf8_lossy(&line).into_owned()).filter(|line| is_message(line)).map(Ok),
            Err(error) => Some(Err(io::Error::other(error))),
        })
    });

    let (updates, inbox) = mpsc::unbounded_channel();
    let requests = updates.clone();
    Client
        .v1()
        .on_receive_notification(
            async move |mut message: UntypedMessage, _| {
                if let Some(update) = message.params.get_mut("update").filter(|_| message.method == "session/update") {
                    let _ = updates.send(Incoming::Update(update.take()));
                }
                Ok(())
            },
            on_receive_notification!(),
        )
        .on_receive_request(
            async move |message: UntypedMessage, responder: v1::Responder, _| {
                if message.method != "session/request_permission" {
                    return responder.respond_with_error(RpcError::method_not_found());
                }
                let _ = requests.send(Incoming::Permission { request: message.params, responder: responder.into() });
                Ok(())
            },
            on_receive_request!(),
        )
        .connect_with(Lines::new(outgoing, incoming), async |peer: v1::ConnectionTo<Agent>| {
            Ok(talk(Peer(peer), inbox).await)
        })
        .await
}

fn is_message(line: &str) -> bool {
    #[derive(serde::Deserialize)]
    struct Envelope {
        #[serde(rename = "jsonrpc")]
        _version: String,
    }
    line.trim_start().starts_with('{') && serde_json::from_str::<Envelope>(line).is_ok()
}
