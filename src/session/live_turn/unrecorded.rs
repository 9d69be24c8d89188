//! The activity that a run emits, on its way to the journal: merged, masked and recorded in batches.

use std::{collections::VecDeque, convert::Infallible, time::Duration};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{Activity, secrets::Secrets};

/// A run's first activity is recorded this soon.
const FIRST_PAUSE: Duration = Duration::from_millis(200);
/// Later activity waits this long, unless the run records something that must come after it.
const PAUSE: Duration = Duration::from_secs(1);
/// One record holds only the newest pieces, up to this many bytes.
const KEPT_BYTES: usize = 2 * Activity::MAX_BYTES;
/// One record holds at most this many pieces.
const KEPT_PIECES: usize = 200;

/// What a run has emitted, and the journal does not have yet.
#[derive(Default)]
pub(crate) struct Unrecorded {
    buffer: Mutex<Option<Box<ActivityBuffer>>>,
    has_news: Notify,
}

#[derive(Default)]
struct ActivityBuffer {
    pieces: VecDeque<Activity>,
    /// The text that has come since the last of `pieces`. It is not masked yet.
    text: String,
    /// The size of `pieces`.
    bytes: usize,
    /// How many bytes were left out before `pieces`.
    skipped: usize,
}

impl Unrecorded {
    /// Adds a piece. Text is masked only once it is merged, since a secret can come in parts.
    pub fn add(&self, activity: Activity, secrets: &Secrets) {
        let mut buffer = self.buffer.lock();
        self.has_news.notify_one();
        let buffer = buffer.get_or_insert_default();
        match activity {
            Activity::Text(text) => {
                if buffer.text.len() + text.len() > Activity::MAX_BYTES {
                    buffer.end_text_but_for_a_secret(secrets);
                }
                buffer.text.push_str(&text);
            }
            Activity::Skipped { bytes } => buffer.skipped += bytes,
            Activity::Tool { name, state } => {
                buffer.end_text(secrets);
                buffer.push(Activity::tool(secrets.mask(&name), state));
            }
        }
    }

    /// Takes all that is left at the end of the run, if anything is.
    pub fn take_rest<'a>(&self, secrets: impl Fn() -> &'a Secrets) -> Option<Vec<Activity>> {
        let mut buffer = self.buffer.lock().take()?;
        buffer.end_text(secrets());
        buffer.take_pieces()
    }

    /// Takes what has come so far, if anything has.
    pub fn take_batch<'a>(&self, secrets: impl Fn() -> &'a Secrets) -> Option<Vec<Activity>> {
        let mut buffer = self.buffer.lock();
        let buffer = buffer.as_mut()?;
        buffer.end_text_but_for_a_secret(secrets());
        buffer.take_pieces()
    }

    /// Calls `record` with each batch, and never returns. Each batch waits for the one before, so no backlog builds
    /// up while the store is away.
    pub async fn record_with<'a, F: Future>(
        &self,
        secrets: impl Fn() -> &'a Secrets,
        record: impl Fn(Vec<Activity>) -> F,
    ) -> Infallible {
        let mut pause = FIRST_PAUSE;
        loop {
            self.has_news.notified().await;
            // This future is boxed, since most runs emit nothing and should not pay for its size.
            let batch = async {
                tokio::time::sleep(pause).await;
                if let Some(pieces) = self.take_batch(&secrets) {
                    record(pieces).await;
                }
            };
            Box::pin(batch).await;
            pause = PAUSE;
        }
    }
}

impl ActivityBuffer {
    /// Masks the text that has come, and makes it a piece.
    fn end_text(&mut self, secrets: &Secrets) {
        if !self.text.is_empty() {
            let text = secrets.mask(&std::mem::take(&mut self.text));
            self.push(text.into());
        }
    }

    /// Like `end_text`, but an end that could be the start of a secret stays in `text`.
    fn end_text_but_for_a_secret(&mut self, secrets: &Secrets) {
        let safe_bytes = self.text.len() - secrets.unfinished(&self.text);
        let rest = self.text.split_off(safe_bytes);
        self.end_text(secrets);
        self.text = rest;
    }

    /// Gives `None` if there is nothing to record.
    fn take_pieces(&mut self) -> Option<Vec<Activity>> {
        if self.skipped > 0 {
            self.pieces.push_front(Activity::Skipped { bytes: self.skipped });
        }
        self.bytes = 0;
        self.skipped = 0;
        let pieces = std::mem::take(&mut self.pieces);
        if pieces.is_empty() { None } else { Some(pieces.into()) }
    }

    /// Adds a piece, and skips the oldest pieces until the rest fit one record.
    fn push(&mut self, piece: Activity) {
        self.bytes += piece.bytes();
        self.pieces.push_back(piece);
        while (self.bytes > KEPT_BYTES || self.pieces.len() > KEPT_PIECES)
            && let Some(oldest) = self.pieces.pop_front()
        {
            self.bytes -= oldest.bytes();
            self.skipped += oldest.bytes();
        }
    }
}
