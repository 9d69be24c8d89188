//! Every key that the tree's agents have used. Keys hold for ever, so they lie on shelves, by ranges of their hash.

use std::{collections::BTreeMap, ops::Bound};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    Origin,
    agent::Index,
    part::{Part, Stored, Wanted},
};
use crate::spec::Pinned;

const MOST_ON_A_SHELF: usize = if cfg!(test) { 2 } else { 128 };

/// A key, with the agent that used it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct KeyHash(u128);

/// What a key was used for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct KeyUse {
    /// Tells a repeated request from another with the same key.
    pub print: u64,
    /// The agent that the request made, or went to.
    pub to: Index,
}

pub(crate) type KeyEntry = (KeyHash, KeyUse);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Keys {
    /// Those of the shelves that are here, and those that were added to a shelf while it was away.
    #[serde(with = "crate::json::pairs")]
    known: BTreeMap<KeyHash, KeyUse>,
    /// By the least hash that each can have. The first begins at zero.
    #[serde(with = "crate::json::pairs")]
    shelves: BTreeMap<KeyHash, KeyShelf>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct KeyShelf {
    number: u32,
    checksum: u32,
    #[serde(skip)]
    presence: Presence,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Presence {
    #[default]
    Away,
    Saved,
    Changed,
}

impl PartialEq for Keys {
    fn eq(&self, other: &Self) -> bool {
        self.known == other.known
    }
}

/// Snapshots store these, so they must be the same in every build.
fn hash<const N: usize>(pieces: [&[u8]; N]) -> u128 {
    let add =
        |hasher: Sha256, piece: &[u8]| hasher.chain_update((piece.len() as u32).to_le_bytes()).chain_update(piece);
    let digest = pieces.into_iter().fold(Sha256::new(), add).finalize();
    u128::from_le_bytes(digest.first_chunk().copied().unwrap_or_default())
}

/// A composed child has no type, so its Version stands in.
pub(super) fn spawn_print(pinned: &Pinned, origin: Origin, input: &str, name: Option<&str>) -> u64 {
    let kind = if origin == Origin::Composed { pinned.version.as_str() } else { pinned.spec.name() };
    hash([kind, input, name.unwrap_or_default()].map(str::as_bytes)) as u64
}

pub(super) fn send_print(to: Index, text: &str) -> u64 {
    hash([&to.0.to_le_bytes(), text.as_bytes()]) as u64
}

impl KeyHash {
    pub fn new(user: Index, key: &str) -> Self {
        Self(hash([&user.0.to_le_bytes(), key.as_bytes()]))
    }
}

impl Keys {
    pub fn get(&self, key: KeyHash) -> Option<KeyUse> {
        self.known.get(&key).copied()
    }

    /// Its shelf need not be here.
    pub fn insert(&mut self, key: KeyHash, used: KeyUse) {
        self.known.insert(key, used);
        match self.shelves.range_mut(..=key).next_back() {
            Some((_, shelf)) if shelf.presence == Presence::Away => {}
            Some((_, shelf)) => shelf.presence = Presence::Changed,
            None => self.shelves.entry(KeyHash(0)).or_default().presence = Presence::Changed,
        }
    }

    /// The shelf that must come back before it is known whether the key has been used.
    pub fn wanted(&self, key: KeyHash) -> Option<Wanted> {
        self.shelves.range(..=key).next_back()?.1.wanted().filter(|_| !self.known.contains_key(&key))
    }

    #[cfg(test)]
    pub fn all_wanted(&self) -> impl Iterator<Item = Wanted> {
        self.shelves.values().filter_map(KeyShelf::wanted)
    }

    fn range_from(&self, start: KeyHash) -> (Bound<KeyHash>, Bound<KeyHash>) {
        let next = self.shelves.range((Bound::Excluded(start), Bound::Unbounded)).next();
        (Bound::Included(start), next.map_or(Bound::Unbounded, |(&next, _)| Bound::Excluded(next)))
    }

    fn starts(&self, presence: Presence) -> Vec<KeyHash> {
        self.shelves.iter().filter(|(_, shelf)| shelf.presence == presence).map(|(&start, _)| start).collect()
    }

    /// The shelves that have changed, each split if it has too many.
    pub fn save(&mut self) -> Vec<Stored> {
        let mut saved = Vec::new();
        for start in self.starts(Presence::Changed) {
            let entries: Vec<KeyEntry> =
                self.known.range(self.range_from(start)).map(|(&key, &used)| (key, used)).collect();
            let pieces = entries.len().div_ceil(MOST_ON_A_SHELF).max(1);
            for (place, piece) in entries.chunks(entries.len().div_ceil(pieces).max(1)).enumerate() {
                let fresh = KeyShelf { number: self.shelves.len() as u32, ..KeyShelf::default() };
                let shelf = self.shelves.entry(if place == 0 { start } else { piece[0].0 }).or_insert(fresh);
                let stored = Stored::new(Part::Keys(shelf.number), &piece);
                (shelf.checksum, shelf.presence) = (stored.checksum(), Presence::Saved);
                saved.push(stored);
            }
        }
        saved
    }

    /// All that have not changed since they were saved.
    pub fn put_away(&mut self) {
        for start in self.starts(Presence::Saved) {
            self.known.extract_if(self.range_from(start), |_, _| true).for_each(drop);
            self.shelves.entry(start).or_default().presence = Presence::Away;
        }
    }

    /// A stored shelf is never empty, so its first entry says which it is.
    pub fn put_back(&mut self, entries: Vec<KeyEntry>) {
        let found = entries.first().and_then(|(first, _)| self.shelves.range(..=first).next_back());
        let Some((&start, _)) = found.filter(|(_, shelf)| shelf.presence == Presence::Away) else { return };
        let has_more = self.known.range(self.range_from(start)).next().is_some();
        self.shelves.entry(start).or_default().presence = if has_more { Presence::Changed } else { Presence::Saved };
        for (key, used) in entries {
            // A replacement may have taken the key over meanwhile.
            self.known.entry(key).or_insert(used);
        }
    }

    /// Takes what is away from `whole`, and counts every shelf as changed.
    pub fn complete_from(&mut self, mut whole: Self) {
        whole.known.append(&mut self.known);
        self.known = whole.known;
        self.shelves.values_mut().for_each(|shelf| shelf.presence = Presence::Changed);
    }
}

impl KeyShelf {
    fn wanted(&self) -> Option<Wanted> {
        (self.presence == Presence::Away).then_some(Wanted { part: Part::Keys(self.number), checksum: self.checksum })
    }
}
