//! A run's activity on its two ways: at once to subscribers in this process, and merged to the journal.

use std::{collections::VecDeque, time::Duration};

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::{Notify, mpsc};

use crate::{Activity, AgentId, Error, Feed};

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
    /// `keep_alive` is held for as long as the feed is.
    pub fn subscribe(&self, keep_alive: impl Send + 'static) -> Feed<Emitted> {
        let (sender, mut receiver) = mpsc::channel(BACKLOG);
        self.0.lock().push(sender);
        let mut keep_alive = Some(keep_alive);
        Feed::new(futures_util::stream::poll_fn(move |context| {
            let behind = || Error::setup(format!("the subscriber fell {BACKLOG} pieces behind; subscribe again"));
            receiver.poll_recv(context).map(|next| next.map(Ok).or_else(|| keep_alive.take().map(|_| Err(behind()))))
        }))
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
    /// The text after the last of `pieces`. It is never longer than one piece may be.
    text: String,
    /// Of `pieces`.
    bytes: usize,
    skipped: usize,
}

impl Unrecorded {
    pub fn add(&self, activity: Activity) {
        let mut buffer = self.buffer.lock();
        if buffer.is_none() {
            self.has_news.notify_one();
        }
        let buffer = buffer.get_or_insert_default();
        match activity {
            Activity::Text(text) => {
                if buffer.text.len() + text.len() > Activity::MAX_BYTES {
                    buffer.end_text();
                }
                buffer.text.push_str(&text);
            }
            other => {
                buffer.end_text();
                buffer.push(other);
            }
        }
    }

    /// `None` if there is nothing.
    pub fn take(&self) -> Option<Vec<Activity>> {
        let mut buffer = self.buffer.lock().take()?;
        buffer.end_text();
        if buffer.skipped > 0 {
            buffer.pieces.push_front(Activity::Skipped { bytes: buffer.skipped });
        }
        Some(Vec::from(buffer.pieces)).filter(|pieces| !pieces.is_empty())
    }

    /// Never ends. Each batch waits for the one before, so a store that is away makes no backlog.
    pub async fn record_with<F: Future>(&self, record: impl Fn(Vec<Activity>) -> F) -> std::convert::Infallible {
        let mut pause = FIRST_PAUSE;
        loop {
            self.has_news.notified().await;
            // Boxed, since most runs emit nothing and should not carry its room.
            let batch = async {
                tokio::time::sleep(pause).await;
                if let Some(pieces) = self.take() {
                    record(pieces).await;
                }
            };
            Box::pin(batch).await;
            pause = PAUSE;
        }
    }
}

impl Buffer {
    fn end_text(&mut self) {
        if !self.text.is_empty() {
            let text = std::mem::take(&mut self.text);
            self.push(text.into());
        }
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
