//! Which records can follow a state, and what a new status brings with it.

use super::tree::{NewChild, ROOT, Tree, ending, id, pinned, sent, worker};
use crate::{
    Limits, QueueReason, Status, Timestamp, TurnId,
    lifecycle::{
        events::{Event, Record},
        state::Index,
        values::SpawnDetails,
    },
    spec::Pinned,
};

/// Agent 1 has this status.
fn tree_with(status: Status) -> Tree {
    let mut tree = Tree::new();
    let child = tree.spawn(ROOT);
    match status {
        Status::Queued => {}
        Status::Running => tree.start(child),
        Status::Closed => {
            tree.emit(child, Event::Closed { ending: Some(ending(Status::Cancelled)) });
        }
        outcome => tree.settle(child, outcome),
    }
    tree
}

#[test]
fn each_change_of_status_follows_only_the_statuses_that_allow_it() {
    use Status::{Cancelled, Completed, Failed, Queued, Running, TimedOut};
    let trees = Status::ALL.map(tree_with);
    let follows = |event: Event| -> Vec<Status> {
        trees.iter().filter(|tree| tree.accepts(1, event.clone())).map(|tree| tree.agent(1).status).collect()
    };
    let ended = |outcome| Event::Ended { ending: ending(outcome), stopping: false };
    let open_and_not_running = [Queued, Completed, Failed, TimedOut, Cancelled];
    assert_eq!(follows(Event::Queued {}), open_and_not_running);
    assert_eq!(follows(Event::Started { turn_id: TurnId(1), worker: worker(1), took: None }), open_and_not_running);
    assert_eq!(follows(Event::Closed { ending: None }), open_and_not_running);
    assert_eq!(follows(Event::Resuspended { reason: QueueReason::Children }), [Queued]);
    assert_eq!(follows(Event::Retried {}), [Failed, TimedOut, Cancelled]);
    assert_eq!(follows(ended(Completed)), [Running]);
    assert_eq!(follows(ended(Failed)), [Queued, Running]);
    assert!(follows(ended(Running)).is_empty());
    assert!(follows(trees[0].spawned(NewChild::default())).is_empty());
}

#[test]
fn a_record_out_of_its_place_is_damage() {
    let tree = tree_with(Status::Queued);
    let fits = |record: Record| tree.state.clone().apply(&record).is_ok();
    let next = tree.record(1, sent("hi"));
    assert!(fits(next.clone()));
    assert!(!fits(Record { position: next.position + 1, ..next.clone() }));
    assert!(!fits(Record { number: next.number + 1, ..next.clone() }));
    assert!(!fits(Record { parent: None, ..next }));
    assert!(!fits(tree.first_record(None, Event::Opened { name: "second".into(), version: None, spec: None })));
    assert!(!fits(tree.first_record(Some(ROOT), Event::Queued {})));
}

#[test]
fn a_record_has_a_number_in_each_journal_that_holds_it() {
    let mut tree = tree_with(Status::Queued);
    tree.now = Timestamp::from_millis(9);
    let record = tree.record(1, sent("hi"));
    assert_eq!((record.position(), record.at(), record.parent()), (4, tree.now, Some(id(ROOT))));
    let numbers = [ROOT, 1, 2].map(|agent| record.number_in(id(agent)).map(crate::Cursor::get));
    assert_eq!(numbers, [Some(4), Some(2), None]);
}

#[test]
fn only_a_root_is_upgraded_and_only_within_its_type() {
    let upgrade = |name| {
        let Pinned { version, spec } = pinned(name);
        Event::Upgraded { version, spec }
    };
    let mut tree = Tree::with_runner();
    let child = tree.spawn(ROOT);
    assert!(tree.accepts(ROOT, upgrade("lead")));
    assert!(!tree.accepts(ROOT, upgrade("worker")));
    assert!(!tree.accepts(child, upgrade("worker")));
}

#[test]
fn new_work_begins_a_turn_and_a_retry_goes_on_with_the_old_one() {
    let mut retried = tree_with(Status::Failed);
    retried.emit(1, Event::Retried {});
    assert_eq!(retried.agent(1).turn_id, TurnId(1));

    let mut tree = tree_with(Status::Failed);
    tree.emit(1, Event::Replaced { by: id(2) });
    assert_eq!((tree.agent(1).is_replaced(), tree.agent(1).outcome()), (true, None));
    tree.emit(1, Event::Queued {});
    assert_eq!(tree.agent(1).turn_id, TurnId(2));
    assert!(!tree.agent(1).is_replaced());
    assert!(tree.agent(1).unfinished_turn().is_none());
    assert!(tree.agent(1).ending().is_none());
}

#[test]
fn closing_an_agent_at_rest_keeps_its_ending_and_drops_its_unfinished_turn() {
    let mut tree = tree_with(Status::Running);
    let ending = tree.end(1, Status::Failed);
    tree.emit(1, Event::Closed { ending: None });
    assert_eq!((tree.agent(1).status_position, tree.agent(1).outcome()), (ending, Some(Status::Failed)));
    assert!(tree.agent(1).unfinished_turn().is_none());
    let shown = tree.state.show_at_ending(&tree.state.unread_ending(Index::ROOT, ending).unwrap());
    assert_eq!(shown.status(), Status::Closed);
}

#[test]
fn a_family_moves_when_a_child_gets_a_status_other_than_waiting_for_a_slot() {
    let mut tree = tree_with(Status::Queued);
    let mut last_moved_after = |millis, event| {
        tree.now = Timestamp::from_millis(millis);
        tree.emit(1, event);
        assert_eq!(tree.state.updated(), tree.now);
        tree.agent(ROOT).family().unwrap().last_moved.as_millis()
    };
    assert_eq!(last_moved_after(1, Event::Started { turn_id: TurnId(1), worker: worker(1), took: None }), 1);
    assert_eq!(last_moved_after(2, Event::Interrupted { crashed: false }), 1);
    assert_eq!(last_moved_after(3, Event::Resuspended { reason: QueueReason::Children }), 1);
    assert_eq!(last_moved_after(4, Event::Ended { ending: ending(Status::Cancelled), stopping: false }), 4);
}

#[test]
fn the_queue_follows_priorities_hosts_and_new_limits() {
    let mut tree = Tree::new();
    tree.configure(Limits::new().max_running(1));
    let [low, plain, high] = [i16::MIN, 0, i16::MAX].map(|priority| {
        let details = SpawnDetails { priority: Some(priority), ..SpawnDetails::default() };
        tree.spawn_as(ROOT, NewChild { details, ..NewChild::default() })
    });
    let next = |tree: &Tree| tree.state.ready.next(|queue| queue == "worker");
    assert_eq!(next(&tree), Some(Index(high)));
    tree.start(high);
    assert_eq!(next(&tree), None);
    tree.configure(Limits::new().max_running(2));
    assert_eq!(next(&tree), Some(Index(plain)));
    tree.emit(plain, Event::Hosted { worker: Some(worker(2)) });
    assert_eq!(next(&tree), Some(Index(low)));
    tree.emit(plain, Event::Hosted { worker: None });
    assert_eq!(next(&tree), Some(Index(plain)));

    let heir = tree.spawn(high);
    assert_eq!(tree.agent(heir).priority(), i16::MAX);
}
