//! Every key that the tree's agents have used. Keys hold for ever, so they lie in snapshot parts, by ranges of their hash.

use std::{collections::BTreeMap, ops::Bound};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Index, Part, Stored, Wanted};
use crate::{Text, lifecycle::values::Origin, spec::Pinned};

/// The trees of the property tests are small, and must have many parts.
const MAX_KEYS_PER_PART: usize = if cfg!(test) { 2 } else { 128 };

/// A key, with the agent that used it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct KeyHash(u128);

/// What a key was used for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct KeyUse {
    /// Tells a repeated request from another request with the same key.
    #[serde(rename = "print")]
    pub fingerprint: u64,
    /// The agent that the request made, or went to.
    pub to: Index,
}

pub(crate) type KeyEntry = (KeyHash, KeyUse);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Keys {
    /// The keys of the loaded parts, and the keys that were added to a part while it was not loaded.
    #[serde(with = "crate::json::pairs")]
    known: BTreeMap<KeyHash, KeyUse>,
    /// Each part by the least hash that it can have. The first part begins at zero.
    #[serde(with = "crate::json::pairs")]
    parts: BTreeMap<KeyHash, KeyPart>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct KeyPart {
    number: u32,
    checksum: u32,
    #[serde(skip)]
    presence: Presence,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Presence {
    #[default]
    Unloaded,
    /// Loaded, and the same as in the store.
    Saved,
    /// Loaded, with keys that the store lacks.
    Changed,
}

impl PartialEq for Keys {
    fn eq(&self, other: &Self) -> bool {
        self.known == other.known
    }
}

/// Snapshots store these hashes, so they must be the same in every build.
fn hash(pieces: &[&[u8]]) -> u128 {
    let mut hasher = Sha256::new();
    for piece in pieces {
        hasher.update((piece.len() as u32).to_le_bytes());
        hasher.update(piece);
    }
    u128::from_le_bytes(hasher.finalize().first_chunk().copied().unwrap_or_default())
}

/// A composed child has no type, so its Version stands in.
pub(crate) fn spawn_fingerprint(pinned: &Pinned, origin: Origin, input: &str, name: Option<&str>) -> u64 {
    let kind = if origin == Origin::Composed { pinned.version.as_str() } else { pinned.spec.name() };
    call_fingerprint(kind, input, name)
}

pub(crate) fn call_fingerprint(agent_type: &str, input: &str, name: Option<&str>) -> u64 {
    hash(&[agent_type.as_bytes(), input.as_bytes(), name.unwrap_or_default().as_bytes()]) as u64
}

pub(super) fn report_fingerprint(kind: &str, text: &str) -> u64 {
    hash(&[kind.as_bytes(), text.as_bytes()]) as u64
}

/// A signal's key is kept with its receiver's own keys, and holds for one name of a signal, whoever sends it.
pub(crate) fn signal_key(name: &str, key: &str) -> Text {
    format!("\tsignal {name}\t{key}").into()
}

pub(crate) fn send_fingerprint(to: Index, text: &str) -> u64 {
    hash(&[&to.0.to_le_bytes(), text.as_bytes()]) as u64
}

impl KeyHash {
    pub fn new(user: Index, key: &str) -> Self {
        Self(hash(&[&user.0.to_le_bytes(), key.as_bytes()]))
    }
}

impl Keys {
    pub fn get(&self, key: KeyHash) -> Option<KeyUse> {
        self.known.get(&key).copied()
    }

    /// The key's part need not be loaded.
    pub fn insert(&mut self, key: KeyHash, used: KeyUse) {
        self.known.insert(key, used);
        match self.parts.range_mut(..=key).next_back() {
            Some((_, part)) if part.presence == Presence::Unloaded => {}
            Some((_, part)) => part.presence = Presence::Changed,
            None => self.set_presence(KeyHash(0), Presence::Changed),
        }
    }

    /// The part that must be loaded before it is known whether the key has been used.
    pub fn wanted(&self, key: KeyHash) -> Option<Wanted> {
        let (_, part) = self.parts.range(..=key).next_back()?;
        let wanted = part.wanted()?;
        if self.known.contains_key(&key) { None } else { Some(wanted) }
    }

    #[cfg(test)]
    pub fn all_wanted(&self) -> impl Iterator<Item = Wanted> {
        self.parts.values().filter_map(KeyPart::wanted)
    }

    /// The hashes of the part that begins at `start`.
    fn range_of(&self, start: KeyHash) -> (Bound<KeyHash>, Bound<KeyHash>) {
        let end = match self.parts.range((Bound::Excluded(start), Bound::Unbounded)).next() {
            Some((&next_start, _)) => Bound::Excluded(next_start),
            None => Bound::Unbounded,
        };
        (Bound::Included(start), end)
    }

    fn starts_of_parts(&self, presence: Presence) -> Vec<KeyHash> {
        self.parts.iter().filter(|(_, part)| part.presence == presence).map(|(&start, _)| start).collect()
    }

    fn set_presence(&mut self, start: KeyHash, presence: Presence) {
        self.parts.entry(start).or_default().presence = presence;
    }

    /// The parts that have changed. A part with too many keys is split into parts of equal size.
    pub fn save(&mut self) -> Vec<Stored> {
        let mut saved = Vec::new();
        for start in self.starts_of_parts(Presence::Changed) {
            let entries: Vec<KeyEntry> =
                self.known.range(self.range_of(start)).map(|(&key, &used)| (key, used)).collect();
            let part_count = entries.len().div_ceil(MAX_KEYS_PER_PART).max(1);
            let keys_per_part = entries.len().div_ceil(part_count).max(1);
            for (place, piece) in entries.chunks(keys_per_part).enumerate() {
                let (first_key, _) = piece[0];
                let piece_start = if place == 0 { start } else { first_key };
                saved.push(self.save_part(piece_start, piece));
            }
        }
        saved
    }

    fn save_part(&mut self, start: KeyHash, entries: &[KeyEntry]) -> Stored {
        let new_part = KeyPart { number: self.parts.len() as u32, ..KeyPart::default() };
        let part = self.parts.entry(start).or_insert(new_part);
        let stored = Stored::new(Part::Keys(part.number), &entries);
        part.checksum = stored.checksum();
        part.presence = Presence::Saved;
        stored
    }

    /// Unloads every part that has not changed since it was saved.
    pub fn unload(&mut self) {
        for start in self.starts_of_parts(Presence::Saved) {
            // The iterator removes each key as it passes.
            for _removed in self.known.extract_if(self.range_of(start), |_, _| true) {}
            self.set_presence(start, Presence::Unloaded);
        }
    }

    /// A stored part is never empty, so its first key says which part it is.
    pub fn load(&mut self, entries: Vec<KeyEntry>) {
        let Some((first_key, _)) = entries.first() else { return };
        let Some((&start, part)) = self.parts.range(..=first_key).next_back() else { return };
        if part.presence != Presence::Unloaded {
            return;
        }
        let has_new_keys = self.known.range(self.range_of(start)).next().is_some();
        self.set_presence(start, if has_new_keys { Presence::Changed } else { Presence::Saved });
        for (key, used) in entries {
            // A replacement may have taken the key over meanwhile.
            self.known.entry(key).or_insert(used);
        }
    }

    /// Takes the keys that are not loaded from `whole`, and counts every part as changed.
    pub fn complete_from(&mut self, mut whole: Self) {
        whole.known.append(&mut self.known);
        self.known = whole.known;
        for part in self.parts.values_mut() {
            part.presence = Presence::Changed;
        }
    }
}

impl KeyPart {
    fn wanted(&self) -> Option<Wanted> {
        let wanted = Wanted { part: Part::Keys(self.number), checksum: self.checksum };
        (self.presence == Presence::Unloaded).then_some(wanted)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::AgentSpec;

    fn used(to: u32) -> KeyUse {
        KeyUse { fingerprint: 0, to: Index(to) }
    }

    fn keys(hashes: &[u128]) -> Keys {
        let mut keys = Keys::default();
        for &hash in hashes {
            keys.insert(KeyHash(hash), used(1));
        }
        keys
    }

    fn entries(stored: &Stored) -> Vec<KeyEntry> {
        serde_json::from_slice(&stored.body).unwrap()
    }

    fn save(keys: &mut Keys) -> Vec<(Part, Vec<u128>)> {
        keys.save().iter().map(|it| (it.part, entries(it).iter().map(|(key, _)| key.0).collect())).collect()
    }

    #[test]
    fn stored_hashes_are_the_start_of_a_sha_256_of_pieces_with_their_lengths() {
        let start = |bytes: &[u8]| u128::from_le_bytes(Sha256::digest(bytes)[..16].try_into().unwrap());
        assert_eq!(KeyHash::new(Index(7), "key").0, start(b"\x04\0\0\0\x07\0\0\0\x03\0\0\0key"));
        assert_eq!(send_fingerprint(Index(7), "hi"), start(b"\x04\0\0\0\x07\0\0\0\x02\0\0\0hi") as u64);
        let pinned = Pinned::new(Arc::new(AgentSpec::new("w", "Works")));
        let fingerprint = spawn_fingerprint(&pinned, Origin::Spawned, "hi", Some("n"));
        assert_eq!(fingerprint, start(b"\x01\0\0\0w\x02\0\0\0hi\x01\0\0\0n") as u64);
    }

    #[test]
    fn only_a_composed_childs_fingerprint_changes_with_its_version() {
        let versions = ["Works", "Works harder"].map(|about| Pinned::new(Arc::new(AgentSpec::new("w", about))));
        let [old, new] = versions.each_ref().map(|it| spawn_fingerprint(it, Origin::Spawned, "hi", None));
        assert_eq!(old, new);
        let [old, new] = versions.each_ref().map(|it| spawn_fingerprint(it, Origin::Composed, "hi", None));
        assert_ne!(old, new);
    }

    #[test]
    fn a_full_part_is_split_and_only_changed_parts_are_saved() {
        let mut keys = keys(&[10, 20, 30]);
        assert_eq!(save(&mut keys), [(Part::Keys(0), vec![10, 20]), (Part::Keys(1), vec![30])]);
        assert!(save(&mut keys).is_empty());
        keys.insert(KeyHash(5), used(1));
        assert_eq!(save(&mut keys), [(Part::Keys(0), vec![5, 10]), (Part::Keys(2), vec![20])]);

        keys.unload();
        let wanted = [0, 19, 20, 29, 30].map(|hash| keys.wanted(KeyHash(hash)).unwrap().part);
        assert_eq!(wanted, [0, 0, 2, 2, 1].map(Part::Keys));
        assert_eq!(keys.get(KeyHash(10)), None);
    }

    #[test]
    fn a_key_that_is_used_while_its_part_is_unloaded_outranks_the_stored_use() {
        let mut keys = keys(&[10, 20]);
        let stored = entries(&keys.save()[0]);
        keys.unload();
        keys.insert(KeyHash(10), used(2));
        assert_eq!([10, 20].map(|hash| keys.wanted(KeyHash(hash)).is_some()), [false, true]);
        assert!(save(&mut keys).is_empty(), "half a part must not replace the stored part");

        keys.load(stored);
        assert_eq!([10, 20].map(|hash| keys.get(KeyHash(hash))), [Some(used(2)), Some(used(1))]);
        assert_eq!(save(&mut keys), [(Part::Keys(0), vec![10, 20])]);
    }

    #[test]
    fn a_part_that_is_loaded_twice_has_not_changed() {
        let mut keys = keys(&[10, 20]);
        let stored = entries(&keys.save()[0]);
        keys.unload();
        keys.load(stored.clone());
        keys.load(stored);
        assert_eq!(keys.wanted(KeyHash(15)), None);
        assert!(save(&mut keys).is_empty());
    }
}
