//! When a snapshot is due, what it writes, and what it is taken to cost.

use super::stored::{Snapshot, at_rest, flat};
use crate::{
    Limits, Status,
    lifecycle::{
        apply::tests::tree::{ROOT, Tree, id, sent},
        blocked::Waiters,
        events::Event,
        state::{Part, TreeState},
    },
};

const KIB: u64 = 1024;

fn written(state: &mut TreeState) -> Vec<Part> {
    state.take_snapshot(&Waiters::default()).into_iter().map(|stored| stored.part).collect()
}

#[track_caller]
fn assert_worth_it_from(state: &TreeState, tail_bytes: u64) {
    assert!(!state.is_worth_a_snapshot(tail_bytes - 1));
    assert!(state.is_worth_a_snapshot(tail_bytes));
}

#[test]
fn the_tail_may_grow_by_four_times_what_is_alive() {
    let mut tree = flat();
    assert_worth_it_from(&tree.state, 128 * KIB);
    for working in [1, 2, 3] {
        tree.start(working);
    }
    for unread in [4, 5] {
        tree.end(unread, Status::Completed);
    }
    tree.emit(1, sent("7 bytes"));
    assert_worth_it_from(&tree.state, 128 * KIB + 4 * (5 * 200 + 7));
    tree.configure(Limits::new().keep_ended(9));
    assert_worth_it_from(&tree.state, 128 * KIB + 4 * (9 * 200 + 7));
}

#[test]
fn the_tail_may_also_grow_by_what_a_snapshot_costs_however_little_changes() {
    let mut tree = flat();
    tree.start(1);
    let Snapshot { mut state, parts } = Snapshot::of(&tree);
    let bytes = |part| parts[&part].len() as u64;
    // What is alive is in these bytes, and is not counted twice.
    assert_worth_it_from(&state, 128 * KIB + bytes(Part::Head) + bytes(Part::Agents(0)) + bytes(Part::Agents(4)));

    // To look through an unchanged part costs 16 bytes for each of its agents.
    assert_eq!(written(&mut state), [Part::Head]);
    assert_worth_it_from(&state, 128 * KIB + bytes(Part::Head) + 4 * 16);
}

#[test]
fn a_snapshot_is_never_due_without_a_tail_unless_the_stored_one_is_void() {
    let mut empty = TreeState::lean();
    empty.void_snapshot();
    assert!(!empty.is_snapshot_due());

    let mut tree = flat();
    for _ in 0..10 {
        tree.emit(1, sent("hi"));
        let mut state = Snapshot::of(&tree).state;
        assert!(!state.is_snapshot_due());
        assert_eq!(state.snapshot_position(), tree.state.position());
        state.complete_from(tree.state.clone());
        assert!(state.is_snapshot_due());
        assert_eq!(state.snapshot_position(), 0);
    }
}

#[test]
fn a_snapshot_writes_only_the_parts_that_have_changed() {
    let tree = flat();
    let mut state = Snapshot::of(&tree).state;
    state.apply(&tree.record(9, sent("hi"))).unwrap();
    assert_eq!(written(&mut state), [Part::Agents(0), Part::Agents(4), Part::Head]);

    let mut completed = Snapshot::of(&tree).state;
    completed.complete_from(tree.state);
    assert_eq!(written(&mut completed).len(), 6, "a void snapshot is written whole");
}

#[test]
fn between_snapshots_a_part_is_unloaded_unless_it_has_changed() {
    let tree = flat();
    let snapshot = Snapshot::of(&tree);
    let mut state = snapshot.state.clone();
    for wanted in state.all_wanted() {
        snapshot.load(&mut state, wanted);
    }
    assert_eq!(state, tree.state);
    assert!(!state.agents.may_have_unloaded(id(2)));
    state.apply(&tree.record(4, sent("hi"))).unwrap();
    state.unload_unneeded(&Waiters::default());
    assert_eq!(state.agents.loaded_parts(), [0, 2, 4]);
    assert_eq!([1, 2, 3, 4].map(|agent| state.lookup(id(agent)).is_some()), [true, false, false, true]);
    assert_eq!([1, 2, 3, 4].map(|agent| state.agents.may_have_unloaded(id(agent))), [false, true, true, false]);
}

#[test]
fn unloading_gives_back_most_of_the_room_for_ids() {
    let state = Snapshot::of(&at_rest(Tree::new(), &[ROOT; 41])).state;
    assert_eq!(state.by_id.len(), 4);
    assert!((16..41).contains(&state.by_id.capacity()), "{}", state.by_id.capacity());
}

#[test]
fn states_are_equal_by_their_agents_and_keys_whatever_their_snapshots_are() {
    let tree = flat();
    let mut other = tree.clone();
    other.emit(1, Event::Sent { text: "".into(), key: Some("k".into()), timeout_ms: None, trace: None });
    assert_ne!(other.state.agents, tree.state.agents);
    assert_ne!(other.state.keys, tree.state.keys);
    assert_ne!(Tree::new().state.agents, tree.state.agents);
}

#[test]
fn a_head_ends_with_its_layout_and_its_checksum() {
    let head = String::from_utf8(Snapshot::of(&flat()).parts[&Part::Head].clone()).unwrap();
    let (json, last_line) = head.split_once('\n').unwrap();
    let (_layout, checksum) = last_line.split_once(' ').unwrap();
    assert_eq!(checksum, crc32fast::hash(json.as_bytes()).to_string());
    assert!(TreeState::from_head(head.as_bytes()).is_some());
    assert!(TreeState::from_head(format!("{json}\n0 {checksum}").as_bytes()).is_none());
}

#[test]
fn the_store_knows_agents_by_odd_numbers_and_keys_by_even_ones() {
    let parts = [Part::Head, Part::Agents(0), Part::Keys(0), Part::Agents(3), Part::Keys(3)];
    assert_eq!(parts.map(Part::number), [0, 1, 2, 7, 8]);
}
