//! What passes between a Runtime and its store.

use super::encoding::{page::Page, row::Row, summary::Summary};
use crate::{
    AgentId, Text, Timestamp, WorkerId,
    lifecycle::{Record, Stored},
};

/// The version of the stored format that this release writes.
pub const FORMAT: u32 = 3;

/// A worker's hold on a tree. Every write carries it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lease {
    /// The tree.
    pub root: AgentId,
    /// Its owner.
    pub worker: WorkerId,
    /// Higher than that of any earlier lease on the tree.
    pub generation: u64,
}

impl Lease {
    /// A lease with these fields.
    pub fn new(root: AgentId, worker: WorkerId, generation: u64) -> Self {
        Self { root, worker, generation }
    }
}

/// What a store knows of a tree without reading it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RootEntry {
    /// The root agent.
    pub id: AgentId,
    /// Its unique name.
    pub name: String,
    /// The live worker that has it.
    pub owner: Option<WorkerId>,
    /// [`Demand::position`] of its last write.
    pub position: u64,
    /// [`Demand::updated`] of its last write, or when it was created.
    pub updated: Timestamp,
    /// [`Demand::at_rest`] of its last write.
    pub at_rest: bool,
}

impl RootEntry {
    /// A root that has no owner and no record yet.
    pub fn new(id: AgentId, name: impl Into<String>, created: Timestamp) -> Self {
        Self { id, name: name.into(), owner: None, position: 0, updated: created, at_rest: true }
    }

    /// Whether the tree has work, and no process to run it.
    pub fn is_abandoned(&self) -> bool {
        self.owner.is_none() && !self.at_rest
    }
}

/// Where a tree stands after a write, and what it needs from workers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Demand {
    /// The position of its last record.
    pub position: u64,
    /// The time of its last record.
    pub updated: Timestamp,
    /// Whether no agent is queued or running.
    pub at_rest: bool,
    /// The time from which the tree needs an owner.
    pub wake_at: Option<Timestamp>,
    /// The runners for which a turn could start now.
    pub wanted: Vec<Text>,
}

/// One tree's part of a commit.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Write {
    /// The lease that must still be current.
    pub lease: Lease,
    /// What to keep with the root.
    pub demand: Demand,
    /// The ids of the calls that this write answers. The store deletes those calls.
    pub answered: Vec<u64>,
    /// Messages to workers, to be delivered in this order.
    pub letters: Vec<(WorkerId, Vec<u8>)>,
    pub(crate) records: Vec<Record>,
    pub(crate) rows: Vec<Row>,
    pub(crate) summary: Summary,
    pub(crate) snapshot: Vec<Stored>,
}

impl Write {
    /// The pages to append, encoded one at a time. With each come the journals that have records in it, and the
    /// number of the last of them.
    pub fn pages(&self) -> impl Iterator<Item = (Page, Vec<(AgentId, u64)>)> {
        let mut rest = &self.records[..];
        std::iter::from_fn(move || Page::encode_next(&mut rest))
    }

    /// The status rows to insert or replace. An agent appears once.
    pub fn rows(&self) -> impl Iterator<Item = (AgentId, Vec<u8>)> {
        self.rows.iter().map(|row| (row.id, row.encode()))
    }

    /// What to keep with the root for [`Store::summaries`](super::Store::summaries).
    pub fn summary(&self) -> Vec<u8> {
        self.summary.encode()
    }

    /// The parts of the tree's snapshot to insert or replace, each with its number, which is below 2⁶³.
    pub fn snapshot(&self) -> impl Iterator<Item = (u64, &[u8])> {
        self.snapshot.iter().map(|stored| (stored.part.number(), &stored.body[..]))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.snapshot.is_empty() && self.records.is_empty() && self.letters.is_empty() && self.answered.is_empty()
    }

    pub(crate) fn records(&self) -> &[Record] {
        &self.records
    }
}

/// A message in the mail: a call to a tree's owner, or a message from that owner to a worker.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Letter {
    /// The id is never used twice in the store, and is higher for a later message from the same writer.
    pub id: u64,
    /// The tree that it is about.
    pub root: AgentId,
    /// What it says.
    pub body: Vec<u8>,
}

impl Letter {
    /// A letter with these fields.
    pub fn new(id: u64, root: AgentId, body: Vec<u8>) -> Self {
        Self { id, root, body }
    }
}

/// A worker's question to its store.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Poll {
    /// The worker that asks.
    pub worker: WorkerId,
    /// The ids of the messages that the worker has read. The store deletes those messages.
    pub read: Vec<u64>,
    /// The ids of the calls that the worker already has. The store leaves those calls out of its answer.
    pub in_hand: Vec<u64>,
    /// The worker's runners, or `None` if it can run any.
    pub runners: Option<Vec<Text>>,
}

/// The answer to a [`Poll`]. Only a store with a [lease](super::Store::lease) fills the two lists of trees.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Mail {
    /// Calls from live workers on the trees that this worker owns, in the order of their ids.
    pub calls: Vec<Letter>,
    /// Messages to this worker, in the order of their ids.
    pub letters: Vec<Letter>,
    /// Trees with no live owner that are due to wake, have a call waiting, or want one of this worker's runners.
    /// The list may also have such trees of this worker's own, in case a claim was stored after the worker gave it up.
    pub trees_without_owner: Vec<AgentId>,
    /// Trees of other live workers that want one of this worker's runners.
    pub trees_with_work_for_us: Vec<AgentId>,
}

/// A gate's limits and permits, encoded.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredGate {
    /// How often it has been written.
    pub version: u64,
    /// What was written last.
    pub body: Vec<u8>,
}

impl StoredGate {
    /// A gate with these fields.
    pub fn new(version: u64, body: Vec<u8>) -> Self {
        Self { version, body }
    }
}

/// Whether [`Store::search`](super::Store::search) finds this agent by these digits.
pub(super) fn id_matches(agent: AgentId, digits: &str) -> bool {
    let mut buffer = [0; uuid::fmt::Simple::LENGTH];
    let hex = uuid::Uuid::from_bytes(*agent.as_bytes()).simple().encode_lower(&mut buffer);
    hex.starts_with(digits) || hex.ends_with(digits)
}
