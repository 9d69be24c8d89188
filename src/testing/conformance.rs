//! What every store must do.

use std::fmt::Debug;

use crate::{
    AgentId, AgentSpec, Runtime, Spawn, StoreErrorKind, Turn, Wait, WorkerId,
    lifecycle::{Part, Stored},
    observe::Observer,
    store::{Demand, Lease, Letter, Poll, Store, StoredGate, Write, summary::Summary},
    testing::check_history,
};

/// Runs every check of the [`Store`] contract. The store need not be empty; some trees are left in it.
///
/// # Panics
/// At the first thing that the store gets wrong, as a test does.
pub async fn store_conformance(store: impl Store + Clone) {
    workers_and_roots(&store).await;
    ownership(&store).await;
    mail(&store).await;
    journals(&store).await;
    gates(&store).await;
    snapshots(&store).await;
}

#[track_caller]
fn ok<T>(result: Result<T, impl Debug>) -> T {
    result.expect("the store failed")
}

fn unique(name: &str) -> String {
    format!("{name} 'é\"; {}", AgentId::generate())
}

fn write(lease: Lease, position: u64) -> Write {
    let demand = Demand { position, at_rest: true, ..Demand::default() };
    Write {
        lease,
        demand,
        answered: Vec::new(),
        letters: Vec::new(),
        records: Vec::new(),
        rows: Vec::new(),
        summary: Summary::default(),
        snapshot: Vec::new(),
    }
}

async fn claim(store: &dyn Store, root: AgentId, worker: WorkerId) -> Lease {
    ok(store.claim(root, worker).await).expect("a free tree can be claimed")
}

async fn workers_and_roots(store: &dyn Store) {
    let worker = ok(store.join().await);
    let stranger = WorkerId::generate();
    assert_eq!(ok(store.dead(vec![worker, stranger]).await), [stranger], "only a worker that joined is alive");
    assert!(ok(store.renew(worker).await), "a live worker renews");
    let missing = store.claim(AgentId::generate(), worker).await.map_err(|error| error.kind());
    assert_eq!(missing, Err(StoreErrorKind::NotFound), "a claim creates no root");
    ok(store.leave(worker).await);
    assert!(!ok(store.renew(worker).await), "a worker that left stays dead");

    let name = unique("root");
    let first = ok(store.create_root(&name).await);
    let second = ok(store.create_root(&unique("other")).await);
    assert_eq!(ok(store.create_root(&name).await), first, "a name has one root");
    let ours = ok(store.roots(None).await).into_iter().map(|root| root.id).filter(|id| [first, second].contains(id));
    assert_eq!(ours.collect::<Vec<AgentId>>(), [first, second], "roots are listed oldest first");
    let entry = &ok(store.roots(Some(first)).await)[0];
    assert_eq!((&entry.name, entry.owner, entry.position, entry.at_rest), (&name, None, 0, true));
}

async fn ownership(store: &dyn Store) {
    let one = ok(store.join().await);
    let two = ok(store.join().await);
    let root = ok(store.create_root(&unique("a")).await);
    let other = ok(store.create_root(&unique("b")).await);
    let old = claim(store, root, one).await;
    assert_eq!(ok(store.claim(root, two).await), None, "a tree has one owner");
    let lease = claim(store, root, one).await;
    assert!(lease.generation > old.generation, "each claim has a new generation");
    let beside = claim(store, other, one).await;
    assert_eq!(ok(store.commit(vec![write(old, 9), write(beside, 3)]).await), [root], "only a stale write is refused");
    ok(store.release(old).await);
    let entry = ok(store.roots(Some(root)).await).remove(0);
    assert_eq!((entry.owner, entry.position), (Some(one), 0), "a stale lease neither writes nor releases");
    assert!(!ok(store.remove(other, 3).await), "an owned tree is not removed");

    ok(store.release(beside).await);
    assert!(!ok(store.remove(other, 2).await), "a tree that has moved on is not removed");
    assert!(ok(store.remove(other, 3).await) && ok(store.roots(Some(other)).await).is_empty());

    ok(store.leave(one).await);
    assert_eq!(ok(store.commit(vec![write(lease, 1)]).await), [root], "a dead worker cannot write");
    assert_eq!(ok(store.claim(root, one).await), None, "a dead worker cannot claim");
    assert!(claim(store, root, two).await.generation > lease.generation, "a dead owner's tree is free");
    ok(store.leave(two).await);
}

async fn mail(store: &dyn Store) {
    let owner = ok(store.join().await);
    let caller = ok(store.join().await);
    let root = ok(store.create_root(&unique("mail")).await);
    let poll = |worker: WorkerId, read: Vec<u64>, in_hand: Vec<u64>| Poll { worker, read, in_hand, runners: None };
    let bodies = |letters: &[Letter]| letters.iter().map(|letter| letter.body.clone()).collect::<Vec<Vec<u8>>>();
    ok(store.post(caller, vec![(root, vec![0, 255]), (root, vec![2])]).await);
    assert!(ok(store.poll(poll(owner, vec![], vec![])).await).calls.is_empty(), "only the owner gets a call");

    let lease = claim(store, root, owner).await;
    let calls = ok(store.poll(poll(owner, vec![], vec![])).await).calls;
    assert_eq!(bodies(&calls), [vec![0, 255], vec![2]], "calls arrive whole and in order");
    assert_eq!(
        ok(store.poll(poll(owner, vec![], vec![calls[0].id])).await).calls,
        calls[1..],
        "one in hand is left out"
    );
    let letters = vec![(caller, vec![7]), (caller, vec![8])];
    ok(store.commit(vec![Write { answered: vec![calls[0].id], letters, ..write(lease, 0) }]).await);
    assert_eq!(ok(store.poll(poll(owner, vec![], vec![])).await).calls, calls[1..], "an answered call is gone");

    let letters = ok(store.poll(poll(caller, vec![], vec![])).await).letters;
    assert_eq!(bodies(&letters), [[7], [8]], "letters arrive in order");
    assert_eq!(ok(store.poll(poll(caller, vec![letters[0].id], vec![])).await).letters, letters[1..]);
    ok(store.leave(caller).await);
    assert!(ok(store.poll(poll(owner, vec![], vec![])).await).calls.is_empty(), "a dead worker's calls are dropped");
    ok(store.leave(owner).await);
}

