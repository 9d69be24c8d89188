//! JSON-RPC over a program's pipes. A line is read only when it is asked for, so a program that writes faster waits.

use agent_client_protocol_schema::v1::{Error as RpcError, RequestId};
use futures_util::StreamExt;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::{
    io::AsyncWriteExt,
    process::{ChildStdin, ChildStdout},
};
use tokio_util::{
    bytes::{Buf, BytesMut},
    codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead},
};

use super::{
    failure::Failure,
    wire::{Json, Message},
};

const MAX_LINE_BYTES: usize = 32 << 20;

pub(super) struct Connection {
    input: ChildStdin,
    lines: FramedRead<ChildStdout, AnyDelimiterCodec>,
    /// It is written while we read, since the program may not read until it has written.
    unsent: BytesMut,
    requests_sent: i64,
}

impl Connection {
    pub fn new(input: ChildStdin, output: ChildStdout) -> Self {
        let codec = AnyDelimiterCodec::new_with_max_length(vec![b'\n'], Vec::new(), MAX_LINE_BYTES);
        Self { input, lines: FramedRead::new(output, codec), unsent: BytesMut::new(), requests_sent: 0 }
    }

    /// Asks, and skips what the agent says before it answers, such as the history of a session that it loads.
    pub async fn request<T: DeserializeOwned>(&mut self, method: &str, params: impl Serialize) -> Result<T, Failure> {
        let result = self.request_and_listen(method, params, |_, _| {}).await?;
        result.decode().map_err(Failure::undecodable)
    }

    /// `listen` is given each notification's method and parameters.
    pub async fn request_and_listen(
        &mut self,
        method: &str,
        params: impl Serialize,
        mut listen: impl FnMut(&str, &Json),
    ) -> Result<Json, Failure> {
        let asked = self.send_request(method, params)?;
        loop {
            match self.next().await? {
                Message::Response { id, result } if is_answer(&id, &asked) => return Ok(result?),
                Message::Response { .. } => {}
                Message::Notification { method, params } => listen(&method, &params),
                Message::Request { id, .. } => self.respond(id, Err(RpcError::method_not_found()))?,
            }
        }
    }

    pub fn send_request(&mut self, method: &str, params: impl Serialize) -> Result<RequestId, Failure> {
        self.requests_sent += 1;
        let id = RequestId::Number(self.requests_sent);
        self.send(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": to_json(params)?}));
        Ok(id)
    }

    pub fn notify(&mut self, method: &str, params: impl Serialize) -> Result<(), Failure> {
        self.send(json!({"jsonrpc": "2.0", "method": method, "params": to_json(params)?}));
        Ok(())
    }

    pub fn respond(&mut self, id: RequestId, result: Result<Value, RpcError>) -> Result<(), Failure> {
        if self.unsent.len() > MAX_LINE_BYTES {
            return Err(Failure::Silent("keeps asking, and does not read the answers".into()));
        }
        self.send(match result {
            Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
            Err(error) => json!({"jsonrpc": "2.0", "id": id, "error": error}),
        });
        Ok(())
    }

    fn send(&mut self, message: Value) {
        self.unsent.extend_from_slice(format!("{message}\n").as_bytes());
    }

    /// Cancel safe.
    pub async fn next(&mut self) -> Result<Message, Failure> {
        loop {
            let line = tokio::select! {
                biased;
                written = self.input.write(&self.unsent), if !self.unsent.is_empty() => {
                    // If its stdin is closed, its stdout and its exit say why.
                    self.unsent.advance(written.unwrap_or(self.unsent.len()));
                    continue;
                }
                line = self.lines.next() => line,
            };
            let line = match line {
                Some(Ok(line)) => line,
                Some(Err(AnyDelimiterCodecError::MaxChunkLengthExceeded)) => {
                    return Err(Failure::undecodable(format!("it is longer than {} MiB", MAX_LINE_BYTES >> 20)));
                }
                Some(Err(_)) | None => return Err(Failure::ended()),
            };
            if let Some(message) = Message::decode(&line).map_err(Failure::undecodable)? {
                return Ok(message);
            }
        }
    }
}

/// An agent that could not read a request answers with no id.
pub(super) fn is_answer(id: &RequestId, asked: &RequestId) -> bool {
    id == asked || *id == RequestId::Null
}

pub(super) fn to_json(value: impl Serialize) -> Result<Value, Failure> {
    serde_json::to_value(value).map_err(|error| Failure::turn(format!("cannot write to the coding agent: {error}")))
}
