//! Answering requests that rmcp would drop in silence, such as one with a lone surrogate in a string.

use std::{convert::Infallible, io};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};

/// The method, and the field with the cause, of a request that stands in for one that cannot be read.
pub(super) const UNREADABLE: &str = "subagents/unreadable";
/// A longer line is passed on in parts, for rmcp to judge.
const LONGEST_LINE: u64 = 64 << 20;

/// Serde skips the other fields without decoding their strings.
#[derive(Deserialize)]
struct Heading {
    id: Value,
    #[serde(rename = "method")]
    _method: String,
    #[serde(default)]
    params: Params,
}

#[derive(Default, Deserialize)]
struct Params {
    #[serde(rename = "_meta")]
    meta: Option<Value>,
}

/// The lines of `input`, and the future that brings them.
pub(super) fn mended(input: impl AsyncRead + Unpin) -> (DuplexStream, impl Future<Output = Infallible>) {
    let (mut near, far) = tokio::io::duplex(64 << 10);
    let pump = async move {
        let mut input = BufReader::new(input);
        let mut line = Vec::new();
        while (&mut input).take(LONGEST_LINE).read_until(b'\n', &mut line).await? > 0 {
            let line = std::mem::take(&mut line);
            near.write_all(&stand_in(&line).map_or(line, String::into_bytes)).await?;
        }
        io::Result::Ok(())
    };
    (far, async {
        // Either way the server now sees the end of its input.
        let _ = pump.await;
        std::future::pending().await
    })
}

fn stand_in(line: &[u8]) -> Option<String> {
    let why = serde_json::from_slice::<Value>(line).err()?.to_string();
    let Heading { id, params, .. } = serde_json::from_slice(line).ok()?;
    let params = json!({UNREADABLE: why, "_meta": params.meta.unwrap_or_else(|| json!({}))});
    Some(format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "method": UNREADABLE, "params": params})))
}
