//! Doing each request once, however often it comes.

use std::collections::VecDeque;

use axum::http::StatusCode;
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;

/// A repeat comes soon after its original, so few are remembered.
const MAX_REMEMBERED: usize = 1000;

/// One sentence for the person, which says what was done or why it was not.
pub type Reply = Result<String, Refusal>;

#[derive(Clone)]
pub struct Refusal {
    pub status: StatusCode,
    pub why: String,
}

struct Remembered {
    key: String,
    reply: Shared<BoxFuture<'static, Reply>>,
}

#[derive(Default)]
pub struct Replies(Mutex<VecDeque<Remembered>>);

impl Replies {
    /// Runs `action` to its end, even if its caller leaves. If the key is known, this gives the first reply instead.
    pub fn once(&self, key: String, action: BoxFuture<'static, Reply>) -> impl Future<Output = Reply> + use<> {
        let mut remembered = self.0.lock();
        if let Some(earlier) = remembered.iter().find(|earlier| earlier.key == key) {
            return earlier.reply.clone();
        }
        let broken = |error: tokio::task::JoinError| {
            Err(Refusal { status: StatusCode::INTERNAL_SERVER_ERROR, why: error.to_string() })
        };
        let reply = tokio::spawn(action).map(move |ended| ended.unwrap_or_else(broken)).boxed().shared();
        remembered.truncate(MAX_REMEMBERED - 1);
        remembered.push_front(Remembered { key, reply: reply.clone() });
        reply
    }
}
