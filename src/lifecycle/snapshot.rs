//! Snapshots: when one is due, writing it, putting shelves away, and starting from one.
//!
//! A snapshot is a head and the shelves that it has labels for. Each new one rewrites the head and the shelves that have
//! changed, in one commit. A shelf leaves memory only as it is stored, so it need not be known when that was.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{
    AskId, Event, Origin, TreeState,
    agent::Index,
    family::Tally,
    keys::Keys,
    lead::PendingAsk,
    part::{Loaded, Part, Stored, Wanted},
    profile::Profile,
    queue::{Ready, Seats},
    shelves::{SHELF, Shelves},
    waiters::Waiters,
};
use crate::{AgentId, AgentSpec, Limits, Timestamp, Usage, Version, WorkerId};

/// Raise it with any change to what a snapshot has, or to what `apply` makes of a record. Others are thrown away.
const LAYOUT: u32 = 2;

/// What a record is taken to weigh, apart from its text.
const RECORD_BYTES: u64 = 200;
/// A tail that weighs less is read about as fast as a snapshot.
const LEAST_TAIL_BYTES: u64 = 128 << 10;
/// The tail may grow to this many times what is alive, so that a snapshot costs a small share of the work before it.
const TAIL_OVER_ALIVE: u64 = 4;

/// How the state stands to its stored snapshot. It is no part of what the history implies.
#[derive(Clone, Debug, Default)]
pub(super) struct Upkeep {
    /// Whether any shelf may be away.
    pub has_put_away: bool,
    /// The position of the snapshot, and the weight of the history until then.
    position: u64,
    weight: u64,
    /// In bytes, what the next one will cost however little changes.
    fixed_cost: u64,
    /// The stored one cannot be used.
    is_void: bool,
}

impl PartialEq for Upkeep {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// `TreeState` is public, and must not be serializable. The compiler checks that this has all its fields.
#[derive(Serialize, Deserialize)]
#[serde(remote = "TreeState")]
struct Fields {
    is_lean: bool,
    #[serde(skip)]
    upkeep: Upkeep,
    position: u64,
    at: Timestamp,
    weight: u64,
    limits: Arc<Limits>,
    agents: Shelves,
    keys: Keys,
    versions: HashMap<Version, Arc<AgentSpec>>,
    profiles: Vec<Arc<Profile>>,
    #[serde(with = "crate::json::pairs")]
    profile_of: HashMap<(u32, Version, Origin), u32>,
    usage: Usage,
    asks: BTreeMap<AskId, PendingAsk>,
    killed: VecDeque<(Index, Timestamp)>,
    troubled: VecDeque<Index>,
    fences: BTreeMap<WorkerId, u64>,
    #[serde(skip)]
    by_id: HashMap<AgentId, Index>,
    #[serde(skip)]
    last_endings: BTreeMap<u64, Index>,
    root_seat: Seats,
    ready: Ready,
    timers: BTreeSet<(Timestamp, Index)>,
    runs: BTreeSet<Index>,
    #[serde(rename = "chores")]
    workspace_jobs: BTreeSet<Index>,
    spare: BTreeMap<u64, Index>,
    hosts: BTreeMap<WorkerId, usize>,
    slots_taken: usize,
    open: usize,
    working: usize,
    unreported: usize,
    unread_bytes: u64,
    startable: usize,
    root_outcomes: Tally,
}

#[derive(Serialize)]
struct HeadToWrite<'a> {
    pinned: &'a BTreeSet<u32>,
    #[serde(with = "Fields")]
    state: &'a TreeState,
}

#[derive(Deserialize)]
struct Head {
    pinned: Vec<u32>,
    #[serde(with = "Fields")]
    state: TreeState,
}

/// The line that ends a head.
fn seal(json: &[u8]) -> String {
    format!("\n{LAYOUT} {}", crc32fast::hash(json))
}

impl Event {
    /// Roughly how many bytes its record takes, or frees.
    pub(super) fn weight(&self) -> u64 {
        let text = match self {
            Self::Spawned { input: text, .. } | Self::Suspended { output: text, .. } => Some(text),
            Self::Sent { text, .. } | Self::Received { text, .. } | Self::Said { text } => Some(text),
            Self::Noted { json } | Self::Transcribed { json } | Self::Stepped { json, .. } => Some(json),
            // Each may let an agent go.
            Self::Delivered { messages, .. } | Self::Took { messages, .. } => {
                return RECORD_BYTES * messages.len().max(1) as u64;
            }
            Self::Acted { pieces } => {
                return RECORD_BYTES + pieces.iter().map(|piece| piece.bytes() as u64).sum::<u64>();
            }
            _ => self.output(),
        };
        RECORD_BYTES + text.map_or(0, |text| text.len() as u64)
    }
}

