//! A run's activity on its two ways: at once to subscribers in this process, and merged to the journal.

use std::{collections::VecDeque, time::Duration};

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::{Notify, mpsc};

use crate::{Activity, AgentId, Error, Feed, secrets::Secrets};

/// A run's first activity is recorded soon, and then it is recorded at most this often.
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const PAUSE: Duration = Duration::from_secs(1);
/// What one record holds: the newest pieces, up to these bounds.
const KEPT_BYTES: usize = 2 * Activity::MAX_BYTES;
const KEPT_PIECES: usize = 200;
/// How far a subscriber may fall behind.
const BACKLOG: usize = 16_384;

/// One piece of [`Activity`], with whose it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Emitted {
    /// The agent that emitted it.
    pub agent: AgentId,
    /// The piece.
    pub activity: Activity,
}

/// Those who listen to one tree in this process.
#[derive(Default)]
pub(crate) struct Subscribers(Mutex<Vec<mpsc::Sender<Emitted>>>);

impl Subscribers {
    /// The feed ends once `stopped` has completed, and all that came before is read.
    pub fn subscribe(&self, stopped: impl Future<Output = ()> + Send + 'static) -> Feed<Emitted> {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        self.0.lock().push(sender);
        Feed::new(futures_util::stream::try_unfold(
            (receiver, Box::pin(stopped)),
            |(mut receiver, mut stopped)| async move {
                let behind = || Error::setup(format!("the subscriber fell {BACKLOG} pieces behind; subscribe again"));
                tokio::select! {
                    biased;
                    next = receiver.recv() => Ok(Some((next.ok_or_else(behind)?, (receiver, stopped)))),
                    () = &mut stopped => Ok(None),
                }
            },
        ))
    }

    /// One that is gone, or too far behind, is dropped.
    pub fn publish(&self, agent: AgentId, activity: &Activity) {
        self.0.lock().retain(|subscriber| subscriber.try_send(Emitted { agent, activity: activity.clone() }).is_ok());
    }
}

/// What a run has emitted, and the journal does not have yet.
#[derive(Default)]
pub(crate) struct Unrecorded {
    buffer: Mutex<Option<Box<Buffer>>>,
    has_news: Notify,
}

#[derive(Default)]
struct Buffer {
    pieces: VecDeque<Activity>,
    /// The text after the last of `pieces`.
    text: String,
    /// Of `pieces`.
    bytes: usize,
    skipped: usize,
}

impl Unrecorded {
    /// Text is masked once it is merged, since a secret can come in parts.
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

    /// All that is left, at the end of the run.
    pub fn take_rest<'a>(&self, secrets: impl Fn() -> &'a Secrets) -> Option<Vec<Activity>> {
        let mut buffer = self.buffer.lock().take()?;
        buffer.end_text(secrets());
        buffer.take_pieces()
    }

    fn take_batch(&self, secrets: &Secrets) -> Option<Vec<Activity>> {
        let mut buffer = self.buffer.lock();
        let buffer = buffer.as_mut()?;
        buffer.end_text_but_for_a_secret(secrets);
        buffer.take_pieces()
    }

    /// Never ends. Each batch waits for the one before, so a store that is away makes no backlog.
    pub async fn record_with<'a, F: Future>(
        &self,
        secrets: impl Fn() -> &'a Secrets,
        record: impl Fn(Vec<Activity>) -> F,
    ) -> std::convert::Infallible {
        let mut pause = FIRST_PAUSE;
        loop {
            self.has_news.notified().await;
            // Boxed, since most runs emit nothing and should not carry its room.
            let batch = async {
                tokio::time::sleep(pause).await;
                if let Some(pieces) = self.take_batch(secrets()) {
                    record(pieces).await;
                }
            };
            Box::pin(batch).await;
            pause = PAUSE;
        }
    }
}

impl Buffer {
    fn end_text(&mut self, secrets: &Secrets) {
        if !self.text.is_empty() {
            let text = secrets.mask(&std::mem::take(&mut self.text));
            self.push(text.into());
        }
    }

    /// Keeps back an end that could be the start of a secret.
    fn end_text_but_for_a_secret(&mut self, secrets: &Secrets) {
        let rest = self.text.split_off(self.text.len() - secrets.unfinished(&self.text));
        self.end_text(secrets);
        self.text = rest;
    }

    /// `None` if there is nothing.
    fn take_pieces(&mut self) -> Option<Vec<Activity>> {
        if self.skipped > 0 {
            self.pieces.push_front(Activity::Skipped { bytes: self.skipped });
        }
        (self.bytes, self.skipped) = (0, 0);
        Some(Vec::from(std::mem::take(&mut self.pieces))).filter(|pieces| !pieces.is_empty())
    }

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
