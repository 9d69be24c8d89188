//! A snapshot and its tail are the fold of the whole history.

use std::collections::BTreeMap;

use super::{eviction, first_seed, simulation};
use crate::lifecycle::{Part, Record, TreeState, Waiters, Wanted};

/// Stands in for a store.
#[derive(Default)]
pub struct StoredParts {
    pub parts: BTreeMap<u64, Vec<u8>>,
    pub reads: usize,
}

impl StoredParts {
    pub fn save(&mut self, state: &mut TreeState, waiters: &Waiters) {
        self.parts.extend(state.take_snapshot(waiters).into_iter().map(|stored| (stored.part.number(), stored.body)));
    }

    fn load(&mut self, state: &mut TreeState, wanted: &[Wanted]) {
        self.reads += wanted.len();
        wanted.iter().for_each(|wanted| state.load(wanted.decode(&self.parts[&wanted.part.number()]).unwrap()));
    }

    pub fn supply(&mut self, state: &mut TreeState, wants: impl Fn(&TreeState) -> Vec<Wanted>) {
        while let wanted @ [_, ..] = &wants(state)[..] {
            self.load(state, wanted);
        }
    }

    fn apply(&mut self, state: &mut TreeState, record: &Record) {
        self.supply(state, |state| state.wanted_to_apply(record));
        state.apply(record).unwrap();
    }

    pub fn reopen(&mut self, history: &[Record]) -> TreeState {
        let head = self.parts.get(&Part::Head.number()).map(|head| TreeState::from_head(head).unwrap());
        let (mut state, pinned) = head.unwrap_or((TreeState::lean(), Vec::new()));
        self.load(&mut state, &pinned);
        history[state.position() as usize..].iter().for_each(|record| self.apply(&mut state, record));
        state
    }
}

pub fn check_every_prefix(history: &[Record], seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut whole = TreeState::lean();
    let mut writer = TreeState::lean();
    let mut stored = StoredParts::default();
    for (place, record) in history.iter().enumerate() {
        whole.apply(record).unwrap();
        stored.apply(&mut writer, record);
        if random.u8(..8) == 0 {
            stored.save(&mut writer, &Waiters::default());
        }
        let mut reopened = stored.reopen(&history[..=place]);
        if random.u8(..8) == 0 {
            writer = reopened.clone();
        }
        stored.supply(&mut reopened, TreeState::all_wanted);
        assert_eq!(reopened, whole, "seed {seed}, at position {}", place + 1);
    }
}

#[test]
fn a_snapshot_and_its_tail_are_the_whole_fold_at_every_prefix() {
    for seed in (first_seed()..).take(6) {
        check_every_prefix(&eviction::run(seed).0, seed);
        check_every_prefix(&simulation::stormy_history(seed), seed);
    }
}

#[test]
fn no_damaged_part_is_read() {
    let history = eviction::run(first_seed()).0;
    let mut stored = StoredParts::default();
    let mut state = stored.reopen(&history);
    stored.save(&mut state, &Waiters::default());
    let mut random = fastrand::Rng::with_seed(first_seed());
    let mut spoiled = |part: Part| {
        let mut body = stored.parts[&part.number()].clone();
        let place = random.usize(..body.len());
        let cut = body[..random.usize(..body.len())].to_vec();
        body[place] ^= 1 << random.u8(..8);
        [body, cut, Vec::new()]
    };
    for _ in 0..50 {
        assert!(spoiled(Part::Head).iter().all(|body| TreeState::from_head(body).is_none()));
        for wanted in state.all_wanted() {
            assert!(spoiled(wanted.part).iter().all(|body| wanted.decode(body).is_none()));
        }
    }
}
