//! The stored form of a snapshot's head: JSON, and a last line with the layout's number and a checksum.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::{
    AgentId, AgentSpec, AskId, Limits, Timestamp, Usage, Version, WorkerId,
    lifecycle::state::{
        AgentTable, ChildQueue, Index, Keys, Part, Profile, ProfileKey, ReadyToStart, SnapshotStatus, StatusCounts,
        Stored, TreeState,
    },
};

/// Raise this with any change to the fields of the state, or to what `apply` makes of a record. A snapshot with another
/// layout is thrown away, and the state is rebuilt from the history.
const LAYOUT: u32 = 9;

/// `TreeState` is public, and must not be serializable. The compiler checks that this copy has all its fields.
#[derive(Serialize, Deserialize)]
#[serde(remote = "TreeState")]
struct Fields {
    is_lean: bool,
    #[serde(skip)]
    snapshot: SnapshotStatus,
    position: u64,
    updated: Timestamp,
    history_bytes: u64,
    limits: Arc<Limits>,
    agents: AgentTable,
    keys: Keys,
    versions: HashMap<Version, Arc<AgentSpec>>,
    profiles: Vec<Arc<Profile>>,
    #[serde(with = "crate::json::pairs")]
    profile_places: HashMap<ProfileKey, u32>,
    usage: Usage,
    asks: BTreeMap<AskId, Index>,
    expired_asks: VecDeque<(AskId, Timestamp)>,
    granted_rules: BTreeSet<String>,
    has_scopes: bool,
    killed: VecDeque<(Index, Timestamp)>,
    troubled: VecDeque<Index>,
    fences: BTreeMap<WorkerId, u64>,
    #[serde(skip)]
    by_id: HashMap<AgentId, Index>,
    #[serde(skip)]
    last_endings: BTreeMap<u64, Index>,
    root_queue: ChildQueue,
    ready: ReadyToStart,
    timers: BTreeSet<(Timestamp, Index)>,
    runs: BTreeSet<Index>,
    blocked: BTreeSet<Index>,
    dependents: BTreeSet<(AgentId, Index)>,
    workspace_jobs: BTreeSet<Index>,
    closable: BTreeMap<u64, Index>,
    hosts: BTreeMap<WorkerId, usize>,
    slots_taken: usize,
    open_agents: usize,
    working_agents: usize,
    startable_agents: usize,
    agents_with_unread_ending: usize,
    unread_bytes: u64,
    root_outcomes: StatusCounts,
}

#[derive(Deserialize)]
pub(super) struct Head {
    /// The parts of agents that must be loaded before the state is used.
    pub always_loaded: Vec<u32>,
    #[serde(with = "Fields")]
    pub state: TreeState,
}

#[derive(Serialize)]
struct BorrowedHead<'a> {
    always_loaded: &'a BTreeSet<u32>,
    #[serde(with = "Fields")]
    state: &'a TreeState,
}

fn last_line(json: &[u8]) -> String {
    format!("\n{LAYOUT} {}", crc32fast::hash(json))
}

pub(super) fn encode(state: &TreeState, always_loaded: &BTreeSet<u32>) -> Stored {
    let mut head = Stored::new(Part::Head, &BorrowedHead { always_loaded, state });
    head.body.extend(last_line(&head.body).into_bytes());
    head
}

/// `None` if the head is damaged, or has another layout.
pub(super) fn decode(body: &[u8]) -> Option<Head> {
    let (json, stored_last_line) = body.split_at(memchr::memrchr(b'\n', body)?);
    if stored_last_line != last_line(json).as_bytes() {
        return None;
    }
    serde_json::from_str(str::from_utf8(json).ok()?).ok()
}
