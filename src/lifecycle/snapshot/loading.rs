//! Starting from a snapshot, and loading its parts.

use super::head::{self, Head};
use crate::lifecycle::state::{Agent, KeyEntry, Part, SnapshotStatus, TreeState, Wanted};

/// A part on its way back from the store.
pub(crate) enum Loaded {
    Agents { number: u32, agents: Vec<Agent> },
    Keys(Vec<KeyEntry>),
}

impl Wanted {
    /// `None` if these bytes are damaged, or are of another snapshot.
    pub fn decode(self, body: &[u8]) -> Option<Loaded> {
        if crc32fast::hash(body) != self.checksum {
            return None;
        }
        let json = str::from_utf8(body).ok()?;
        match self.part {
            Part::Head => None,
            Part::Agents(number) => Some(Loaded::Agents { number, agents: serde_json::from_str(json).ok()? }),
            Part::Keys(_) => Some(Loaded::Keys(serde_json::from_str(json).ok()?)),
        }
    }
}

impl TreeState {
    /// The state that a head describes, and the parts to [load](Self::load) before the state is used. `None` if the
    /// head is damaged, or has another layout.
    pub(crate) fn from_head(body: &[u8]) -> Option<(Self, Vec<Wanted>)> {
        let Head { always_loaded, mut state } = head::decode(body)?;
        state.note_snapshot(body.len() as u64);
        let wanted = always_loaded.into_iter().map(|part| state.agents.wanted(part)).collect::<Option<_>>()?;
        Some((state, wanted))
    }

    /// The stored snapshot is of this very state.
    pub(super) fn note_snapshot(&mut self, fixed_cost_bytes: u64) {
        self.snapshot = SnapshotStatus {
            may_have_unloaded: true,
            position: self.position,
            history_bytes: self.history_bytes,
            fixed_cost_bytes,
            is_void: false,
        };
    }

    /// The position of the snapshot that this state began from or last took, or 0.
    pub(crate) fn snapshot_position(&self) -> u64 {
        self.snapshot.position
    }

    /// The stored snapshot was no good, so another is due at once. Every part must be loaded.
    pub(crate) fn void_snapshot(&mut self) {
        self.snapshot = SnapshotStatus { is_void: true, ..SnapshotStatus::default() };
    }

    pub(crate) fn load(&mut self, loaded: Loaded) {
        match loaded {
            Loaded::Agents { number, agents } => {
                self.agents.load(number, agents);
                self.index_part(number);
            }
            Loaded::Keys(entries) => self.keys.load(entries),
        }
    }

    /// Takes all that is not loaded from `whole`, which was built from the history up to the last snapshot or further.
    /// A part that is not loaded has not changed since that snapshot, so it is the same in `whole`.
    pub(crate) fn complete_from(&mut self, whole: Self) {
        self.agents.complete_from(whole.agents);
        self.keys.complete_from(whole.keys);
        for part in self.agents.loaded_parts() {
            self.index_part(part);
        }
        self.void_snapshot();
    }

    fn index_part(&mut self, part: u32) {
        for (index, agent) in self.agents.in_part(part) {
            self.by_id.insert(agent.id, index);
            if let Some(id) = agent.listed_ending() {
                self.last_endings.insert(id, index);
            }
        }
    }
}
