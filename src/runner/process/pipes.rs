//! Reading a program's pipes.

use std::{io, sync::Arc};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::Turn;

/// Of stderr, in an error.
const SHOWN_BYTES: usize = 2000;
/// More is kept, so that no secret is cut in two before it is masked.
const KEPT_BYTES: usize = 16 << 10;

/// What a pipe has given so far. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct Collected(Arc<Mutex<Vec<u8>>>);

impl Collected {
    /// Reads to the pipe's end. More than `limit` bytes is an error of the kind `FileTooLarge`.
    pub async fn read_all(&self, pipe: Option<impl AsyncRead + Unpin>, limit: usize, turn: &Turn) -> io::Result<()> {
        self.read(
            pipe,
            Some(turn),
            |all| if all.len() > limit { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(()) },
        )
        .await
    }

    /// Reads to the pipe's end, and keeps only the last of it.
    pub async fn read_tail(&self, pipe: Option<impl AsyncRead + Unpin>, turn: Option<&Turn>) -> io::Result<()> {
        self.read(pipe, turn, |all| {
            all.drain(..all.len().saturating_sub(KEPT_BYTES));
            Ok(())
        })
        .await
    }

    async fn read(
        &self,
        pipe: Option<impl AsyncRead + Unpin>,
        turn: Option<&Turn>,
        check: impl Fn(&mut Vec<u8>) -> io::Result<()>,
    ) -> io::Result<()> {
        let (Some(mut pipe), mut chunk) = (pipe, Vec::with_capacity(16 << 10)) else { return Ok(()) };
        while pipe.read_buf(&mut chunk).await? > 0 {
            let mut all = self.0.lock();
            all.append(&mut chunk);
            check(&mut all)?;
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

    /// Has the error of a timeout show the end of it.
    pub fn show_if_timed_out(&self, turn: &Turn) {
        let stderr = self.clone();
        turn.keep_stderr_if_timed_out(move || stderr.text());
    }

    /// Its end, for an error.
    pub fn tail(&self, turn: &Turn) -> String {
        let text = turn.mask(self.text().trim());
        text[text.ceil_char_boundary(text.len().saturating_sub(SHOWN_BYTES))..].into()
    }
}
