//! Writing to the client.

use std::{
    io::{self, BufWriter, Write},
    sync::{
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc,
    },
};

use serde::Serialize;
use serde_json::Value;
use tokio::sync::oneshot;

use super::protocol::{
    errors::Fault,
    jobs::ToClient,
    replies::Reply,
    values::{Handle, RequestId},
};

/// The way to the client. A thread does the writing, so a client that is slow to read holds up no task.
pub struct Client {
    lines: mpsc::Sender<Outgoing>,
    last_handle: AtomicU64,
    messages: AtomicU64,
}

enum Outgoing {
    Line(Vec<u8>),
    /// This is dropped once all before it has been written.
    Flush(oneshot::Sender<()>),
}

#[derive(Serialize)]
struct Response<'a> {
    jsonrpc: &'static str,
    id: Option<&'a RequestId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<&'a Reply>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Fault>,
}

#[derive(Serialize)]
struct Request<'a> {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<Handle>,
    method: &'a str,
    params: &'a Value,
}

impl Client {
    pub fn on_stdout() -> Self {
        let (lines, to_write) = mpsc::channel();
        // A client that has gone is noticed by the reader.
        std::thread::spawn(move || write_all(&to_write));
        Self { lines, last_handle: AtomicU64::new(0), messages: AtomicU64::new(0) }
    }

    pub fn new_handle(&self) -> Handle {
        self.last_handle.fetch_add(1, Relaxed) + 1
    }

    pub fn respond(&self, id: Option<&RequestId>, result: &Result<Reply, Fault>) {
        self.send(&Response { jsonrpc: "2.0", id, result: result.as_ref().ok(), error: result.as_ref().err() });
    }

    /// Without an id, the request is a notification.
    pub fn request(&self, id: Option<Handle>, request: &ToClient<'_>) {
        let tagged = serde_json::to_value(request).unwrap_or_default();
        for (method, params) in tagged.as_object().into_iter().flatten() {
            self.send(&Request { jsonrpc: "2.0", id, method, params });
        }
    }

    pub fn count_message(&self) {
        self.messages.fetch_add(1, Relaxed);
    }

    /// How many messages have gone in either direction.
    pub fn messages(&self) -> u64 {
        self.messages.load(Relaxed)
    }

    pub async fn flush(&self) {
        let (written, is_written) = oneshot::channel();
        let _ = self.lines.send(Outgoing::Flush(written));
        let _ = is_written.await;
    }

    fn send(&self, message: &impl Serialize) {
        self.count_message();
        if let Ok(mut line) = serde_json::to_vec(message) {
            line.push(b'\n');
            let _ = self.lines.send(Outgoing::Line(line));
        }
    }
}

/// Lines that are ready together are written together.
fn write_all(to_write: &mpsc::Receiver<Outgoing>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    while let Ok(first) = to_write.recv() {
        for outgoing in std::iter::once(first).chain(to_write.try_iter()) {
            match outgoing {
                Outgoing::Line(line) => out.write_all(&line)?,
                Outgoing::Flush(_written) => out.flush()?,
            }
        }
        out.flush()?;
    }
    Ok(())
}
