//! The data of a tree's state. Only `apply/` changes it, and `questions/` reads it.

mod agent;
mod agent_table;
mod deliveries;
mod family;
mod index;
mod keys;
mod location;
mod open_turn;
mod part;
mod past;
mod profile;
mod queue;
mod queue_names;
mod tree;
mod waits;

pub use self::tree::TreeState;
pub(crate) use self::{
    agent::Agent,
    index::Index,
    keys::call_fingerprint,
    location::{Location, WorkspaceContext, WorkspaceJob},
    open_turn::UnsavedWork,
    part::{Part, Stored, Wanted},
    past::{Borrowed, Failures, Group, Member, Past, Report, Saved, SavedFailure, SavedLoop},
    profile::Profile,
    queue::ticket,
    queue_names::{WorkerInfo, host_queue_name, machine_queue_name, runner_for_queue},
    waits::{DurableWait, SavedWait, Signal, WaitEnd},
};
pub(super) use self::{
    agent::{Extras, MessageTrace, Order, Run},
    agent_table::AgentTable,
    deliveries::{ChildEnding, InboxItem},
    family::{Family, StatusCounts, UnreadEnding},
    index::AGENTS_PER_PART,
    keys::{KeyEntry, KeyHash, KeyUse, Keys, send_fingerprint, signal_key, spawn_fingerprint},
    open_turn::{Mismatch, OpenTurn, TurnDetails, UnfinishedTurn},
    queue::{ChildQueue, ReadyToStart},
    queue_names::host_of_queue,
    tree::{ProfileKey, SnapshotStatus},
};
