//! What the engine keeps for the client under a number.

use std::{collections::HashMap, sync::Arc};

use futures_util::{Stream, StreamExt, TryStreamExt, stream::BoxStream};
use parking_lot::Mutex;
use subagents::{Group, Permit, Session};

use super::{
    client::Client,
    protocol::{
        errors::{Fault, Kind},
        replies::Reply,
        values::Handle,
    },
};

type SharedFeed = Arc<tokio::sync::Mutex<BoxStream<'static, subagents::Result<Reply>>>>;

pub enum Held {
    Session(Session),
    Feed(SharedFeed),
    Group(Box<Group<String>>),
    Permit(Box<Permit>),
}

/// The host has one such table, and each run has its own, which ends with the run.
pub struct Handles {
    client: Arc<Client>,
    held: Mutex<HashMap<Handle, Held>>,
}

impl Handles {
    pub fn new(client: Arc<Client>) -> Self {
        Self { client, held: Mutex::default() }
    }

    pub fn keep(&self, held: Held) -> Handle {
        let handle = self.client.new_handle();
        self.held.lock().insert(handle, held);
        handle
    }

    pub fn keep_feed<T>(
        &self,
        feed: impl Stream<Item = subagents::Result<T>> + Send + 'static,
        to_reply: impl FnMut(T) -> Reply + Send + 'static,
    ) -> Reply {
        let replies = feed.map_ok(to_reply).fuse().boxed();
        Reply::Held { handle: self.keep(Held::Feed(Arc::new(replies.into()))) }
    }

    pub fn take(&self, handle: Handle) -> Option<Held> {
        self.held.lock().remove(&handle)
    }

    pub fn session(&self, handle: Handle) -> Result<Session, Fault> {
        match self.held.lock().get(&handle) {
            Some(Held::Session(session)) => Ok(session.clone()),
            _ => Err(unknown("session", handle)),
        }
    }

    /// A group is read once.
    pub fn take_group(&self, handle: Handle) -> Result<Group<String>, Fault> {
        let mut table = self.held.lock();
        let is_a_group = matches!(table.get(&handle), Some(Held::Group(_)));
        if is_a_group && let Some(Held::Group(group)) = table.remove(&handle) {
            return Ok(*group);
        }
        Err(unknown("unread group", handle))
    }

    /// Nothing is lost if the future is dropped.
    pub async fn next(&self, handle: Handle) -> Result<Reply, Fault> {
        let feed = match self.held.lock().get(&handle) {
            Some(Held::Feed(feed)) => feed.clone(),
            _ => return Err(unknown("feed", handle)),
        };
        let item = feed.lock().await.try_next().await?;
        Ok(Reply::Item(item.map(Box::new)))
    }
}

fn unknown(what: &str, handle: Handle) -> Fault {
    Fault::new(Kind::InvalidParams, format!("there is no {what} with the handle {handle}"))
}