impl TreeState {
    pub(crate) fn is_snapshot_due(&self) -> bool {
        let tail = self.weight.saturating_sub(self.upkeep.weight);
        if self.upkeep.is_void || tail == 0 {
            return self.upkeep.is_void && self.position > 0;
        }
        if cfg!(test) {
            // At random, and the same for each run of a seed.
            return crc32fast::hash(&self.weight.to_le_bytes()).is_multiple_of(3);
        }
        tail >= LEAST_TAIL_BYTES + TAIL_OVER_ALIVE * self.alive_bytes() + self.upkeep.fixed_cost
    }

    fn alive_bytes(&self) -> u64 {
        (self.working + self.unreported + self.spare.len()) as u64 * RECORD_BYTES + self.unread_bytes
    }

    /// The position of the snapshot that this state began from or last took, or 0.
    pub(crate) fn snapshot_position(&self) -> u64 {
        self.upkeep.position
    }

    /// The stored snapshot was no good, so another is due at once. Nothing may be away.
    pub(crate) fn void_snapshot(&mut self) {
        self.upkeep = Upkeep { is_void: true, ..Upkeep::default() };
    }

    /// The parts to write with this position. Nothing that goes away here may be read back before they are durable.
    pub(crate) fn take_snapshot(&mut self, waiters: &Waiters) -> Vec<Stored> {
        let pinned = self.pinned_shelves();
        let awaited = self.awaited_shelves(waiters);
        let mut parts = self.keys.save();
        let mut fixed_cost = 0;
        // One by one, so that a large tree is not held twice.
        for shelf in self.agents.here() {
            let saved = self.agents.save(shelf);
            if pinned.contains(&shelf) || awaited.contains(&shelf) {
                // Even a shelf that has not changed is looked through.
                fixed_cost += saved.as_ref().map_or(u64::from(SHELF) * 16, |saved| saved.body.len() as u64);
            } else {
                self.put_away(shelf);
            }
            parts.extend(saved);
        }
        self.finish_putting_away();

        let mut head = Stored::new(Part::Head, &HeadToWrite { pinned: &pinned, state: self });
        head.body.extend(seal(&head.body).into_bytes());
        // What is alive is counted apart, so that it stops counting when it is alive no more.
        fixed_cost = (fixed_cost + head.body.len() as u64).saturating_sub(TAIL_OVER_ALIVE * self.alive_bytes());
        self.upkeep = self.upkeep_at_snapshot(fixed_cost);
        parts.push(head);
        parts
    }

    fn upkeep_at_snapshot(&self, fixed_cost: u64) -> Upkeep {
        Upkeep { has_put_away: true, position: self.position, weight: self.weight, fixed_cost, is_void: false }
    }

    /// Puts away what is not needed and has not changed since the last snapshot.
    pub(crate) fn tidy(&mut self, waiters: &Waiters) {
        if !self.upkeep.has_put_away {
            return;
        }
        let pinned = self.pinned_shelves();
        let awaited = self.awaited_shelves(waiters);
        for shelf in self.agents.here().into_iter().filter(|shelf| !pinned.contains(shelf) && !awaited.contains(shelf))
        {
            self.put_away(shelf);
        }
        self.finish_putting_away();
    }

    fn put_away(&mut self, shelf: u32) {
        for agent in self.agents.put_away(shelf) {
            self.by_id.remove(&agent.id);
            if let Some(position) = agent.ended_at() {
                self.last_endings.remove(&position);
            }
        }
    }

    fn finish_putting_away(&mut self) {
        self.keys.put_away();
        self.by_id.shrink_to(4 * self.by_id.len());
    }

    /// The state that a head describes, and the shelves to [put back](Self::put_back) before it is used. `None` if the
    /// head is damaged, or has another layout.
    pub(crate) fn from_head(body: &[u8]) -> Option<(Self, Vec<Wanted>)> {
        let (json, last_line) = body.split_at(memchr::memrchr(b'\n', body)?);
        if last_line != seal(json).as_bytes() {
            return None;
        }
        let Head { pinned, mut state } = serde_json::from_str(str::from_utf8(json).ok()?).ok()?;
        state.upkeep = state.upkeep_at_snapshot(body.len() as u64);
        let wanted = pinned.into_iter().map(|shelf| state.agents.wanted(shelf)).collect::<Option<_>>()?;
        Some((state, wanted))
    }

    pub(crate) fn put_back(&mut self, loaded: Loaded) {
        match loaded {
            Loaded::Agents { shelf, agents } => {
                self.agents.put_back(shelf, agents);
                self.index_shelf(shelf);
            }
            Loaded::Keys(entries) => self.keys.put_back(entries),
        }
    }

    /// Takes all that is away from `whole`, the fold of the history up to the last snapshot or further. What is away has
    /// not changed since then, so it is the same there.
    pub(crate) fn complete_from(&mut self, whole: Self) {
        self.agents.complete_from(whole.agents);
        self.keys.complete_from(whole.keys);
        self.agents.here().into_iter().for_each(|shelf| self.index_shelf(shelf));
        self.void_snapshot();
    }

    fn index_shelf(&mut self, shelf: u32) {
        for (index, agent) in self.agents.on(shelf) {
            self.by_id.insert(agent.id, index);
            self.last_endings.extend(agent.ended_at().map(|position| (position, index)));
        }
    }
}
