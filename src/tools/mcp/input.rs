//! Answering requests that rmcp would drop in silence, such as one with a lone surrogate in a string.

use std::{convert::Infallible, io};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};

/// A request that cannot be read is replaced by one with this method, which has the cause in a field of the same name.
pub(super) const UNREADABLE: &str = "subagents/unreadable";
/// A longer line is passed on in parts, for rmcp to judge.
const LONGEST_LINE: u64 = 64 << 20;

/// The fields that a stand-in needs. Serde skips the other fields without decoding their strings.
#[derive(Deserialize)]
struct Heading {
    id: Value,
    #[serde(rename = "method")]
    _method: String,
    #[serde(default)]
    params: HeadingParams,
}

#[derive(Default, Deserialize)]
struct HeadingParams {
    #[serde(rename = "_meta")]
    meta: Option<Value>,
}

/// Returns a stream of the lines of `input`, with a stand-in for each unreadable request, and the future that fills
/// that stream.
pub(super) fn mended(input: impl AsyncRead + Unpin) -> (DuplexStream, impl Future<Output = Infallible>) {
    let (writer, reader) = tokio::io::duplex(64 << 10);
    let pump = async {
        // The writer is dropped after an error too, so the server sees the end of its input.
        let _ = copy_lines(input, writer).await;
        std::future::pending().await
    };
    (reader, pump)
}

async fn copy_lines(input: impl AsyncRead + Unpin, mut writer: DuplexStream) -> io::Result<()> {
    let mut input = BufReader::new(input);
    loop {
        let mut line = Vec::new();
        if (&mut input).take(LONGEST_LINE).read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        if let Some(replacement) = stand_in(&line) {
            line = replacement.into_bytes();
        }
        writer.write_all(&line).await?;
    }
}

/// The request that replaces this line, if the line is a request that cannot be decoded whole.
fn stand_in(line: &[u8]) -> Option<String> {
    let why = serde_json::from_slice::<Value>(line).err()?.to_string();
    let Heading { id, params, .. } = serde_json::from_slice(line).ok()?;
    let params = json!({UNREADABLE: why, "_meta": params.meta.unwrap_or_else(|| json!({}))});
    Some(format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "method": UNREADABLE, "params": params})))
}
