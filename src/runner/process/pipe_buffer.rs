//! Reading a program's pipes.

use std::{io, sync::Arc};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::{Turn, text::last_bytes};

/// How much of stderr an error shows.
const SHOWN_BYTES: usize = 2000;
/// More of stderr is kept than is shown, so that no secret is cut in two before it is masked.
const TAIL_BYTES: usize = 16 << 10;
const CHUNK_BYTES: usize = 16 << 10;

/// What a pipe has given so far. Clones share the bytes.
#[derive(Clone, Default)]
pub(crate) struct PipeBuffer(Arc<Mutex<Vec<u8>>>);

/// What a buffer keeps of its pipe.
#[derive(Clone, Copy)]
enum Keep {
    All { max_bytes: usize },
    Tail,
}

impl PipeBuffer {
    /// Reads to the pipe's end. More than `max_bytes` is an error of the kind `FileTooLarge`.
    pub async fn read_all(
        &self,
        pipe: Option<impl AsyncRead + Unpin>,
        max_bytes: usize,
        turn: &Turn,
    ) -> io::Result<()> {
        self.read(pipe, Some(turn), Keep::All { max_bytes }).await
    }

    /// Reads to the pipe's end, and keeps only the last bytes.
    pub async fn read_tail(&self, pipe: Option<impl AsyncRead + Unpin>, turn: Option<&Turn>) -> io::Result<()> {
        self.read(pipe, turn, Keep::Tail).await
    }

    /// Each chunk that arrives is a heartbeat of `turn`.
    async fn read(&self, pipe: Option<impl AsyncRead + Unpin>, turn: Option<&Turn>, keep: Keep) -> io::Result<()> {
        let Some(mut pipe) = pipe else { return Ok(()) };
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        while pipe.read_buf(&mut chunk).await? > 0 {
            let mut bytes = self.0.lock();
            bytes.append(&mut chunk);
            match keep {
                Keep::All { max_bytes } if bytes.len() > max_bytes => return Err(io::ErrorKind::FileTooLarge.into()),
                Keep::All { .. } => {}
                Keep::Tail => {
                    let surplus = bytes.len().saturating_sub(TAIL_BYTES);
                    bytes.drain(..surplus);
                }
            }
            if let Some(turn) = turn {
                turn.heartbeat();
            }
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.0.lock().len()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.lock()).into()
    }

    /// If the turn times out, its error will show the end of this buffer.
    pub fn show_if_timed_out(&self, turn: &Turn) {
        let stderr = self.clone();
        turn.keep_stderr_if_timed_out(move || stderr.text());
    }

    /// The end of the text with its secrets masked, to be shown in an error.
    pub fn tail(&self, turn: &Turn) -> String {
        let text = turn.mask(self.text().trim());
        last_bytes(&text, SHOWN_BYTES).into()
    }
}
