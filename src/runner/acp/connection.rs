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

use super::reading::{
    failure::AgentFailure,
    wire::{RawJson, RpcMessage},
};

const MAX_LINE_BYTES: usize = 32 << 20;

pub(super) struct Connection {
    input: ChildStdin,
    lines: FramedRead<ChildStdout, AnyDelimiterCodec>,
    /// These bytes are written while we read, since the program may not read until it has written.
    unsent: BytesMut,
    requests_sent: i64,
}

impl Connection {
    pub fn new(input: ChildStdin, output: ChildStdout) -> Self {
        let codec = AnyDelimiterCodec::new_with_max_length(vec![b'\n'], Vec::new(), MAX_LINE_BYTES);
        Self { input, lines: FramedRead::new(output, codec), unsent: BytesMut::new(), requests_sent: 0 }
    }

    /// Sends a request, and skips what the agent says before it answers, such as the history of a session that it
    /// loads.
    pub async fn request<T: DeserializeOwned>(
        &mut self,
        method: &str,
        params: impl Serialize,
    ) -> Result<T, AgentFailure> {
        let result = self.request_and_listen(method, params, |_, _| {}).await?;
        result.decode().map_err(AgentFailure::undecodable)
    }

    /// Sends a request, and gives `listen` the method and the parameters of each notification before the answer.
    pub async fn request_and_listen(
        &mut self,
        method: &str,
        params: impl Serialize,
        mut listen: impl FnMut(&str, &RawJson),
    ) -> Result<RawJson, AgentFailure> {
        let asked = self.send_request(method, params)?;
        loop {
            match self.next().await? {
                RpcMessage::Response { id, result } if is_answer(&id, &asked) => return Ok(result?),
                RpcMessage::Response { .. } => {}
                RpcMessage::Notification { method, params } => listen(&method, &params),
                RpcMessage::Request { id, .. } => self.respond(id, Err(RpcError::method_not_found()))?,
            }
        }
    }

    pub fn send_request(&mut self, method: &str, params: impl Serialize) -> Result<RequestId, AgentFailure> {
        self.requests_sent += 1;
        let id = RequestId::Number(self.requests_sent);
        self.send(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": to_json(params)?}));
        Ok(id)
    }

    pub fn notify(&mut self, method: &str, params: impl Serialize) -> Result<(), AgentFailure> {
        self.send(json!({"jsonrpc": "2.0", "method": method, "params": to_json(params)?}));
        Ok(())
    }

    pub fn respond(&mut self, id: RequestId, result: Result<Value, RpcError>) -> Result<(), AgentFailure> {
        if self.unsent.len() > MAX_LINE_BYTES {
            return Err(AgentFailure::Silent("keeps asking, and does not read the answers".into()));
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

    /// Waits for the agent's next message. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<RpcMessage, AgentFailure> {
        loop {
            let line = tokio::select! {
                biased;
                written = self.input.write(&self.unsent), if !self.unsent.is_empty() => {
                    // If the program's stdin is closed, the bytes are dropped. Its stdout and its exit will say why.
                    self.unsent.advance(written.unwrap_or(self.unsent.len()));
                    continue;
                }
                line = self.lines.next() => line,
            };
            let line = match line {
                Some(Ok(line)) => line,
                Some(Err(AnyDelimiterCodecError::MaxChunkLengthExceeded)) => {
                    return Err(AgentFailure::undecodable(format!("it is longer than {} MiB", MAX_LINE_BYTES >> 20)));
                }
                Some(Err(_)) | None => return Err(AgentFailure::ended()),
            };
            if let Some(message) = RpcMessage::decode(&line).map_err(AgentFailure::undecodable)? {
                return Ok(message);
            }
        }
    }
}

/// An agent that could not read a request answers with no id.
pub(super) fn is_answer(id: &RequestId, asked: &RequestId) -> bool {
    id == asked || *id == RequestId::Null
}

pub(super) fn to_json(value: impl Serialize) -> Result<Value, AgentFailure> {
    serde_json::to_value(value)
        .map_err(|error| AgentFailure::turn(format!("cannot write to the coding agent: {error}")))
}
