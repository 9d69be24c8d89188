//! When a snapshot is due, taking it, and unloading what is not needed.

use super::head;
use crate::lifecycle::{
    blocked::Waiters,
    events::Event,
    state::{AGENTS_PER_PART, Stored, TreeState},
};

/// The records since the last snapshot are its tail. A tail that is smaller is read about as fast as a snapshot.
const LEAST_TAIL_BYTES: u64 = 128 << 10;
/// The tail may grow to this many times what is alive, so that a snapshot costs a small share of the work before it.
const TAIL_OVER_ALIVE: u64 = 4;
/// A snapshot looks through a loaded part even if the part has not changed. That costs as much as writing this.
const UNCHANGED_PART_BYTES: u64 = AGENTS_PER_PART as u64 * 16;
/// The index of ids keeps room for this many times the agents that are loaded.
const SPARE_ROOM: usize = 4;

impl TreeState {
    pub(crate) fn is_snapshot_due(&self) -> bool {
        if self.snapshot.is_void {
            return self.position > 0;
        }
        let tail_bytes = self.history_bytes.saturating_sub(self.snapshot.history_bytes);
        if tail_bytes == 0 {
            return false;
        }
        if cfg!(test) {
            // The property tests take snapshots at random, and at the same points in each run of a seed.
            return crc32fast::hash(&self.history_bytes.to_le_bytes()).is_multiple_of(3);
        }
        self.is_worth_a_snapshot(tail_bytes)
    }

    pub(super) fn is_worth_a_snapshot(&self, tail_bytes: u64) -> bool {
        tail_bytes >= LEAST_TAIL_BYTES + TAIL_OVER_ALIVE * self.alive_bytes() + self.snapshot.fixed_cost_bytes
    }

    fn alive_bytes(&self) -> u64 {
        let alive_agents = self.working_agents + self.agents_with_unread_ending + self.closable.len();
        alive_agents as u64 * Event::BYTES + self.unread_bytes
    }

    /// The parts to write with this position. What is unloaded here must not be read back before they are durable.
    pub(crate) fn take_snapshot(&mut self, waiters: &Waiters) -> Vec<Stored> {
        let always_loaded = self.always_loaded_parts();
        let awaited = self.awaited_parts(waiters);
        let mut parts = self.keys.save();
        let mut cost_bytes = 0;
        // Each part is unloaded as soon as it is encoded, so that a large tree is not held twice.
        for part in self.agents.loaded_parts() {
            let saved = self.agents.save(part);
            if always_loaded.contains(&part) || awaited.contains(&part) {
                cost_bytes += saved.as_ref().map_or(UNCHANGED_PART_BYTES, |saved| saved.body.len() as u64);
            } else {
                self.unload_agents(part);
            }
            parts.extend(saved);
        }
        self.finish_unloading();

        let head = head::encode(self, &always_loaded);
        cost_bytes += head.body.len() as u64;
        parts.push(head);
        // What is alive is counted apart, so that it stops counting when it is alive no more.
        self.note_snapshot(cost_bytes.saturating_sub(TAIL_OVER_ALIVE * self.alive_bytes()));
        parts
    }

    /// Unloads what is not needed and has not changed since the last snapshot.
    pub(crate) fn unload_unneeded(&mut self, waiters: &Waiters) {
        if !self.snapshot.may_have_unloaded {
            return;
        }
        let always_loaded = self.always_loaded_parts();
        let awaited = self.awaited_parts(waiters);
        for part in self.agents.loaded_parts() {
            if !always_loaded.contains(&part) && !awaited.contains(&part) {
                self.unload_agents(part);
            }
        }
        self.finish_unloading();
    }

    fn unload_agents(&mut self, part: u32) {
        for agent in self.agents.unload(part) {
            self.by_id.remove(&agent.id);
            if let Some(id) = agent.listed_ending() {
                self.last_endings.remove(&id);
            }
        }
    }

    fn finish_unloading(&mut self) {
        self.keys.unload();
        self.by_id.shrink_to(SPARE_ROOM * self.by_id.len());
    }
}