async fn gates(store: &dyn Store) {
    let name = unique("gate");
    assert_eq!(ok(store.gate(&name).await), None, "a gate is not there before it is written");
    for (version, lands) in [(1, false), (0, true), (0, false), (2, false), (1, true), (1, false)] {
        let swapped = ok(store.swap_gate(&name, version, vec![0, 255, u8::from(lands)]).await);
        assert_eq!(swapped, lands, "a gate is swapped only at its current version");
    }
    assert_eq!(ok(store.gate(&name).await), Some(StoredGate::new(2, vec![0, 255, 1])));
}

async fn snapshots(store: &dyn Store) {
    let worker = ok(store.join().await);
    let root = ok(store.create_root(&unique("snapshots")).await);
    let stale = claim(store, root, worker).await;
    let lease = claim(store, root, worker).await;
    let head = Part::Head;
    let shelf = Part::Keys(u32::MAX);
    for (lease, part, byte) in [(lease, head, 1), (lease, shelf, 2), (lease, head, 3), (stale, shelf, 4)] {
        let snapshot = vec![Stored { part, body: vec![0, 255, byte] }];
        ok(store.commit(vec![Write { snapshot, ..write(lease, 0) }]).await);
    }
    let mut found = ok(store.snapshot(root, vec![shelf.number(), 1, head.number()]).await);
    found.sort_unstable();
    let expected = [(head.number(), vec![0, 255, 3]), (shelf.number(), vec![0, 255, 2])];
    assert_eq!(found, expected, "each part is as the current lease last wrote it");
    assert!(ok(store.snapshot(AgentId::generate(), vec![head.number()]).await).is_empty(), "a part has one tree");

    ok(store.leave(worker).await);
    assert!(ok(store.remove(root, 0).await));
    assert!(ok(store.snapshot(root, vec![head.number()]).await).is_empty(), "a snapshot goes with its tree");
}

/// A real fan-out, of many pages and awkward text, read back in every way.
async fn journals(store: &(impl Store + Clone)) {
    let kind = format!("echo-{}", AgentId::generate());
    let echo = async |turn: Turn| Ok(turn.input().to_owned());
    let builder =
        Runtime::builder().store(store.clone()).agent(AgentSpec::new(&kind, "Gives its input back unchanged"), echo);
    let runtime = ok(builder.start().await);
    let session = ok(runtime.session(unique("journals")).await);
    let inputs: Vec<String> = (0..80).map(|n| format!("{n}\0\t\r\n'\"\\ é 🦀 {}", "x".repeat(n * n * 8))).collect();
    let ids = ok(session.spawn_all(inputs.iter().map(|input| Spawn::new(&kind, input).name(input))).await);
    let live = ok(session.wait(Wait::all().forever()).await);
    ok(runtime.shutdown().await);

    let observer = Observer::new(store.clone());
    let root = session.id();
    let history = ok(observer.history(root).await);
    ok(check_history(&history));
    let stored = ok(observer.state(root).await).children(root);
    assert!(stored.iter().zip(&live).all(|(stored, live)| stored.ending() == live.ending()), "history gives the state");
    assert!(stored.iter().filter_map(|child| child.output()).eq(&inputs), "text is stored whole");
    for (agent, after) in [(root, 0), (root, 100), (ids[0], 0), (ids[79], 1), (ids[79], 1000)] {
        let after = crate::Cursor::from(after);
        let expected = history.iter().filter(|record| record.number_in(agent) > Some(after));
        assert!(ok(observer.journal(agent, after).await).iter().eq(expected), "a journal is its part of the history");
    }
    let listed = ok(observer.list(root).await);
    assert!(listed.iter().map(|row| (row.id, row.status)).eq(live.iter().map(|child| (child.id(), child.status()))));
    let rows = ok(store.rows_from(root, AgentId::LOWEST, usize::MAX).await);
    assert!(
        rows.len() == ids.len() + 1 && rows.is_sorted(),
        "each agent has one row, and rows are in the order of ids"
    );
    assert_eq!(ok(store.rows_from(root, rows[10].0, 5).await), rows[10..15], "rows are read from any id on");
    let summaries = ok(store.summaries(Some(root)).await);
    assert!(summaries.iter().map(|(id, _)| *id).eq([root]), "a tree's summary is kept");
    assert!(Summary::decode(&summaries[0].1).is_some(), "a summary is stored whole");
    assert!(ok(store.summaries(None).await).contains(&summaries[0]), "a tree's summary is among those of all");
    let hex = ids[7].to_string().replace('-', "");
    for digits in [&hex[..], &hex[..31], &hex[20..]] {
        assert!(ok(store.search(digits, 100).await).contains(&(root, ids[7])), "an id is found by either end");
    }

    assert!(ok(store.remove(root, history.len() as u64).await), "a tree at rest is removed");
    ok(store.compact().await);
    assert!(ok(store.pages(root, 0, 1).await).is_empty());
    assert!(ok(store.rows_from(root, AgentId::LOWEST, 1).await).is_empty());
    assert!(ok(store.journal(root, ids[0], 0, 1).await).is_empty() && ok(store.search(&hex, 1).await).is_empty());
}
