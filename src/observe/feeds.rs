//! Following a tree as it changes. A feed polls the store, so it works whichever process owns the tree.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{observer::Observer, status::TreeStatus};
use crate::{
    AgentId, Cursor, Ending, Error, Feed, Result,
    lifecycle::Record,
    store::{RootEntry, read},
};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

impl Observer {
    /// The tree now, and again whenever it has changed. A slow reader skips to the newest snapshot.
    /// The feed ends only after an error.
    pub fn watch_tree(&self, id: AgentId) -> Feed<TreeStatus> {
        let watcher = TreeWatcher { observer: self.clone(), top: id, last_seen: None };
        Feed::new(stream::try_unfold(watcher, async |mut watcher: TreeWatcher| {
            let tree = watcher.next().await?;
            Ok(Some((tree, watcher)))
        }))
    }

    /// The agent's journal after the record numbered `after`, and then each new record, with no gap or repeat.
    /// The feed ends only after an error.
    pub fn events(&self, id: AgentId, after: Cursor) -> Feed<Record> {
        let source = RecordSource::JournalOf(id);
        RecordFollower { observer: self.clone(), source, agent_of_tree: id, after: after.get() }.into_feed()
    }

    /// The ending of each of the agent's turns, from its first, and then each new one. A turn that was
    /// [retried](crate::Session::retry) has an ending for each time. The feed ends only after an error.
    pub fn turn_endings(&self, id: AgentId) -> Feed<Ending> {
        let own_ending = move |record: Record| {
            let ending = if record.agent() == id { record.event().ending().cloned() } else { None };
            std::future::ready(Ok(ending))
        };
        Feed::new(self.events(id, Cursor::START).try_filter_map(own_ending))
    }

    /// Every record of the tree that has this agent, after the [position](Record::position) `after`, and then each new
    /// one, with no gap or repeat. 0 gives all. The feed ends only after an error.
    pub fn tree_events(&self, id: AgentId, after: u64) -> Feed<Record> {
        let source = RecordSource::WholeHistory;
        RecordFollower { observer: self.clone(), source, agent_of_tree: id, after }.into_feed()
    }
}

struct TreeWatcher {
    observer: Observer,
    top: AgentId,
    /// The root's entry when the tree was last given out. Each commit changes the entry.
    last_seen: Option<RootEntry>,
}

impl TreeWatcher {
    /// Waits until the tree has changed.
    async fn next(&mut self) -> Result<TreeStatus> {
        // A root is found faster than an agent below it.
        let agent_of_tree = self.last_seen.as_ref().map_or(self.top, |root| root.id);
        loop {
            let root = self.observer.root_of(agent_of_tree).await?;
            if self.last_seen.as_ref() != Some(&root) {
                self.last_seen = Some(root);
                return self.observer.tree_status(self.top).await;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

#[derive(Clone, Copy)]
enum RecordSource {
    JournalOf(AgentId),
    WholeHistory,
}

struct RecordFollower {
    observer: Observer,
    source: RecordSource,
    /// Any agent of the tree. After the first read it is the root, which is found faster.
    agent_of_tree: AgentId,
    /// The journal number or the position of the last record that was given out.
    after: u64,
}

impl RecordFollower {
    fn into_feed(self) -> Feed<Record> {
        let parts = stream::try_unfold(self, async |mut follower: Self| {
            let records = follower.next().await?;
            Ok::<_, Error>(Some((stream::iter(records).map(Ok), follower)))
        });
        Feed::new(parts.try_flatten())
    }

    /// Waits until there are new records.
    async fn next(&mut self) -> Result<Vec<Record>> {
        let store = &*self.observer.store;
        loop {
            // Asking for the root each time also notices a tree that has been pruned.
            let root = self.observer.root_of(self.agent_of_tree).await?;
            self.agent_of_tree = root.id;
            let records = match self.source {
                RecordSource::JournalOf(agent) => read::journal_part(store, root.id, agent, self.after).await?,
                RecordSource::WholeHistory if root.position > self.after => {
                    read::history_part(store, root.id, self.after).await?
                }
                RecordSource::WholeHistory => Vec::new(),
            };
            if !records.is_empty() {
                self.after += records.len() as u64;
                return Ok(records);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}
